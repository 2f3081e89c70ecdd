//! `log-calls`.

use bolt_web_tests::Cpu;
use serde_json::{Value, json};

use crate::{Build, Kind, on_every_build};

pub fn log(function: &str, arguments: &[&str], returns: Option<&str>) -> Value {
    json!({"op": "log-calls", "function": function, "arguments": arguments, "returns": returns})
}

#[test]
fn each_call_gets_a_line_and_the_program_is_undisturbed() {
    on_every_build("subject.c", |build| {
        let (stack, registers) = (build.run("stack").0, build.run("registers").0);
        let mut edits = vec![
            log("check", &["string", "int"], Some("int")),
            log("check_last", &["string"], Some("hex")),
            log("nothing", &[], None),
            log("factorial", &["long"], Some("long")),
            log("scale", &["double", "int", "double"], Some("double")),
            log("peek", &["string"], None),
            log("leap", &["int"], Some("int")),
            log("weigh", &["long"; 12], Some("long")),
            log("total", &[], Some("long")),
            log("add_up", &["int"], Some("long")),
            log("chosen", &["int"], Some("int")),
            log("access", &["string", "int"], Some("int")),
        ];
        edits.extend([
            log("twice", &["int"], Some("int")),
            log("half", &["double"], Some("double")),
            log("bump", &[], None),
        ]);
        build.patch(edits.into());

        let lines = "check(\"key\", 3) = 1\ncheck(\"long\", 3) = 0\ncheck_last(\"long\") = 0x0\ncheck(\"\", 1) = 0\nnothing()\n";
        build.expect("checks", "1 0 0 1\n", lines);
        let lines = "factorial(1) = 1\nfactorial(2) = 2\nfactorial(3) = 6\n";
        let (stdout, stderr) = build.run("numbers");
        assert_eq!((&*stdout, &*stderr.replace("scale(1.5, -2, 0.25) = -2.75\n", "")), ("6 -2.75\n", lines));
        assert!(stderr.contains("scale"));
        let long = "x".repeat(200);
        let lines = format!(
            "peek(\"a\\n\\\"b\\\"\\\\\\x1b[2J\\xff\")\npeek(0x0)\npeek(0x10)\npeek(\"xxx\"...)\npeek(\"{long}\"...)\n"
        );
        build.expect("strings", "77\n", &lines);
        build.expect(
            "stack",
            &stack,
            "weigh(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12) = 650\ntotal() = 19900\nadd_up(14) = 113\n",
        );
        build.expect("imports", "0 -1\n", "access(\"/\", 0) = 0\naccess(\"/no/such/file\", 0) = -1\n");
        build.expect("choices", "-1\n", "chosen(1) = -1\n");
        assert_eq!(build.run("registers").0, registers);

        let (stdout, stderr) = build.run("leaps");
        let mut lines = Vec::from_iter(stderr.lines());
        lines.sort_unstable();
        assert_eq!((&*stdout, lines), ("landed\n", vec!["leap(0) = ?", "leap(0) = ?", "leap(1) = ?", "leap(1) = ?"]));

        let stderr = build.run("threads").1;
        let mut lines = Vec::from_iter(stderr.lines());
        let line =
            |letter: &str, round| format!("check(\"{}\", {round}) = {}", letter.repeat(16), u8::from(round == 16));
        let mut expected =
            Vec::from_iter(["a", "b", "c", "d"].iter().flat_map(|it| (0..200).map(|round| line(it, round))));
        lines.sort_unstable();
        expected.sort_unstable();
        assert_eq!(lines, expected);
    });
}

#[test]
fn doubles_are_written_as_printf_does() {
    let build = Build::new(Cpu::X86_64, Kind::Pie, "subject.c");
    build.patch(json!([log("same", &["double"], None)]));
    let mut random = fastrand::Rng::with_seed(19);
    let mut numbers =
        "0 -0 1 0.1 100 1e15 999999999999999.9 1e-4 0.00001 123456.789 5e-324 1.7e308 inf -inf nan".to_owned();
    (0..300)
        .for_each(|_| numbers += &format!(" {:e} {}", f64::from_bits(random.u64(..0x7ff << 52)), random.f64() * 1e6));
    build.sandbox.write("numbers", numbers);
    let (printed, logged) = build.run("doubles < numbers");
    assert_eq!((printed.lines().count(), &logged), (615, &printed));
}
