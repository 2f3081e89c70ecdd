//! What each process has mapped, as the recording goes on.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use byteorder::LittleEndian;
use linux_perf_event_reader::constants::{
    PERF_RECORD_MISC_BUILD_ID_SIZE, PERF_RECORD_MISC_FORK_EXEC, PERF_RECORD_MISC_MMAP_BUILD_ID,
};
use linux_perf_event_reader::{
    CommOrExecRecord, CpuMode, ForkOrExitRecord, Mmap2FileId, Mmap2Record, MmapRecord, RecordType,
};
use rustc_hash::FxHashMap;

use super::{Fields, Image, ImageKind, Record, Spot, text};

/// The images that every recording has, and a spot in each.
const FIXED_IMAGES: [(ImageKind, &str); 5] = [
    (ImageKind::Unknown, "[unknown]"),
    (ImageKind::System, "[kernel]"),
    (ImageKind::System, "[guest]"),
    (ImageKind::System, "[vdso]"),
    (ImageKind::Generated, "[generated]"),
];
pub(super) const UNKNOWN: Spot = Spot { image: 0, offset: 0 };
pub(super) const KERNEL: Spot = Spot { image: 1, offset: 0 };
pub(super) const GUEST: Spot = Spot { image: 2, offset: 0 };
const VDSO: u32 = 3;
const GENERATED: u32 = 4;

/// How the kernel's names for memory without a file begin.
const NO_FILE: [&str; 6] = ["[", "//anon", "/dev/zero", "/anon_hugepage", "/memfd:", "/SYSV"];
const PROT_EXEC: u32 = 4;
const LONGEST_BUILD_ID: u8 = 20;

/// A path, and an inode or a build id.
type FileKey = (String, u64, Vec<u8>);

#[derive(Default)]
pub(super) struct Processes {
    by_id: FxHashMap<u32, Process>,
    /// Each has the number of its image, and the parts that were mapped.
    files: BTreeMap<FileKey, (u32, BTreeSet<(u64, u64)>)>,
    /// What perf read from the files when it ended, by path.
    build_ids: BTreeMap<String, BTreeSet<Vec<u8>>>,
}

#[derive(Default)]
pub(super) struct Process {
    /// By their last address. A child shares them until either changes.
    mappings: Rc<BTreeMap<u64, Mapping>>,
    /// Then it may outlive its first thread.
    has_threads: bool,
}

#[derive(Clone, Copy)]
struct Mapping {
    start: u64,
    first: Spot,
}

impl Mapping {
    fn spot(self, address: u64) -> Spot {
        let is_file = self.first.image as usize >= FIXED_IMAGES.len();
        Spot { offset: if is_file { self.first.offset.wrapping_add(address - self.start) } else { 0 }, ..self.first }
    }
}

impl Process {
    pub fn spot(&self, address: u64) -> Spot {
        let next = self.mappings.range(address..).next();
        next.filter(|(_, mapping)| mapping.start <= address).map_or(UNKNOWN, |(_, mapping)| mapping.spot(address))
    }

    /// Nothing records an unmapping, so a new mapping takes the place of what it covers.
    fn map(&mut self, new: Mapping, last: u64) {
        let mappings = Rc::make_mut(&mut self.mappings);
        while let Some((&old_last, &old)) = mappings.range(new.start..).next().filter(|(_, old)| old.start <= last) {
            mappings.remove(&old_last);
            if old.start < new.start {
                mappings.insert(new.start - 1, old);
            }
            if old_last > last {
                mappings.insert(old_last, Mapping { start: last + 1, first: old.spot(last + 1) });
            }
        }
        mappings.insert(last, new);
    }
}

impl Processes {
    pub fn get(&self, id: u32) -> Option<&Process> {
        self.by_id.get(&id)
    }

    fn process(&mut self, id: i32) -> &mut Process {
        self.by_id.entry(id as u32).or_default()
    }

