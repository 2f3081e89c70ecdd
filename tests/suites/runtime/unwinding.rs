use crate::support::*;

/// Single-steps through the calls that probes make. From every instruction gdb must find its way to `_start`.
#[test]
fn the_runtime_unwinds_at_every_instruction() {
    let walks = [
        ("edges", "bolt_web_attach", 700, "bolt_web_attach"),
        ("edges", "hits", 600, "bolt_web_record"),
        ("trace", "hits", 400, "bolt_web_event"),
    ];
    for (mode, start, steps, passed) in walks {
        let sandbox = stress("gcc -Wl,-z,now", &format!("--mode {mode}"));
        let walk = "stepi\nbt -1\n".repeat(steps);
        sandbox.write("walk", format!("set backtrace past-main on\ntbreak {start}\nrun\n{walk}"));
        let output = sandbox.run("gdb -nx -q -batch -iex 'set debuginfod enabled off' -x walk ./stress");
        let outermost: Vec<&str> = output.lines().filter(|line| line.starts_with('#')).collect();
        assert_eq!(outermost.len(), steps);
        assert!(output.contains(passed), "{output}");
        assert_eq!(outermost.iter().find(|frame| !frame.contains(" in _start")), None, "{mode} {start}");
    }
}
