# Runs /usr/bin/factor
factor 1606938044258990275541962092341162602522202993782792835301375
LD_LIBRARY_PATH= /usr/bin/gcc -O1 "$WORKLOADS/gmp.c" -lgmp -o arithmetic
./arithmetic
