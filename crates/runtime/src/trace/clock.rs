//! The time of day from the CPU's tick counter, which takes no system call to read.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::{arch, sys};

/// How long the counter's rate is measured, once for each run. It comes out within about 0.01%.
const CALIBRATION_NANOSECONDS: u64 = 500_000;

pub struct Clock {
    start_ticks: AtomicU64,
    start_nanoseconds: AtomicU64,
    /// Nanoseconds a tick, times 2^32.
    scale: AtomicU64,
}

impl Clock {
    pub fn calibrate(&self) {
        let first = sample();
        let mut last = sample();
        // Where the clock is forbidden it reads 0.
        while last.1 != 0 && last.1 - first.1 < CALIBRATION_NANOSECONDS {
            last = sample();
        }
        let (ticks, nanoseconds) = (last.0.wrapping_sub(first.0), last.1 - first.1);
        // A process that was stopped meanwhile has measured too long for the shift.
        let excess = 32u32.saturating_sub(nanoseconds.leading_zeros());
        self.scale.store((nanoseconds >> excess << 32) / (ticks >> excess).max(1), Relaxed);
        self.start_nanoseconds.store(sys::nanoseconds(sys::CLOCK_REALTIME), Relaxed);
        self.start_ticks.store(arch::ticks(), Relaxed);
    }

    pub fn now(&self) -> u64 {
        // Signed, as another CPU's counter may be a little behind.
        let ticks = arch::ticks().wrapping_sub(self.start_ticks.load(Relaxed)) as i64;
        let elapsed = (i128::from(ticks) * i128::from(self.scale.load(Relaxed) as i64)) >> 32;
        self.start_nanoseconds.load(Relaxed).wrapping_add(elapsed as u64)
    }
}

/// Ticks and nanoseconds at one moment: the tightest of a few tries, since any of them may be interrupted.
#[inline(never)]
fn sample() -> (u64, u64) {
    let tries = (0..4).map(|_| {
        let (before, nanoseconds) = (arch::ticks(), sys::nanoseconds(sys::CLOCK_MONOTONIC));
        let width = arch::ticks().wrapping_sub(before);
        (width, (before.wrapping_add(width / 2), nanoseconds))
    });
    tries.min_by_key(|&(width, _)| width).unwrap_or_default().1
}
