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

# Finds the servers that scripts/setup unpacked from Debian's packages, and their libraries.
use_debian_prefix() {
  local usr=$tools/debian/usr
  PATH=$PATH:$usr/sbin:$usr/bin
  LD_LIBRARY_PATH=$usr/lib/$(uname -m)-linux-gnu${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  export LD_LIBRARY_PATH
}

# step LABEL COMMAND...
# Says what runs and how long it took. A compiler can be silent for minutes, so it also says every
# 15 s that it still runs. That loop ends when the command closes descriptor 9, however it ends.
step() {
  local label=$1 started=$SECONDS status
  shift
  echo "== $label" >&2
  "$@" 9> >(while read -rt 15 || (($? > 128)); do
    echo "   $label: $((SECONDS - started)) s so far" >&2
  done)
  status=$?
  echo "== $label: $((SECONDS - started)) s" >&2
  return "$status"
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
  step "Making $output" "$command"
  echo "$fingerprint" >"$stamp"
}

# Builds `fencepost` and the gateway in a cargo profile (dev or release), and puts them first on
# PATH. In one call, they share the builds of their dependencies.
build_programs() {
  cargo build --locked --manifest-path "$root/Cargo.toml" --profile "$1" \
    --package fencepost-cli --package fencepost-gateway
  PATH=$target/${1/dev/debug}:$PATH
}
