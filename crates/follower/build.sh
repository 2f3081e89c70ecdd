#!/bin/sh
# Rebuilds the follower, which is committed so that plain `cargo install` works.
# `build.sh --hash` only prints the hash of its sources, and `build.sh --clippy` lints them.
set -eu
cd "$(dirname "$0")"
out=../cli/src/commands/run/follower
target=x86_64-unknown-none

hash_sources() {
    find Cargo.toml build.sh exports.map src "$out/protocol.rs" -type f | LC_ALL=C sort | xargs sha256sum |
        sha256sum | cut -d' ' -f1
}

case "${1:-}" in
    --hash) hash_sources; exit ;;
    --clippy) action=clippy ;;
    *) action=build ;;
esac

# The project's own toolchain has the source of `core`, and fixes the compiler's version.
PATH="${XDG_CACHE_HOME:-$HOME/.cache}/bolt-web/toolchain/bin:$PATH"
export CARGO_TARGET_DIR=../../target/follower RUSTC_BOOTSTRAP=1
export RUSTFLAGS="-Zunstable-options -Cpanic=immediate-abort -Crelocation-model=pic -Ccode-model=small \
    -Cforce-unwind-tables -Zcf-protection=full"
cargo "$action" --quiet --release -Zbuild-std=core --target "$target"
[ "$action" = build ] || exit 0

"$(rustc --print target-libdir)/../bin/rust-lld" -flavor gnu -shared --version-script exports.map --gc-sections \
    --strip-all --eh-frame-hdr --no-undefined -z now -z noexecstack -u la_version -init bolt_web_follower_start \
    -u bolt_web_follower_start "$CARGO_TARGET_DIR/$target/release/libbolt_web_follower.a" -o "$out/x86_64.elf"
chmod 644 "$out/x86_64.elf"
hash_sources > "$out/sources.sha256"
