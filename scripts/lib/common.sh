# Sourced by every script: finds the checkout, and puts its tools first on PATH.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
tools=$root/.tools
target=${CARGO_TARGET_DIR:-$root/target}

if [[ $PATH != *"$tools/cargo/bin"* ]]; then
  PATH=$root/node_modules/.bin:$tools/cargo/bin:$tools/conda/bin:$PATH:$tools/python/bin
fi

# Keeps wrangler from calling out.
export WRANGLER_SEND_METRICS=false CLOUDFLARE_CF_FETCH_ENABLED=false WRANGLER_HIDE_BANNER=true

has() {
  command -v "$1" >/dev/null
}

# when_changed OUTPUT COMMAND SOURCE...
# Runs the command unless it has already made the OUTPUT directory from these very sources.
when_changed() {
  local stamp=$target/stamps/${1//\//-} output=$1 command=$2 fingerprint
  shift 2
  fingerprint=$(find "$@" -type f -exec cksum {} + | LC_ALL=C sort | cksum)
  fingerprint+=" ${FENCEPOST_PROFILE:-release}"
  if [[ -d $output && -f $stamp && $(<"$stamp") == "$fingerprint" ]]; then return; fi
  mkdir -p "$target/stamps"
  rm -f "$stamp"
  "$command"
  echo "$fingerprint" >"$stamp"
}

# Builds the gateway in a cargo profile (dev or release), and puts it first on PATH.
build_gateway() {
  cargo build --locked --manifest-path "$root/Cargo.toml" --package fencepost-gateway --profile "$1"
  PATH=$target/${1/dev/debug}:$PATH
}
