//! A followed program sees what it would see without us.

use bolt_web_tests::{calls, sandbox};

use crate::{PROGRAMS, follow, modules, reason};

#[test]
fn its_own_path_its_environment_and_its_libraries() {
    for kind in ["-pie", "-no-pie"] {
        let sandbox = sandbox!();
        sandbox.run(&format!(
            r#"mkdir -p app/bin app/lib app/plugins/private
               library() {{ gcc -shared -fPIC -Wl,-Bsymbolic,--no-as-needed {PROGRAMS}/mirror.c "$@"; }}
               library -DLIBRARY=linked -o app/lib/liblinked.so; cp app/lib/liblinked.so app/lib/libtwin.so
               library -DLIBRARY=helper -o app/plugins/private/libhelper.so
               library -DLIBRARY=plugin -o app/plugins/plugin.so -Lapp/plugins/private -lhelper -Wl,-rpath,'$ORIGIN/private'
               gcc -w {kind} {PROGRAMS}/mirror.c -Lapp/lib -llinked -Wl,-rpath,'$ORIGIN/../lib' -o app/bin/tool
               ln -s app/bin/tool alias"#
        ));
        // The long way round is longer than the path of any copy.
        let plugin = format!("$PWD/{}app/plugins/plugin.so", "app/../".repeat(60));
        let report = follow(&sandbox, "", &format!("env -i A=1 ./alias {plugin}"));
        assert_eq!(calls(&report, "plugin"), Some(4), "{kind}");
        assert!(modules(&report).is_superset(&["tool", "libhelper.so"].into()), "{kind}");
        assert_eq!(report["not_counted"].as_array().unwrap().len(), 1, "{}", report["not_counted"]);
    }
}

#[test]
fn the_first_programs_environment() {
    for options in ["", "--module sort"] {
        follow(&sandbox!(), options, "dash -c 'env | sort'");
    }
}

#[test]
fn libraries_with_much_static_thread_local_storage() {
    let sandbox = sandbox!();
    sandbox
        .write("big.c", "__thread char NAME[20000] __attribute__((aligned(ALIGN))); char *GET(void) { return NAME; }");
    sandbox.run(&format!(
        r#"library() {{ gcc -shared -fPIC -ftls-model=initial-exec -DNAME=$1 -DGET=get_$1 -DALIGN=$2 big.c -o lib$1.so; }}
           library one 8; library two 64; library aligned 256
           program() {{ gcc {PROGRAMS}/child.c -L. -Wl,-rpath,$PWD,--no-as-needed -lc "$@"; }}
           program -lone -ltwo -o big; program -laligned -o aligned"#
    ));
    for options in ["", "--module 'lib*'"] {
        let report =
            follow(&sandbox, options, "dash -c './big; env -i GLIBC_TUNABLES=glibc.rtld.optional_static_tls=9 ./big'");
        assert!(modules(&report).is_superset(&["libone.so", "libtwo.so"].into()));
    }
    assert!(reason(&follow(&sandbox, "", "./aligned"), "libaligned.so").contains("thread-local"));
}

#[test]
fn compilers_find_their_own_files() {
    let sandbox = sandbox!();
    let script = format!(
        "gcc -print-search-dirs; gcc -M {PROGRAMS}/child.c; rustc --print sysroot; ldd /bin/ls | cut -d\\( -f1"
    );
    let report =
        follow(&sandbox, "--module '*gcc*' --module rustc --module libc.so.6", &format!("dash -c \"{script}\""));
    assert!(modules(&report).contains("rustc"));
}

#[test]
fn a_sanitizer() {
    let sandbox = sandbox!();
    for sanitizer in ["address", "undefined"] {
        sandbox.run(&format!("gcc -fsanitize={sanitizer} {PROGRAMS}/child.c -o child"));
        assert_eq!(calls(&follow(&sandbox, "", "./child"), "work"), Some(1), "{sanitizer}");
    }
}

#[test]
fn a_debugger_stops_at_its_breakpoint() {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc {PROGRAMS}/child.c -o child"));
    let gdb = "gdb -nx -batch -ex 'break work' -ex run -ex 'info symbol \\$pc' ./child 2>&1 | grep '^work + '";
    assert_eq!(
        reason(&follow(&sandbox, "--module child --module dash", &format!("dash -c \"{gdb}\"")), "child"),
        "it ran under a debugger"
    );
}

#[test]
fn valgrind_simulates_the_original() {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc {PROGRAMS}/child.c -o child"));
    let report = follow(&sandbox, "--module child --module 'none-*' --module dash", "valgrind -q --tool=none ./child");
    assert!(reason(&report, "none-amd64-linux").contains("Valgrind"));
}

#[test]
fn the_signals_that_it_ignores() {
    let sandbox = sandbox!();
    for ignored in ["HUP,PIPE", "CHLD"] {
        let [plain, ours] = ["", "bolt-web-cli run --module grep -o report --"]
            .map(|run| sandbox.run(&format!("env --ignore-signal={ignored} {run} grep SigIgn /proc/self/status")));
        assert_eq!(ours, plain, "{ignored}");
    }
}

#[test]
fn a_seccomp_filter() {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc {PROGRAMS}/sandboxed.c -o sandboxed"));
    assert_eq!(reason(&follow(&sandbox, "", "./sandboxed"), "libm.so.6"), "it was loaded under a seccomp filter");
}

#[test]
fn a_limit_on_the_size_of_files() {
    follow(&sandbox!(), "", "dash -c 'ulimit -f 0; /bin/echo ran 2> /dev/null'");
}
