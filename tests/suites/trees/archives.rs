use bolt_web_tests::{Sandbox, calls};

use crate::{MODULES, answers, assert_has, differences, with_app, with_profiles};

const ENTRIES: &str = "python3 $TESTS/suites/trees/fixtures/entries.py";
const TAR: &str = "tar c --owner=ann:1234 --group=staff:77 -C app .";

/// Each archive must unpack to what the folder `app` is rewritten to.
fn assert_like_the_folder(sandbox: &Sandbox, archive: &str, unpack: &str) {
    sandbox.run(&format!(
        "rm -rf unpacked; mkdir unpacked; bolt-web-cli instrument {archive} -o out; cd unpacked; {unpack} ../out"
    ));
    assert_eq!(differences(sandbox, "counting", "unpacked"), [""; 0], "{archive}");
    assert_eq!(sandbox.read("out")[..2], sandbox.read(archive)[..2], "{archive}");
}

#[test]
fn a_tar_keeps_all_but_its_modules() {
    let sandbox = with_app();
    let deep = "long-name/".repeat(14);
    sandbox.run(&format!(
        r#"ln app/bin/server app/bin/twin; mkdir -p app/{deep}; cp app/lib/plugin.so app/{deep}; chmod 4750 app/bin/idle
        python3 -c 'import os; os.setxattr("app/bin/server", "user.origin", b"a\nb=\0")'
        bolt-web-cli instrument app -o counting
        {TAR} --format=posix --xattrs > pax.tar; {TAR} --format=gnu > gnu.tar; {TAR} --format=ustar > ustar.tar"#
    ));
    for archive in ["pax.tar", "gnu.tar", "ustar.tar"] {
        assert_like_the_folder(&sandbox, archive, "tar xf");
        assert_eq!(sandbox.run(&format!("{ENTRIES} out")), sandbox.run(&format!("{ENTRIES} {archive}")));
    }
    let entries = sandbox.run(&format!("{ENTRIES} pax.tar"));
    assert_has(&entries, "user.origin");
    sandbox.run("gzip -k pax.tar; xz -k -T2 --block-size=50k pax.tar; zstd -q pax.tar; pzstd -q pax.tar -o pax.pzst");
    for (archive, tool) in [("tar.gz", "gzip"), ("tar.xz", "xz"), ("tar.zst", "zstd"), ("pzst", "zstd")] {
        sandbox.run(&format!("bolt-web-cli instrument pax.{archive} -o out; {tool} -dc < out > out.tar"));
        sandbox.run("test -e plain || bolt-web-cli instrument pax.tar -o plain; cmp plain out.tar");
    }
}

#[test]
fn a_zip_keeps_all_but_its_modules() {
    let sandbox = with_app();
    sandbox.run(
        "cp --remove-destination app/lib/libsteps.so.1.0 app/lib/libsteps.so.1; bolt-web-cli instrument app -o counting; cd app
        echo remark | zip -qryz ../usual.zip .; zip -qry0 ../stored.zip .; zip -qr - . | cat > ../streamed.zip
        zip -qry -fz ../wide.zip .",
    );
    for archive in ["usual.zip", "stored.zip", "streamed.zip", "wide.zip"] {
        assert_like_the_folder(&sandbox, archive, "unzip -q");
        assert_eq!(answers(&sandbox, "unpacked"), answers(&sandbox, "app"));
        sandbox.run("python3 -m zipfile -t out");
        // Its Zip64 fields are not needed, and go.
        if archive != "wide.zip" {
            assert_eq!(sandbox.run(&format!("{ENTRIES} out")), sandbox.run(&format!("{ENTRIES} {archive}")));
        }
    }
}

#[test]
fn an_archive_is_reported_on_and_optimised_as_its_folder_is() {
    let sandbox = with_profiles("");
    sandbox.run(&format!("{TAR} -z > app.tgz; bolt-web-cli optimize app profiles -o fast"));
    assert_eq!(calls(&sandbox.report("app.tgz"), "steps"), Some(50));
    sandbox.run("bolt-web-cli optimize app.tgz profiles -o fast.tgz; mkdir unpacked; tar xf fast.tgz -C unpacked");
    assert_eq!(differences(&sandbox, "fast", "unpacked"), [""; 0]);
    assert_eq!(differences(&sandbox, "app", "unpacked"), MODULES);
}

#[test]
fn what_is_dropped_or_unread_is_named() {
    let sandbox = with_app();
    sandbox.run(
        "tar cf signed.tar --format=posix --pax-option=SCHILY.xattr.security.ima:=signature -C app bin/server
        cd app; mkdir META-INF; echo signature > META-INF/KEY.SF; zip -qr ../signed.jar bin META-INF
        zip -q -P secret ../signed.jar lib/plugin.so",
    );
    assert_has(&sandbox.run("bolt-web-cli instrument signed.tar -o out 2>&1"), "security.ima of bin/server");
    assert!(!sandbox.run(&format!("{ENTRIES} out")).contains("security.ima"));
    let said = sandbox.run("bolt-web-cli instrument signed.jar -o out 2>&1");
    assert_has(&said, "dropped the signature META-INF/KEY.SF");
    assert_has(&said, "lib/plugin.so is encrypted");
    sandbox.run("unzip -p -P secret out lib/plugin.so | cmp - app/lib/plugin.so");
}

