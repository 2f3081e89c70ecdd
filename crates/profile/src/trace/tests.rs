use bolt_web_format::trace::{Event, EventKind};

use super::span::{Edge, edges};
use super::*;

const MAIN: u64 = 0x7ff_f000_0000;
const HEAP: u64 = 0x555_0000_0000;

fn thread(events: &[Event]) -> Thread {
    let indices: Vec<usize> = (0..26).collect();
    nest::nest(events.iter().copied(), pair::pair(events.iter().copied()), &indices)
}

/// `+a1` enters function `a` one frame down the main stack, `-a1` leaves it, and `>a1` is a tail call. With `'` it is on
/// a lower stack, and with `^` on a higher one. Events are 10 ns apart.
fn read(script: &str) -> Thread {
    let events = script.split(' ').zip(0..).map(|(word, time)| {
        let word = word.as_bytes();
        let kind =
            [EventKind::Entry, EventKind::Exit, EventKind::Tail][b"+->".iter().position(|&c| c == word[0]).unwrap()];
        let base = word.get(3).map_or(MAIN, |&mark| if mark == b'^' { MAIN + (16 << 20) } else { HEAP });
        Event {
            nanoseconds: time * 10,
            kind,
            id: u32::from(word[1] - b'a') + 1,
            stack: base - 512 * u64::from(word[2] - b'0'),
        }
    });
    thread(&events.collect::<Vec<_>>())
}

/// `~` marks a span with no entry, or a suspended one, and `!` an unfinished one.
fn shape(script: &str) -> String {
    let text = |edge| match edge {
        Edge::Start(span) => {
            format!("({}{}", if span.is_entered() { "" } else { "~" }, (b'a' + span.function() as u8) as char)
        }
        Edge::End(span) => ["!)", ")", ">)", "~)"][span.ending() as usize].to_owned(),
    };
    edges(&read(script).spans).map(text).collect()
}

#[test]
fn each_hazard_nests() {
    for (hazard, script, expected) in [
        ("tail call", "+m0 +a1 >a1 +b1 -b1 -m0", "(m(a>)(b))"),
        ("longjmp, then a call", "+m0 +a1 +b2 +c1 -c1 -m0", "(m(a(b!)!)(c))"),
        ("longjmp, then a return", "+m0 +a1 +b2 +c3 -a1 -m0", "(m(a(b(c!)!)))"),
        ("longjmp out of recursion", "+a0 +a1 +a2 -a0", "(a(a(a!)!))"),
        ("crash", "+m0 +a1 -a1 +b1", "(m(a)(b!)!)"),
        ("handler on a higher stack", "+m0 +a1 +h0^ +b1^ -b1^ -h0^ -a1", "(m(a(h(b)))!)"),
        ("crash handler on a higher stack", "+m0 +a1 +h0^", "(m(a(h!)!)!)"),
        ("siglongjmp from a lower stack", "+m0 +a1 +h0' +b1 -b1 -m0", "(m(a(h!)!)(b))"),
        ("fork", "+w3 -w3 -f2 +x2 -x2 -g1 +y1 -y1 -m0 +z0 -z0", "(~m(~g(~f(w))(x))(y))(z)"),
        ("patched in mid-call", "+m0 -a1 +b1 -b1 -m0", "(m(b))"),
        ("unpatched in mid-call", "+m0 +a1 +a1 -a1 -m0", "(m(a!)(a))"),
        ("jump into another function", "+m0 +a1 -b1 -m0", "(m(a))"),
        ("tail jump into another function", "+m0 +a1 >a1 -b1 -m0", "(m(a>))"),
        ("helper at its caller's position", "+m0 +a1 +s1 -s1 -a1 -m0", "(m(a(s)))"),
        ("generator", "+m0 +n1 +g0' +y1' -n1 +n1 -y1' +y1' -n1 -m0", "(m(n(g(y~)~))(n(~g(~y)(y!)!)))"),
        ("bare switches", "+m0 +g0' +a1 -a1 +b1' -b1' -g0' -m0", "(m(g~)(a)(~g(b)))"),
    ] {
        assert_eq!(shape(script), expected, "{hazard}");
    }
}

#[test]
fn an_exit_may_be_a_little_off() {
    let event = |kind, stack| Event { nanoseconds: 0, kind, id: 1, stack };
    let (entry, tail) = (EventKind::Entry, EventKind::Tail);
    let spans = thread(&[event(entry, 1000), event(entry, 968), event(tail, 936), event(tail, 968 + 8)]).spans;
    assert_eq!(spans.iter().map(|span| (span.depth, span.is_whole())).collect::<Vec<_>>(), [(0, true), (1, true)]);
}

fn trace_of(thread: Thread) -> Trace {
    Trace { functions: vec![TracedFunction::default(); 26], threads: vec![thread], ..Trace::default() }
}

