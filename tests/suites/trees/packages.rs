use crate::{answers, assert_has, with_app};

#[test]
fn dpkg_installs_and_verifies_a_package() {
    let sandbox = with_app();
    sandbox.run(
        r"mkdir -p package/DEBIAN package/opt; cp -a app package/opt; cd package; ln opt/app/bin/server opt/app/bin/twin
        find opt -type f | xargs md5sum > DEBIAN/md5sums; chmod 755 DEBIAN
        printf 'Package: app\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: app\n' > DEBIAN/control",
    );
    for compression in ["xz", "gzip", "zstd", "none"] {
        sandbox.run(&format!(
            "dpkg-deb --root-owner-group -Z{compression} -b package app.deb
            bolt-web-cli instrument app.deb -o counting.deb
            rm -rf root; mkdir -p root/var/lib/dpkg
            PATH=$PATH:/usr/sbin:/sbin dpkg --root=root --log=/dev/null --force-not-root -i counting.deb"
        ));
        assert_eq!(sandbox.run("dpkg --root=root --verify app"), "");
        let listing = |package| sandbox.run(&format!("ar t {package}; dpkg-deb -c {package} | awk '{{$3=0; print}}'"));
        assert_eq!(listing("counting.deb"), listing("app.deb"));
        assert_eq!(answers(&sandbox, "root/opt/app"), answers(&sandbox, "app"));
    }
    assert_eq!(bolt_web_tests::calls(&sandbox.report("app.deb"), "answer"), Some(200));
    sandbox.run("bolt-web-cli optimize app.deb profiles -o fast.deb; dpkg-deb -R fast.deb fast");
    sandbox.run("cd fast; md5sum -c DEBIAN/md5sums; ! cmp -s opt/app/bin/server ../app/bin/server");
    assert_eq!(answers(&sandbox, "fast/opt/app"), answers(&sandbox, "app"));
}

#[test]
fn pip_installs_a_wheel_and_its_record_holds() {
    let sandbox = with_app();
    sandbox.run(
        r"mkdir -p wheel/app-1.dist-info; cp -rL app wheel; cp app/lib/plugin.so 'wheel/app/with,comma.so'
        printf 'Metadata-Version: 2.1\nName: app\nVersion: 1\n' > wheel/app-1.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n' > wheel/app-1.dist-info/WHEEL
        mkdir counting; /usr/bin/python3 -m wheel pack wheel
        bolt-web-cli instrument app-1-py3-none-any.whl -o counting/app-1-py3-none-any.whl
        /usr/bin/python3 -m pip install -q --no-index --no-cache-dir --target site counting/*.whl",
    );
    assert_eq!(answers(&sandbox, "site/app"), answers(&sandbox, "app"));
    assert_has(&sandbox.run("bolt-web-cli report app-1-*.whl profiles"), "fill_cache");
    // Unlike pip, `wheel` tests each file against RECORD.
    sandbox.run("/usr/bin/python3 -m wheel unpack counting/*.whl -d checked");
    // So is the record of an unpacked one brought up to date.
    sandbox.run("/usr/bin/python3 -m wheel unpack app-1-*.whl; bolt-web-cli instrument app-1 -o folder");
    sandbox.run("diff -r folder checked/app-1");
}