#[test]
fn a_name_is_only_text() {
    let sandbox = with_app();
    sandbox.write(
        "make.py",
        r#"import os, tarfile, zipfile
names = ["../escaped", os.getcwd() + "/absolute", "link/through", "\x1b[2Jclear"]
with tarfile.open("in/odd.tar", "w") as tar, zipfile.ZipFile("in/odd.zip", "w") as zip:
    link = tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, os.getcwd()
    tar.addfile(link)
    code = open("app/lib/plugin.so", "rb").read()
    for name in names:
        entry = tarfile.TarInfo(name)
        entry.size = len(code)
        tar.addfile(entry, open("app/lib/plugin.so", "rb"))
        zip.writestr(zipfile.ZipInfo(name), code)
"#,
    );
    sandbox.run("mkdir in; python3 make.py; touch in/out");
    let before = sandbox.run("find . | sort");
    for archive in ["odd.tar", "odd.zip"] {
        let said = sandbox.run(&format!("cd in; bolt-web-cli instrument {archive} -o out 2>&1"));
        assert!(said.contains("4 of 4") && !said.contains('\x1b'), "{said}");
        assert_eq!(sandbox.run("find . | sort"), before);
        assert_eq!(sandbox.run(&format!("{ENTRIES} in/out")), sandbox.run(&format!("{ENTRIES} in/{archive}")));
    }
}

#[test]
fn an_archive_that_expands_too_far_is_refused() {
    let sandbox = with_app();
    sandbox.run(
        r#"truncate -s 3G huge; tar c huge | head -c 1M > start.tar; gzip -k start.tar; xz -k start.tar; zstd -q start.tar
        (tar c app; head -c 300M /dev/zero) | zstd -q > padded.zst
        python3 -c 'import zipfile
with zipfile.ZipFile("huge.zip", "w") as zip:
    zip.write("app/bin/server")
    zip.infolist()[0].file_size = 3 << 30'"#,
    );
    for archive in ["start.tar.gz", "start.tar.xz", "start.tar.zst", "padded.zst", "huge.zip"] {
        let complaint = sandbox.refusal(&format!("bolt-web-cli instrument {archive} -o out"));
        assert_has(&complaint, "expands to over 256 MB");
    }
}

#[test]
fn a_damaged_archive_is_refused() {
    let sandbox = with_app();
    sandbox.run(&format!("{TAR} > a.tar; gzip -k a.tar; xz -k a.tar; zstd -q a.tar; zip -q a.zip app/bin/*"));
    for archive in ["a.tar", "a.tar.gz", "a.tar.xz", "a.tar.zst", "a.zip"] {
        let mut bytes = sandbox.read(archive);
        let middle = bytes.len() / 2;
        sandbox.write("cut", &bytes[..middle + 1]);
        assert_has(&sandbox.refusal("bolt-web-cli instrument cut -o out"), "cut: the archive is damaged");
        // A plain tar has no checksum of its data.
        if archive != "a.tar" {
            bytes[middle] ^= 0x10;
            sandbox.write("flipped", bytes);
            assert_has(&sandbox.refusal("bolt-web-cli instrument flipped -o out"), "flipped: ");
        }
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn no_change_to_an_archive_makes_its_reader_panic() {
    let sandbox = with_app();
    sandbox.run(
        r"mkdir -p small/DEBIAN; cd small; printf '\177ELF file' > elf; ln elf same; md5sum elf > DEBIAN/md5sums
        printf 'Package: a\nVersion: 1\nArchitecture: all\n' > DEBIAN/control; chmod 755 DEBIAN
        tar cf ../a.tar -b1 --format=posix elf same; zip -q -fz ../a.zip elf; zstd -q ../a.tar; xz -k ../a.tar
        dpkg-deb -Zgzip -b . ../a.deb",
    );
    let mut random = fastrand::Rng::with_seed(1);
    for archive in ["a.tar", "a.zip", "a.tar.zst", "a.tar.xz", "a.deb"] {
        let (sound, mut read) = (sandbox.read(archive), 0);
        for round in 0..300 {
            let mut bytes = sound.clone();
            for _ in 0..round % 3 {
                bytes[random.usize(..sound.len())] = *random.choice(&[0, 1, b'7', 0x80, 0xff]).unwrap();
            }
            if round % 3 == 0 && round > 0 {
                bytes.truncate(random.usize(..sound.len()));
            }
            if let Ok(contents) = bolt_web_core::tree::read(&bytes) {
                let replacements = contents.members.iter().map(|member| (member.id, &b"\x7fELF new"[..])).collect();
                read += usize::from(bolt_web_core::tree::replace(&bytes, &replacements).is_ok());
            }
        }
        assert!((1..300).contains(&read), "{archive}: {read}");
    }
}
