//! Puts the instrumented copy in the place of the executable, without `exec`.
//!
//! Executing the copy would change `/proc/self/exe`, from which the loader takes `$ORIGIN` and compilers their
//! sysroots. So the kernel executes the original. Before the loader has opened any library, this does the kernel's
//! work over again: it maps the copy at the original's address, maps a fresh loader, corrects the auxiliary vector and
//! jumps to that loader with the first stack pointer. The new loader loads the follower a second time.

use core::arch::asm;
use core::ffi::CStr;
use core::ops::Range;
use core::slice;

use crate::protocol::GLIBC_LOADER;
use crate::session;
use crate::stack::{self, AT_BASE, AT_ENTRY, AT_PHDR, AT_PHNUM, Stack};
use crate::sys::{self, File, MAP_FIXED, PAGE, PROT_EXEC, PROT_READ, PROT_WRITE};

pub const EXECUTABLE: &CStr = c"/proc/self/exe";

const PT_LOAD: u32 = 1;
const PT_INTERP: u32 = 3;
const PT_PHDR: u32 = 6;
const PT_TLS: u32 = 7;

#[derive(Default)]
#[repr(C)]
struct Header {
    identity: [u8; 16],
    _kind: u16,
    machine: u16,
    _version: u32,
    entry: usize,
    segments: usize,
    _sections_to_entry_size: [u16; 8],
    segment_count: u16,
}

impl Header {
    fn is_native(&self) -> bool {
        const EM_X86_64: u16 = 62;
        const ELFCLASS64: u8 = 2;
        (self.identity[4], self.machine) == (ELFCLASS64, EM_X86_64)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A program for glibc's loader, a script, or a file that we cannot read.
    Usual,
    /// A static program, or one for another loader. It ignores this library, but its children may not.
    WithoutGlibcLoader,
    /// An ELF file whose loader could not load this library, and would complain.
    Foreign,
}

pub fn kind_of(path: &CStr) -> Kind {
    let Some(image) = Image::open(path).filter(|it| it.header.identity.starts_with(b"\x7fELF")) else {
        return Kind::Usual;
    };
    if !image.header.is_native() {
        return Kind::Foreign;
    }
    let names_glibc = |name: Segment| {
        let mut starts = name.offset..name.offset + name.file_size.min(PAGE);
        starts.any(|at| {
            image.file.read_at::<[u8; GLIBC_LOADER.len()]>(at).is_some_and(|it| it == GLIBC_LOADER.as_bytes())
        })
    };
    if image.segments(PT_INTERP).any(names_glibc) { Kind::Usual } else { Kind::WithoutGlibcLoader }
}

#[derive(Default)]
#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    _physical_address: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

pub struct Image {
    file: File,
    header: Header,
}

impl Image {
    pub fn open(path: &CStr) -> Option<Self> {
        let file = File::open(path, sys::O_RDONLY)?;
        Some(Self { header: file.read_at(0)?, file })
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Segment> {
        let offsets = (0..self.header.segment_count.into()).map(|at| self.header.segments + at * size_of::<Segment>());
        offsets.filter_map(|offset| self.file.read_at::<Segment>(offset)).filter(move |segment| segment.kind == kind)
    }

    /// Its size and alignment.
    pub fn thread_storage(&self) -> Option<(usize, usize)> {
        self.segments(PT_TLS).next().map(|segment| (segment.size, segment.alignment))
    }

    /// The pages that it takes.
    fn extent(&self, bias: usize) -> Option<Range<usize>> {
        let ranges = self.segments(PT_LOAD).map(|load| load.address..load.address + load.size);
        let all = ranges.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end))?;
        Some(bias + all.start / PAGE * PAGE..bias + all.end.next_multiple_of(PAGE))
    }

    /// The address of its program headers.
    fn table(&self) -> Option<usize> {
        let offset = self.header.segments;
        let load = self.segments(PT_LOAD).find(|load| (load.offset..load.offset + load.file_size).contains(&offset))?;
        Some(load.address + offset - load.offset)
    }

    /// # Safety
    /// Nothing may need what is in its extent.
    unsafe fn map(&self, bias: usize) -> Option<()> {
        for load in self.segments(PT_LOAD) {
            let right = |flag: u32, right| if load.flags & flag != 0 { right } else { 0 };
            let rights = right(4, PROT_READ) | right(2, PROT_WRITE) | right(1, PROT_EXEC);
            let (start, slack) = (bias + load.address, load.address % PAGE);
            let (file_end, end) = (start + load.file_size, (start + load.size).next_multiple_of(PAGE));
            let mut zeros = start - slack;
            if load.file_size != 0 {
                let from = Some((&self.file, load.offset - slack));
                unsafe { sys::map(start - slack, load.file_size + slack, rights, MAP_FIXED, from) }?;
                zeros = file_end.next_multiple_of(PAGE);
                if load.size > load.file_size && rights & PROT_WRITE != 0 {
                    unsafe { (file_end as *mut u8).write_bytes(0, zeros - file_end) };
                }
            }
            if zeros < end {
                unsafe { sys::map(zeros, end - zeros, rights, MAP_FIXED, None) }?;
            }
        }
        Some(())
    }
}

