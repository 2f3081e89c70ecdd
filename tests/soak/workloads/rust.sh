# Runs /usr/bin/rg
rg --threads 4 --count-matches '\b(un)?signed\s+\w+' /usr/include/linux | sort | cksum
rg --sort path --ignore-case --only-matching --pcre2 '(?<=define )\w+_MAX' /usr/include/linux | cksum
rg '(' 2>&1 || echo $?
