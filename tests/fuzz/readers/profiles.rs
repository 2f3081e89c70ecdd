//! Profiles, traces and `.fdata` files, each read as being of one sample program.

use std::io::sink;
use std::ops::Range;

use bolt_web_core::OptimizerInput;
use bolt_web_core::profile::*;
use bolt_web_core::trace::*;
use bolt_web_format::file::{HEADER_SIZE, Header};
use bolt_web_format::trace::CHUNK_SIZE;

use super::{Reader, choices};

pub const PROFILE: Reader = Reader { name: "profile", read: read_profile, parts };
pub const TRACE: Reader = Reader { name: "trace", read: read_trace, parts };
pub const FDATA: Reader = Reader { name: "fdata", read: read_fdata, parts: |_| Vec::new() };

const PROGRAM: &[u8] = include_bytes!("../../../web/samples/calculator-x86_64");
const SAMPLE: &[u8] = include_bytes!("../../../web/samples/calculator-x86_64.bwprof");

fn parts(file: &[u8]) -> Vec<Range<u64>> {
    let Ok(header) = Header::parse(file) else {
        return vec![0..HEADER_SIZE.min(file.len()) as u64, 0..file.len() as u64];
    };
    let mut parts = vec![0..HEADER_SIZE as u64, 0..file.len() as u64, header.functions(), header.keys()];
    parts.extend([header.description(), header.description(), header.slab(0), header.log()]);
    // The records in use are at the front of a chunk.
    let chunks = header.log().step_by(CHUNK_SIZE).take(4);
    parts.extend(chunks.flat_map(|start| [64, 256, 1024].map(|size| start..start + size)));
    parts
}

/// Few mutations would get past the checksum.
fn stamped(file: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    super::stamp::stamp(&mut file);
    file
}

/// With `copies` above one, counts are added up, and the sample joins them if it is of the same program.
fn sum_of(file: &[u8], copies: usize) -> Option<Sum> {
    let mut sum = Sum::default();
    sum.add(file).ok()?;
    for _ in 1..copies {
        assert!(matches!(sum.add(file), Ok(()) | Err(ProfileError::Repeated)));
        let _ = sum.add(SAMPLE);
    }
    Some(sum)
}

fn report_on(sum: &Sum, lines: bool) -> Option<Report> {
    Report::new(sum, "calculator", PROGRAM, DebugFiles { main: None, supplement: None }, lines).ok()
}

fn read_profile(file: &[u8]) {
    let (_, mut random, file) = (program_of(file), choices(file), &stamped(file));
    let Some(sum) = sum_of(file, random.usize(1..3)) else { return };
    if let Ok(merged) = sum.to_bytes() {
        assert_eq!(sum_of(&merged, 1).unwrap().to_bytes().unwrap(), merged);
    }
    if let Some(mut shelf) = program_of(file).map(Shelf::of) {
        let _ = [file, SAMPLE, file].map(|file| shelf.add(None, file));
        let _ = shelf.gather().and_then(|gathered| gathered.to_bytes(&shelf));
    }
    match random.u8(..4) {
        0 => browse(&sum),
        1 => {
            let mut input = OptimizerInput::default();
            let _ = input.add_sum(sum).map(|()| optimize(&input));
        }
        _ => {
            use ExportFormat::*;
            let Some(report) = report_on(&sum, true) else { return };
            let formats = [Json, Fdata, Lcov, Drcov, Pprof, CallGraphObject, CallGraphOrder, SymbolOrder];
            let _ = formats.map(|format| report.export(PROGRAM, format));
        }
    }
}

fn browse(sum: &Sum) {
    let Some(mut report) = report_on(sum, true) else { return };
    report.compare_with(&sum_of(SAMPLE, 1).unwrap());
    let _ = (report.summary(), report.differences(&DifferenceQuery { text: String::new(), by_calls: false }, 0, 20));
    for area in [TileArea::Size, TileArea::Instructions, TileArea::Calls] {
        report.treemap(&TreemapQuery { area, path: Vec::new(), skip: 0 });
    }
    for FunctionRow { address, .. } in report.functions(&FunctionQuery::default(), 0, 8).rows {
        let _ = (report.function(address), report.calls(address));
        let _ = (report.code(PROGRAM, address), report.source(address));
    }
}

fn optimize(input: &OptimizerInput) {
    let _ = bolt_web_core::optimize(PROGRAM, None, input, &|_| ());
}

fn read_fdata(file: &[u8]) {
    let mut input = OptimizerInput::default();
    if is_fdata(file) && input.add_fdata(file, PROGRAM, None).is_ok() {
        optimize(&input);
    }
}

fn read_trace(file: &[u8]) {
    let (copies, file) = (choices(file).usize(1..3), &stamped(file));
    let (Some(sum), mut trace) = (sum_of(file, copies), Trace::default()) else { return };
    if (0..copies).try_for_each(|_| trace.add(file)).is_err() {
        return;
    }
    let Some(mut report) = report_on(&sum, false) else { return };
    report.set_trace(trace);
    let _ = (report.summary(), [ExportFormat::Json, ExportFormat::Pprof].map(|format| report.export(PROGRAM, format)));
    let trace = report.trace().unwrap();
    let _ = (trace.summary(), trace.functions(&TimeQuery::default(), 0, 20), trace.longest_bar(2));
    for format in [TraceFormat::Xray, TraceFormat::XrayMap, TraceFormat::Perfetto, TraceFormat::Folded] {
        let _ = trace.exporter(format).map(|export| export(&mut sink()));
    }
    for chart in [Chart::Timeline, Chart::Flame { thread: None }, Chart::Flame { thread: Some(0) }] {
        draw(trace, chart);
    }
}

fn draw(trace: TraceReport<'_>, chart: Chart) {
    for (track, ChartTrack { start, end, depths, .. }) in trace.tracks(chart).into_iter().flatten().enumerate() {
        let tiers = (0..depths.min(4)).map(|depth| ChartTier { track, depth }).collect();
        let _ = trace.bars(chart, &ChartQuery { tiers, start, end, grain: end.saturating_sub(start) / 100 });
        let _ = (trace.bar(chart, track, 0), trace.bar(chart, track, 3));
    }
}
