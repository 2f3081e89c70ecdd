#![no_std]

use core::sync::atomic::{AtomicI32, Ordering};

static CALLS: AtomicI32 = AtomicI32::new(40);

unsafe extern "C" {
    fn real_check(key: *const u8, length: i32) -> i32;
}

#[unsafe(no_mangle)]
pub extern "C" fn my_check(key: *const u8, length: i32) -> i32 {
    (unsafe { real_check(key, length) }) + CALLS.fetch_add(10, Ordering::Relaxed)
}
