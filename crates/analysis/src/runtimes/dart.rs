//! Dart, whose garbage collector finds a frame's roots by its return address in the snapshot of compiled code.

pub(super) fn is_in(elf: &bolt_web_elf::Elf<'_>) -> bool {
    super::holds!(elf, b"\0_kDartVmSnapshotInstructions\0")
}
