# Sourced by the other scripts: stops at the first failure, moves to the checkout's root and names the wasm toolchain.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Outside the checkout, so that a fresh clone reuses it.
toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/bolt-web/toolchain

# Comes last, so that native work keeps the user's own compiler, linker and Node.js.
export PATH=$PATH:$toolchain/bin

# Runs a command with the compiler that has the wasm and bare-metal targets, in a target folder of its own.
with_toolchain() {
    PATH=$toolchain/bin:$PATH CARGO_TARGET_DIR=$PWD/target/wasm "$@"
}

step() {
    printf '\n== %s\n' "$*" >&2
}

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}
