//! Joins the [`readers`] to libFuzzer. `scripts/fuzz` builds and runs the targets.

pub mod readers;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, panic};

use readers::Reader;

/// More CPU time than this on one small input is a finding.
const SLOW: Duration = Duration::from_secs(1);

/// The place and the message of the latest panic.
static PANIC: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));

#[macro_export]
macro_rules! target {
    ($reader:ident) => {
        use $crate::readers::$reader as READER;

        libfuzzer_sys::fuzz_target!(init: $crate::start(), |input: &[u8]| $crate::run(&READER, input));
        libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, largest: usize, seed: u32| {
            $crate::mutate(&READER, buffer, size, largest, seed)
        });
    };
}

pub fn start() {
    // On one thread, an input always takes the same path.
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        *PANIC.lock().unwrap() = (place, panic.payload_as_str().unwrap_or_default().to_owned());
    }));
}

/// Saves an input that panics or is slow, and goes on, so that one shallow fault hides no others.
pub fn run(reader: &Reader, input: &[u8]) {
    let began = cpu_time();
    if panic::catch_unwind(|| (reader.read)(input)).is_err() {
        let (place, message) = &*PANIC.lock().unwrap();
        save("panic", place, input, &format!("{place}: {message}"));
    }
    let spent = cpu_time() - began;
    if spent > SLOW {
        save("slow", spent.as_secs(), input, &format!("{spent:?}"));
    }
}

/// Keeps the first input of each `kind` and `cause`, in the working folder.
fn save(kind: &str, cause: impl Hash, input: &[u8], description: &str) {
    let mut hasher = DefaultHasher::new();
    cause.hash(&mut hasher);
    let name = format!("{kind}-{:016x}", hasher.finish());
    if !fs::exists(&name).unwrap() {
        fs::write(&name, input).unwrap();
        eprintln!("finding {name}: {description}");
    }
}

fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live value of the right type.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Mutates one part of the input. Only a part that ends the input may change size, so that offsets stay true.
pub fn mutate(reader: &Reader, buffer: &mut [u8], size: usize, largest: usize, seed: u32) -> usize {
    let size = size.min(largest);
    let part = reader.choose_part(&buffer[..size], &mut fastrand::Rng::with_seed(seed.into()));
    if part.end == size {
        return part.start + libfuzzer_sys::fuzzer_mutate(&mut buffer[part.start..], part.len(), largest - part.start);
    }
    libfuzzer_sys::fuzzer_mutate(&mut buffer[part.clone()], part.len(), part.len());
    size
}
