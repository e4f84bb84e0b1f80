# The command `fencepost`. See docs/deployment.md.
FROM rust:1.91-slim-trixie AS build
WORKDIR /source
COPY . .
RUN cargo install --path cli --locked --root /usr/local

FROM debian:trixie-slim
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --system --uid 10001 fencepost \
  && install --directory --owner fencepost /data
COPY --from=build /usr/local/bin/fencepost /usr/local/bin/
USER 10001
WORKDIR /data
VOLUME /data
ENV LISTEN=0.0.0.0:8787
EXPOSE 8787
ENTRYPOINT ["fencepost"]
CMD ["serve"]
