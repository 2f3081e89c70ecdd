//! The JSON Trace Event Format, which Perfetto, Chrome and speedscope open. Each span is one complete (`X`) event.

use std::fmt;
use std::io::{self, Write};

use serde_json::json;

use crate::trace::{Ending, Thread, Trace};

/// The format's unit, to the nanosecond.
struct Microseconds(u64);

impl fmt::Display for Microseconds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// Times count from the trace's start: readers hold them as doubles, too coarse for nanoseconds since 1970.
/// `program` names the process that a thread is in.
pub fn perfetto<'a>(
    trace: &Trace,
    names: &[&str],
    program: impl Fn(&Thread) -> &'a str,
    out: &mut dyn Write,
) -> io::Result<()> {
    let names: Vec<String> = names.iter().map(|name| json!(name).to_string()).collect();
    let (origin, mut separator) = (trace.start(), "");
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    for (thread, tid) in trace.threads.iter().zip(super::distinct_tids(trace)) {
        let pid = thread.pid;
        for (kind, name) in [("process_name", program(thread)), ("thread_name", &format!("Thread {}", thread.tid))] {
            let event = json!({"ph": "M", "pid": pid, "tid": tid, "name": kind, "args": {"name": name}});
            write!(out, "{}\n{event}", std::mem::replace(&mut separator, ","))?;
        }
        let head = format!(",\n{{\"ph\":\"X\",\"pid\":{pid},\"tid\":{tid}");
        for span in &thread.spans {
            let (start, duration) = (Microseconds(span.start - origin), Microseconds(span.duration()));
            let note = match span.ending() {
                Ending::Unfinished => r#","args":{"end":"unfinished"}"#,
                Ending::Suspended => r#","args":{"end":"suspended"}"#,
                Ending::Return | Ending::TailCall => "",
            };
            write!(out, r#"{head},"ts":{start},"dur":{duration},"name":{}{note}}}"#, names[span.function()])?;
        }
    }
    writeln!(out, "\n]}}")
}
