//! The time of day from the CPU's tick counter, which takes no system call to read.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bolt_web_format::trace;

use super::vdso;
use crate::arch::{self, number};
use crate::sys;

/// How long the counter's rate is measured, once for each run. It comes out within about 0.01%.
const CALIBRATION_NANOSECONDS: u64 = 500_000;
const CLOCK_REALTIME: usize = 0;
const CLOCK_MONOTONIC: usize = 1;

type GetTime = extern "C" fn(usize, *mut [u64; 2]) -> i32;

/// A [`trace::Clock`] that threads share.
pub struct Clock {
    origin: AtomicU64,
    scale: AtomicU64,
}

impl Clock {
    #[inline(never)]
    pub fn calibrate(&self, vdso: usize) {
        // Programs read the clock through the vDSO, so a filter that is cut to fit one may forbid the system call.
        let function = vdso::function(vdso, b"_clock_gettime").filter(|_| crate::module::is_filtered());
        // SAFETY: that is its signature on all three CPUs.
        let get_time = function.map(|address| unsafe { core::mem::transmute::<usize, GetTime>(address) });
        let sample = || sample(get_time);
        let first = sample();
        let mut last = sample();
        // Where the clock is forbidden it reads 0.
        while last.1 != 0 && last.1 - first.1 < CALIBRATION_NANOSECONDS {
            last = sample();
        }
        let (ticks, nanoseconds) = (last.0.wrapping_sub(first.0), last.1 - first.1);
        // A process that was stopped meanwhile has measured too long for the shift.
        let excess = 32u32.saturating_sub(nanoseconds.leading_zeros());
        let scale = (nanoseconds >> excess << 32) / (ticks >> excess).max(1);
        let now = nanoseconds_on(CLOCK_REALTIME, get_time);
        self.origin.store(now.wrapping_sub(trace::Clock { origin: 0, scale }.time_at(arch::ticks())), Relaxed);
        self.scale.store(scale, Relaxed);
    }

    pub fn setting(&self) -> trace::Clock {
        trace::Clock { origin: self.origin.load(Relaxed), scale: self.scale.load(Relaxed) }
    }

    pub fn now(&self) -> u64 {
        self.setting().time_at(arch::ticks())
    }
}

/// Ticks and nanoseconds at one moment: the tightest of a few tries, since any of them may be interrupted.
#[inline(never)]
fn sample(get_time: Option<GetTime>) -> (u64, u64) {
    let tries = (0..4).map(|_| {
        let (before, nanoseconds) = (arch::ticks(), nanoseconds_on(CLOCK_MONOTONIC, get_time));
        let width = arch::ticks().wrapping_sub(before);
        (width, (before.wrapping_add(width / 2), nanoseconds))
    });
    tries.min_by_key(|&(width, _)| width).unwrap_or_default().1
}

fn nanoseconds_on(clock: usize, get_time: Option<GetTime>) -> u64 {
    let mut time = [0; 2];
    match get_time {
        Some(get_time) => _ = get_time(clock, &raw mut time),
        None => _ = unsafe { sys::call(number::CLOCK_GETTIME, [clock, &raw mut time as usize]) },
    }
    time[0] * 1_000_000_000 + time[1]
}