    /// `None` if the record is damaged.
    pub fn follow(&mut self, Record { kind, misc, body }: Record<'_>) -> Option<()> {
        match RecordType(kind) {
            RecordType::MMAP => self.map(MmapRecord::parse::<LittleEndian>(body.into(), misc).ok()?, 0, Vec::new()),
            RecordType::MMAP2 => {
                // The parser would panic.
                if misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0 && *body.get(32)? > LONGEST_BUILD_ID {
                    return None;
                }
                let Mmap2Record { pid, tid, address, length, page_offset, file_id, protection, cpu_mode, path, .. } =
                    Mmap2Record::parse::<LittleEndian>(body.into(), misc).ok()?;
                let is_executable = protection & PROT_EXEC != 0;
                let plain = MmapRecord { pid, tid, address, length, page_offset, is_executable, cpu_mode, path };
                match file_id {
                    Mmap2FileId::InodeAndVersion(file) => self.map(plain, file.inode, Vec::new()),
                    Mmap2FileId::BuildId(id) => self.map(plain, 0, id),
                }
            }
            RecordType::COMM => {
                let named = CommOrExecRecord::parse::<LittleEndian>(body.into(), misc).ok()?;
                if named.is_execve {
                    *self.process(named.pid) = Process::default();
                }
                self.process(named.pid).has_threads |= named.pid != named.tid;
            }
            RecordType::FORK => match ForkOrExitRecord::parse::<LittleEndian>(body.into()).ok()? {
                thread if thread.pid != thread.tid => self.process(thread.pid).has_threads = true,
                // perf made it up for a process that was running already, and lists that one's mappings too.
                _ if misc & PERF_RECORD_MISC_FORK_EXEC != 0 => {}
                child => {
                    let mappings = self.get(child.ppid as u32).map(|it| it.mappings.clone()).unwrap_or_default();
                    *self.process(child.pid) = Process { mappings, has_threads: false };
                }
            },
            RecordType::EXIT => {
                let ended = ForkOrExitRecord::parse::<LittleEndian>(body.into()).ok()?;
                if ended.pid == ended.tid && !self.process(ended.pid).has_threads {
                    self.by_id.remove(&(ended.pid as u32));
                }
            }
            _ => {}
        }
        Some(())
    }

    fn map(&mut self, record: MmapRecord<'_>, inode: u64, build_id: Vec<u8>) {
        let last = record.length.checked_sub(1).and_then(|span| record.address.checked_add(span));
        let Some(last) = last.filter(|_| record.is_executable && record.cpu_mode == CpuMode::User) else { return };
        let (path, offset) = (text(&record.path.as_slice()), record.page_offset);
        let image = match &*path {
            "[vdso]" | "[vsyscall]" => VDSO,
            _ if build_id.is_empty() && NO_FILE.iter().any(|start| path.starts_with(start)) => GENERATED,
            _ => {
                let next = (FIXED_IMAGES.len() + self.files.len()) as u32;
                let (image, mapped) = self.files.entry((path, inode, build_id)).or_insert((next, BTreeSet::new()));
                mapped.insert((offset, offset.saturating_add(record.length - 1)));
                *image
            }
        };
        self.process(record.pid).map(Mapping { start: record.address, first: Spot { image, offset } }, last);
    }

    pub fn note_build_id(&mut self, record: Record<'_>) -> Option<()> {
        let mut fields = Fields(record.body);
        let padded = fields.half().and(fields.bytes(24))?;
        let size = if record.misc & PERF_RECORD_MISC_BUILD_ID_SIZE == 0 { LONGEST_BUILD_ID } else { padded[20] };
        let id = padded[..size.min(LONGEST_BUILD_ID).into()].to_vec();
        self.build_ids.entry(text(fields.0)).or_default().extend(Some(id).filter(|id| !id.is_empty()));
        Some(())
    }

    pub fn into_images(self) -> Vec<Image> {
        let bare = |kind, path: &str| Image {
            kind,
            path: path.strip_suffix(" (deleted)").unwrap_or(path).to_owned(),
            build_ids: Vec::new(),
            is_identified: false,
            mapped: BTreeSet::new(),
        };
        let mut images = Vec::from_iter(FIXED_IMAGES.map(|(kind, name)| bare(kind, name)));
        images.resize(images.len() + self.files.len(), bare(ImageKind::File, ""));
        let files = Vec::from_iter(self.files);
        for namesakes in files.chunk_by(|(one, _), (other, _)| one.0 == other.0) {
            for ((path, _, own_id), (number, mapped)) in namesakes {
                let noted = self.build_ids.get(path).into_iter().flatten().cloned();
                let build_ids = if own_id.is_empty() { noted.collect() } else { vec![own_id.clone()] };
                let is_identified = !own_id.is_empty() || build_ids.len() == 1 && namesakes.len() == 1;
                images[*number as usize] =
                    Image { build_ids, is_identified, mapped: mapped.clone(), ..bare(ImageKind::File, path) };
            }
        }
        images
    }
}
