#!/bin/sh
# Rebuilds the change pass's three objects, which are committed so that plain `cargo install` works.
# `build.sh --hash` only prints the hash of their sources.
set -eu
cd "$(dirname "$0")"
blobs=../../../rewrite/src/passes/change/blobs

hash_sources() {
    printf '%s\n' ./*.c ./*.h ./*.s build.sh | LC_ALL=C sort | xargs sha256sum | sha256sum | cut -d' ' -f1
}

[ "${1:-}" != --hash ] || { hash_sources; exit; }

objects=$(mktemp -d)
trap 'rm -r "$objects"' EXIT

# The C code must leave vector registers alone, and call nothing that is not here.
build() {
    cpu=$1
    shift
    for source in log.c memory.c steps.c "$cpu.s"; do
        clang-19 --target="$cpu-linux-gnu" -Os -Wall -Wextra -Werror -Wno-unused-command-line-argument -ffreestanding \
            -fPIE -fvisibility=hidden -fno-stack-protector -fno-jump-tables -fno-ident -fno-addrsig \
            -fasynchronous-unwind-tables -ffunction-sections -fdata-sections \
            "$@" -c "$source" -o "$objects/$cpu-$source.o"
    done
    ld.lld-19 -r "$objects/$cpu"-*.o -o "$blobs/$cpu.o"
}

build x86_64 -mgeneral-regs-only -fcf-protection=branch
build aarch64 -mgeneral-regs-only -mbranch-protection=bti -mno-outline-atomics
build riscv64 -march=rv64imac -mabi=lp64 -mno-relax
hash_sources > "$blobs/sources.sha256"
