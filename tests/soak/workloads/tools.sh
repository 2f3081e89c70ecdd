# Runs /usr/bin/xz /usr/bin/zstd /bin/gzip /usr/bin/git /usr/bin/gdb /usr/bin/x86_64-linux-gnu-objdump /bin/tar
tar --sort=name -cf headers.tar -C /usr/include linux
for compress in 'xz -1 -T2' 'zstd -7 -T2' 'gzip -n'; do
    $compress -c headers.tar | tee packed | cksum
    $compress -dc <packed | cmp - headers.tar
done
tar -xf headers.tar
git init --quiet --initial-branch=main
git add linux
git write-tree
x86_64-linux-gnu-objdump -d /bin/tar | cksum
# gdb reports each error by throwing an exception through its own code.
gdb -batch -nx -ex 'print nothing' -ex 'python print(sum(range(1000)))' -ex 'info functions ^str' -ex 'print 6 * 7' /bin/tar 2>&1
