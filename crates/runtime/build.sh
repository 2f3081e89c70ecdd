#!/bin/sh
# Rebuilds the runtime's three blobs, which are committed so that plain `cargo install` works.
# `build.sh --hash` only prints the hash of their sources, and `build.sh --clippy` lints them.
set -eu
cd "$(dirname "$0")"
blobs=../rewrite/src/runtime/blobs

hash_sources() {
    find Cargo.toml format/Cargo.toml build.sh image.ld src ../format/src/config.rs ../format/src/file.rs \
        ../format/src/trace.rs -type f | LC_ALL=C sort | xargs sha256sum | sha256sum | cut -d' ' -f1
}

case "${1:-}" in
    --hash) hash_sources; exit ;;
    --clippy) action=clippy ;;
    *) action=build ;;
esac

# The project's own toolchain has the source of `core`, and fixes the compiler's version.
PATH="${XDG_CACHE_HOME:-$HOME/.cache}/bolt-web/toolchain/bin:$PATH"
export CARGO_TARGET_DIR=../../target/runtime RUSTC_BOOTSTRAP=1
flags="-Zunstable-options -Cpanic=immediate-abort -Crelocation-model=pie -Cforce-unwind-tables -Cjump-tables=n
    -Zdefault-visibility=hidden -Zmerge-functions=disabled -Clink-arg=-Timage.ld -Clink-arg=-pie -Clink-arg=-znorelro
    -Clink-arg=--no-dynamic-linker -Clink-arg=--discard-locals -Clink-arg=--nmagic"

build() {
    RUSTFLAGS="$(echo $flags) $3" cargo "$action" --quiet --release -Zbuild-std=core --target "$2"
    [ "$action" = clippy ] || install -D -m 644 "$CARGO_TARGET_DIR/$2/release/bolt-web-runtime" "$blobs/$1.elf"
}

build x86_64 x86_64-unknown-none "-Ccode-model=small -Zcf-protection=branch -Zplt=yes"
build aarch64 aarch64-unknown-none-softfloat "-Zbranch-protection=bti"
build riscv64 riscv64imac-unknown-none-elf ""
[ "$action" = clippy ] || hash_sources > "$blobs/sources.sha256"