/// Whether this is the second loader. The kernel remembers where it put the first.
pub fn is_replaced(stack: Stack) -> bool {
    let Some(file) = File::open(c"/proc/self/auxv", sys::O_RDONLY) else { return false };
    let mut pairs = (0..).map_while(|index| file.read_at::<[usize; 2]>(16 * index));
    pairs.any(|[tag, value]| tag == AT_BASE && value != stack.get(AT_BASE))
}

/// Returns only if the original is to run.
pub fn replace(stack: Stack) {
    if session::copy_of(EXECUTABLE).is_some() {
        restart(stack);
    }
    session::note_original(EXECUTABLE);
}

/// Starts a new loader on the program's copy, or else on the original. Returns only if it cannot.
pub fn restart(stack: Stack) -> Option<()> {
    // With no base, the loader was run as a program. Without the kernel's record, the copy would be replaced for ever.
    File::open(c"/proc/self/auxv", sys::O_RDONLY).filter(|_| stack.get(AT_BASE) != 0)?;
    let entry = load(stack)?;
    unregister_restartable_sequences();
    // SAFETY: this is how the kernel starts a process. No frame below the first stack pointer is needed again.
    unsafe {
        asm!("mov rsp, rdi", "xor edx, edx", "xor ebp, ebp", "jmp rsi", in("rdi") stack.pointer, in("rsi") entry, options(noreturn))
    }
}

/// Gives the new loader's entry point.
fn load(stack: Stack) -> Option<usize> {
    let copy = Image::open(session::copy_of(EXECUTABLE).as_ref().map_or(EXECUTABLE, |copy| copy.c_str()))?;
    let original = Image::open(EXECUTABLE)?;
    // SAFETY: the kernel has mapped them, and the loader has read them.
    let segments = unsafe { slice::from_raw_parts(stack.get(AT_PHDR) as *const Segment, stack.get(AT_PHNUM)) };
    let address_of = |kind| segments.iter().find(|segment| segment.kind == kind).map(|segment| segment.address);
    let bias = stack.get(AT_PHDR) - address_of(PT_PHDR)?;
    // Under an emulator, `/proc/self/exe` may be another program than the one that is starting.
    if [&original, &copy].iter().all(|image| bias + image.header.entry != stack.get(AT_ENTRY)) {
        return None;
    }
    let loader = Image::open(unsafe { stack::string_at(bias + address_of(PT_INTERP)?) })?;
    let (extent, table) = (copy.extent(bias)?, copy.table()?);
    // Before glibc 2.35, the first loader moves `GLIBC_TUNABLES` to the heap.
    if stack.variables().iter().any(|variable| extent.contains(variable)) {
        return None;
    }
    // SAFETY: the new loader gets free addresses. Those of the copy hold the original and the start of the heap.
    let (base, program, table) = unsafe {
        let base = sys::map(0, loader.extent(0).filter(|it| it.start == 0)?.end, 0, 0, None)?;
        loader.map(base)?;
        // The copy is longer, so the heap has to start further on.
        if sys::call(sys::BRK, [0])? < extent.end && sys::call(sys::BRK, [extent.end])? != extent.end {
            return None;
        }
        let clear = || sys::call(sys::MUNMAP, [extent.start, extent.len()]);
        if clear().and_then(|_| copy.map(bias)).is_some() {
            (base, &copy, bias + table)
        } else {
            // The first loader had changed the pages that are now gone, so the original needs the second too.
            session::note_original(EXECUTABLE);
            clear().and_then(|_| original.map(bias))?;
            (base, &original, bias + original.table()?)
        }
    };
    stack.set(AT_BASE, base);
    stack.set(AT_PHDR, table);
    stack.set(AT_PHNUM, program.header.segment_count.into());
    stack.set(AT_ENTRY, bias + program.header.entry);
    Some(base + loader.header.entry)
}

/// A thread can register only one `rseq` area, and the first loader has. Its distance from the thread pointer depends
/// on glibc's version, and the kernel refuses every wrong address.
fn unregister_restartable_sequences() {
    const SIZE: usize = 32;
    const UNREGISTER: usize = 1;
    const SIGNATURE: usize = 0x5305_3053;
    // A filter may kill for a call that an older glibc never makes.
    if session::is_filtered() {
        return;
    }
    let pointer: usize;
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(readonly, nostack)) };
    let mut areas = (pointer - PAGE..pointer + PAGE).step_by(SIZE).rev();
    areas.any(|area| unsafe { sys::call(sys::RSEQ, [area, SIZE, UNREGISTER, SIGNATURE]) }.is_some());
}
