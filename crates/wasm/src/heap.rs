//! The allocator: talc, on memory that grows in large steps.
//!
//! Each `memory.grow` replaces the memory's `ArrayBuffer`, which can set off the garbage collector. The standard
//! allocator grows by 64 KiB at a time, and in Node.js spends two fifths of a large rewrite on that. Pages that are
//! never touched cost only addresses.

use std::alloc::Layout;
use std::arch::wasm32::{memory_grow, memory_size};
use std::ptr::{NonNull, with_exposed_provenance_mut};

use talc::DefaultBinning;
use talc::base::Talc;
use talc::base::binning::Binning;
use talc::cell::TalcSyncCell;
use talc::source::Source;

const PAGE: usize = 1 << 16;
/// One less than 4 GiB holds, so that the heap's end has an address.
const MOST_PAGES: usize = usize::MAX / PAGE;

#[global_allocator]
static HEAP: TalcSyncCell<LargeSteps, DefaultBinning> = TalcSyncCell::new_wasm(LargeSteps { end: None });

#[derive(Debug)]
struct LargeSteps {
    end: Option<NonNull<u8>>,
}

// SAFETY: `acquire` allocates nothing.
unsafe impl Source for LargeSteps {
    fn acquire<B: Binning>(talc: &mut Talc<Self, B>, layout: Layout) -> Result<(), ()> {
        let pages = memory_size::<0>();
        // The last page is for talc's own records.
        let needed = (layout.size() + layout.align()).div_ceil(PAGE) + 1;
        let generous = (needed + pages / 4).min(MOST_PAGES - pages);
        // A browser may have less to give than wasm can address.
        let step = std::iter::successors(Some(generous), |&step| (step > needed).then(|| needed.max(step / 2)))
            .find(|&step| step >= needed && memory_grow::<0>(step) != usize::MAX)
            .ok_or(())?;
        let start = with_exposed_provenance_mut::<u8>(pages * PAGE);
        // SAFETY: the new pages are nobody else's, and they follow the heap, as nothing else grows the memory.
        talc.source.end = unsafe {
            match talc.source.end {
                Some(end) => Some(talc.extend(end, start.wrapping_add(step * PAGE))),
                None => talc.claim(start, step * PAGE),
            }
        };
        Ok(())
    }
}
