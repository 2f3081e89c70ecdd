//! Times the requests that the page makes of a large file, beside `readelf -r` listing its relocations.
//!
//!     cargo bench -p bolt-web-core --bench workbench [-- FILE]

use std::process::{Command, Stdio};
use std::time::Instant;

use bolt_web_core::workbench::{RelocationColumn, RelocationFilter, RelocationQuery, Workbench};

const DEFAULT_FILE: &str = "/usr/lib/chromium/chromium";
const SCREENFUL: usize = 60;

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64() * 1000.0)
}

fn main() {
    let file = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or(DEFAULT_FILE.into());
    let bytes = std::fs::read(&file).expect("the file should be readable");
    let (status, peer) = timed(|| Command::new("readelf").args(["-rW", &file]).stdout(Stdio::null()).status());
    assert!(status.expect("readelf should be installed").success());
    let report = |what: &str, time: f64| println!("{what:<36} {time:>8.1} ms {:>7.3} x readelf", time / peer);
    report("readelf -rW", peer);

    let ((bench, total), time) = timed(|| {
        let bench = Workbench::open(bytes).expect("the file should be ELF");
        let _ = (bench.summary(), bench.layout());
        let total = bench.relocations(&RelocationQuery::default(), 0, SCREENFUL).total;
        (bench, total)
    });
    report("open, to the first rows", time);
    report("scroll", timed(|| bench.relocations(&RelocationQuery::default(), total / 2, SCREENFUL)).1);

    let all = RelocationFilter::default;
    for (what, filter, sort) in [
        (
            "filter by section",
            RelocationFilter { section: Some(".data.rel.ro".into()), ..all() },
            RelocationColumn::Offset,
        ),
        ("filter by name", RelocationFilter { text: Some("alloc".into()), ..all() }, RelocationColumn::Offset),
        ("first sort by target", all(), RelocationColumn::Target),
        ("first sort by symbol", all(), RelocationColumn::Symbol),
    ] {
        report(what, timed(|| bench.relocations(&RelocationQuery { filter, sort, descending: false }, 0, SCREENFUL)).1);
    }
    report(
        "matrix and density strip",
        timed(|| (bench.relocation_overview(&all()), bench.relocation_density(&all(), 1000))).1,
    );
    report("check", timed(|| bench.check()).1);
    println!("{file}: {} bytes, {total} relocations", bench.bytes().len());
}
