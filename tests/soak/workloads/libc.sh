# Runs /usr/bin/ld.so /usr/bin/sort /usr/bin/iconv /usr/bin/mawk /usr/bin/perl /bin/bash /bin/sed
seq 200000 | sed 's/\(.\)\(.*\)/\2é\1/' >text
# Without these features, glibc picks other string and maths functions.
for features in '' -AVX512VL -AVX512VL,-AVX2,-FMA -AVX512VL,-AVX2,-FMA,-AVX,-SSE4_2,-SSSE3; do
    export GLIBC_TUNABLES=glibc.cpu.hwcaps=$features
    LC_ALL=C.UTF-8 ld.so "$(command -v sort)" --parallel=4 text | iconv -f UTF-8 -t UTF-16 | cksum
    mawk 'BEGIN { for (x = 0.1; x < 500; x += 0.37) printf "%.17g %e\n", sin(x) * exp(x / 9), log(x) ^ atan2(x, 3) }' | cksum
    ld.so "$(command -v perl)" -MPOSIX -e 'print cksum(substr "ab" x 5000, $_ % 61, $_) for 0 .. 3000; sub cksum { unpack "%32C*", lc shift }
        $SIG{ALRM} = sub { die "alarm\n" }; eval { kill ALRM => $$; sleep 5 }; print $@, strftime "%c", gmtime 1e9' | cksum
done
bash -c 'trap "echo trapped" USR1; kill -USR1 $$; for n in {1..50}; do echo $(echo $((n ** 3))); done | cksum; (exit 3) || echo $?'