#[test]
fn recursion_counts_once_and_suspension_not_at_all() {
    let [a, b] = timings(&trace_of(read("+a0 +a1 +b2 -b2 -a1 +a1 -a1 -a0")))[..2] else { panic!() };
    assert_eq!((a.timed, a.total, a.own, b.total), (3, 70, 60, 10));
    assert_eq!(a.durations, Some(Durations { min: 10, median: 30, p90: 70, p99: 70, max: 70 }));

    let a = timings(&trace_of(read("+m0 +n1 +a0' +y1' -n1 +x1 -x1 +n1 -y1' -a0' -n1 -m0")))[0];
    assert_eq!((a.timed, a.total, a.durations.unwrap().max), (1, 20, 20));
}

#[test]
fn any_events_make_well_nested_spans() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..2000 {
        let mut events: Vec<Event> = Vec::new();
        for time in 0..random.u64(1..80) {
            let stack = random.choice([0, 1 << 14, HEAP, MAIN]).unwrap()
                + random.choice([8, 256, 8192]).unwrap() * random.u64(..4);
            let entry = Event {
                nanoseconds: time * 10 + random.u64(..15),
                kind: EventKind::Entry,
                id: random.u32(1..4),
                stack,
            };
            let exit = random.choice(&events).filter(|_| random.bool()).map(|old| Event {
                kind: EventKind::Exit,
                id: old.id,
                stack: old.stack,
                ..entry
            });
            events.push(exit.unwrap_or(if random.u8(..8) == 0 {
                Event { kind: EventKind::Tail, ..entry }
            } else {
                entry
            }));
        }
        let trace = trace_of(thread(&events));
        let spans = &trace.threads[0].spans;
        let entries = events.iter().filter(|event| event.kind == EventKind::Entry).count();
        assert_eq!(spans.iter().filter(|span| span.is_entered()).count(), entries);
        assert_nested(spans);

        let tree = CallTree::of(&trace.threads);
        assert_nested(&tree.spans);
        assert_eq!(tree.calls.iter().sum::<u64>(), entries as u64);
        let outermost = |spans: &[Span]| spans.iter().filter(|span| span.depth == 0).map(Span::duration).sum::<u64>();
        assert_eq!(timings(&trace).iter().map(|timing| timing.own).sum::<u64>(), outermost(&tree.spans));

        let (tiers, grain) = (Tiers::of(spans), random.u64(..100));
        let bars = (0..tiers.depths()).flat_map(|depth| tiers.bars(spans, depth, 0..u64::MAX, grain));
        assert_eq!(
            bars.inspect(|bar| assert!(bar.count == 1 || bar.end - bar.start <= grain))
                .map(|bar| bar.count)
                .sum::<usize>(),
            spans.len()
        );
    }
}

fn assert_nested(spans: &[Span]) {
    let (mut depth, mut now) = (0, 0);
    for edge in edges(spans) {
        let (Edge::Start(span) | Edge::End(span)) = edge;
        let is_start = matches!(edge, Edge::Start(_));
        let time = if is_start { span.start } else { span.end };
        assert!(time >= now && span.depth + u32::from(!is_start) == depth, "{spans:?}");
        (now, depth) = (time, span.depth + u32::from(is_start));
    }
}

/// The stored trace is of `hazards longjmp`, whose `t_run` has id 17, `t_jump` 7 and `t_after` 6.
#[test]
fn a_version_1_trace_opens_and_damage_to_it_does_no_harm() {
    let file = include_bytes!("../../fixtures/version-1-trace.bwprof");
    let mut trace = Trace::default();
    trace.add(file).unwrap();
    let spans: Vec<_> =
        trace.threads[0].spans.iter().map(|span| (span.function() + 1, span.depth, span.is_whole())).collect();
    assert_eq!(spans, [(17, 0, true), (7, 1, false), (7, 2, false), (7, 3, false), (6, 1, true)]);

    let mut random = fastrand::Rng::with_seed(1);
    let used: Vec<usize> = (0..file.len()).filter(|&at| file[at & !7..][..8] != [0; 8]).collect();
    for _ in 0..2000 {
        let (mut damaged, mut trace) = (file.to_vec(), Trace::default());
        (0..4).for_each(|_| damaged[*random.choice(&used).unwrap()] = random.u8(..));
        crate::stamp::stamp(&mut damaged);
        if trace.add(&damaged).and_then(|()| trace.add(file)).is_ok() {
            trace.threads.iter().for_each(|thread| assert_nested(&thread.spans));
            let names = vec!["f"; timings(&trace).len()];
            export::xray(&trace, &mut std::io::sink()).unwrap();
            export::perfetto(&trace, &names, |_| "program", &mut std::io::sink()).unwrap();
            export::folded(&trace, &names, &mut std::io::sink()).unwrap();
        }
    }
}
