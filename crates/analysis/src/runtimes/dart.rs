//! Dart, whose garbage collector finds a frame's roots by its return address in the snapshot of compiled code.

pub(super) fn is_in(image: &crate::Image<'_>) -> bool {
    super::holds!(image.elf, b"\0_kDartVmSnapshotInstructions\0")
}
