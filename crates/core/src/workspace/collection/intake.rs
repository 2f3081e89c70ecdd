//! How a file enters a collection: how much of it is read, what it turns out to be, and what it takes the place of.

use bolt_web_elf::{Elf, Mismatch};
use bolt_web_profile::{Shelf, compact, is_fdata, outline, pieces};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{Collection, Entry, Kind, ProfileUse, label};
use crate::profile::{OUTLINE_SIZE, identity};
use crate::samples::{PerfData, is_perf_data};
use crate::workbench::archive_members;
use crate::workspace::{Contents, FileClass, classify};
use crate::{Error, Result, refuse_unfit, tree};

/// How many bytes of a file [`Collection::wanted`] needs.
pub const START_SIZE: usize = if OUTLINE_SIZE > 4096 { OUTLINE_SIZE } else { 4096 };
/// Wasm has 4 GB, and reports need room too.
const MOST_HELD: u64 = 3_000_000_000;
/// Longer text is a log or the like, and is known by its start and size.
const LONGEST_SOURCE: u64 = 16 << 20;

#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Arrival {
    /// From the folder that the user brought, or else the name alone.
    pub path: String,
    pub size: u64,
    #[serde(default)]
    pub provenance: Provenance,
    /// The ids of earlier files at this path that the front end knows to have changed since.
    #[serde(default)]
    pub replaces: Vec<String>,
    #[serde(default)]
    pub usage: Option<ProfileUse>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum Provenance {
    #[default]
    User,
    /// It came with a sample. Such a profile gives way to the user's own.
    Example,
    /// A module with the user's edits made. It has an identity of its own, which its profiles carry.
    Edited,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Arrived {
    pub id: String,
    /// Whether a program may go on writing to the file, so that only [`Collection::contents`] has what was taken.
    pub is_snapshot: bool,
}

/// Tells whether two files have the same contents.
pub fn digest(bytes: &[u8]) -> String {
    format!("{:032x}", xxh3_128(bytes))
}

/// As on the command line, the archives in a folder are left as they are.
fn is_unpacked(path: &str, start: &[u8]) -> bool {
    !path.contains('/') && is_archive(start)
}

fn is_archive(start: &[u8]) -> bool {
    tree::is_archive(start) || start.starts_with(&object::archive::MAGIC)
}

impl Collection {
    /// How many bytes [`Collection::add`] needs of a file, going by its first [`START_SIZE`].
    pub fn wanted(&self, arrival: &Arrival, start: &[u8]) -> u64 {
        let is_text = is_fdata(start);
        let wanted = match classify(start) {
            FileClass::Profile => outline(start).map_or(u64::MAX, |outline| outline.useful_size),
            FileClass::Samples if is_text || is_perf_data(start) => u64::MAX,
            _ if start.starts_with(tree::ELF_MAGIC) || is_unpacked(&arrival.path, start) => u64::MAX,
            _ if arrival.size <= LONGEST_SOURCE && !start.contains(&0) => u64::MAX,
            _ => start.len() as u64,
        };
        wanted.min(arrival.size)
    }

    /// Takes any file. The inventory says what it is, or why it is of no use.
    pub fn add(&mut self, arrival: Arrival, bytes: Vec<u8>) -> Arrived {
        if is_unpacked(&arrival.path, &bytes) && claimed_class(&arrival.path).is_none() {
            return self.add_archive(arrival, &bytes);
        }
        let entry = self.examine(&arrival, bytes, None);
        self.insert(entry, &arrival.replaces)
    }

    /// Notes a file that the front end could not read.
    pub fn refuse(&mut self, arrival: Arrival, reason: String) -> Arrived {
        let entry = Entry::new(&arrival, String::new(), FileClass::Other, Kind::Refused(reason), None);
        self.insert(entry, &arrival.replaces)
    }

    fn add_archive(&mut self, arrival: Arrival, bytes: &[u8]) -> Arrived {
        let (members, kind) = match unpack(bytes) {
            Ok((members, _)) if members.is_empty() => (members, Kind::Refused("this archive holds no ELF file".into())),
            Ok((members, warnings)) => {
                let kind = Kind::Archive { members: members.len(), warnings };
                (members, kind)
            }
            Err(error) => (Vec::new(), Kind::Refused(error.to_string())),
        };
        let archive =
            self.insert(Entry::new(&arrival, digest(bytes), FileClass::Archive, kind, None), &arrival.replaces);
        for (path, number, bytes) in members {
            let member =
                Arrival { path: format!("{}/{path}", arrival.path), size: bytes.len() as u64, ..Arrival::default() };
            let entry = self.examine(&member, bytes, Some((archive.id.clone(), number)));
            self.insert(entry, &[]);
        }
        archive
    }

    fn examine(&self, arrival: &Arrival, bytes: Vec<u8>, within: Option<(String, Option<usize>)>) -> Entry {
        let class = match classify(&bytes) {
            class @ (FileClass::Source | FileClass::Archive | FileClass::Other) => {
                claimed_class(&arrival.path).unwrap_or(class)
            }
            class => class,
        };
        let as_read = digest(&bytes);
        let kind = self.kind_of(class, bytes).unwrap_or_else(|error| Kind::Refused(error.to_string()));
        let digest = if let Kind::Profile { contents, .. } | Kind::Perf(contents, _) = &kind {
            digest(contents)
        } else {
            as_read
        };
        Entry::new(arrival, digest, class, kind, within)
    }

    fn kind_of(&self, class: FileClass, bytes: Vec<u8>) -> Result<Kind> {
        if self.held + bytes.len() as u64 > MOST_HELD {
            let most = MOST_HELD / 1_000_000_000;
            return Err(Error::new(format!("the page holds up to {most} GB: remove some files, or use bolt-web-cli")));
        }
        Ok(match class {
            FileClass::Profile => {
                let kept = compact(&bytes)?;
                let modules = match pieces(&kept)? {
                    Some(pieces) => pieces.into_iter().map(|piece| (piece.program, piece.name)).collect(),
                    None => Vec::from_iter(outline(&kept).map(|outline| (outline.program, outline.name))),
                };
                Kind::Profile { contents: Contents::new(kept), modules }
            }
            FileClass::Samples if is_fdata(&bytes) => Kind::Fdata(Contents::new(bytes)),
            FileClass::Samples if is_perf_data(&bytes) => {
                let data = PerfData::parse(&bytes)?;
                Kind::Perf(Contents::new(data.summary()), data.into())
            }
            FileClass::Samples => Kind::Refused(format!("this is {}", Mismatch::new(&bytes, "an .fdata file"))),
            FileClass::EditList => Kind::EditList,
            FileClass::Source => Kind::Text,
            _ if is_archive(&bytes) => Kind::Refused("an archive in a folder is not opened: drop it by itself".into()),
            _ => {
                let names = Elf::parse(&bytes).map(|elf| (elf.has_dwarf(), elf.symbols.len() > 1))?;
                let is_module = matches!(class, FileClass::Program | FileClass::Library);
                let module = is_module.then(|| identity(&bytes).ok()).flatten();
                let unfit = refuse_unfit(&bytes).err().map(|refusal| refusal.to_string());
                Kind::Elf { contents: Contents::new(bytes), module, names, unfit }
            }
        })
    }

    fn insert(&mut self, mut entry: Entry, replaces: &[String]) -> Arrived {
        let arrived = Arrived { id: entry.id.clone(), is_snapshot: entry.is_recording() };
        let entries = self.by_path.entry(entry.path.clone()).or_default();
        // A failed attempt holds no work, and the user is evidently trying again.
        for gone in entries.extract_if(.., |it| it.id == entry.id || matches!(it.kind, Kind::Refused(_))) {
            self.held -= gone.held();
            entry.usage = entry.usage.or(gone.usage);
        }
        if !matches!(entry.kind, Kind::Refused(_)) {
            let replaced = entries.iter_mut().filter(|earlier| replaces.contains(&earlier.id));
            replaced.for_each(|earlier| earlier.is_outdated = !earlier.names_its_runs());
        }
        self.held += entry.held();
        entries.push(entry);
        label(entries);
        if entries.iter().any(|entry| matches!(entry.kind, Kind::Elf { .. })) {
            self.modules.take();
        }
        if entries.iter().any(|entry| entry.contents().is_some()) {
            (self.report, self.sample_report) = Default::default();
        }
        arrived
    }
}

impl Entry {
    fn new(
        arrival: &Arrival,
        digest: String,
        class: FileClass,
        kind: Kind,
        within: Option<(String, Option<usize>)>,
    ) -> Self {
        let Arrival { path, size, provenance, usage, .. } = arrival.clone();
        let id = self::digest(format!("{path:?} {digest} {within:?}").as_bytes());
        Self { id, digest, label: path.clone(), path, size, class, kind, provenance, within, is_outdated: false, usage }
    }

    /// Such a profile still counts when its file has changed: whatever the two states share counts once. Of one of
    /// version 1, or an `.fdata` file, nothing tells that.
    fn names_its_runs(&self) -> bool {
        let (Some(module), Some(contents)) = (self.profiled().next(), self.contents()) else { return false };
        let mut shelf = Shelf::of(module);
        shelf.add(None, contents).and_then(|()| shelf.gather()).is_ok_and(|it| it.anonymous.is_empty())
    }
}

/// What a file was meant to be. Its name makes it nothing, but gets it the refusal that its owner can act on.
fn claimed_class(path: &str) -> Option<FileClass> {
    match path.rsplit_once('.')?.1 {
        "bwprof" => Some(FileClass::Profile),
        "fdata" => Some(FileClass::Samples),
        _ => None,
    }
}

/// A member's path, its number in a tree, and its bytes.
type Unpacked = (String, Option<usize>, Vec<u8>);

/// The ELF files of a static library or a tree, and warnings.
fn unpack(archive: &[u8]) -> Result<(Vec<Unpacked>, Vec<String>)> {
    if let Some(members) = archive_members(archive)? {
        let members = members.iter().filter(|member| member.is_elf);
        return Ok((members.map(|it| (it.name.clone(), None, it.bytes(archive).to_vec())).collect(), Vec::new()));
    }
    let tree::Contents { members, warnings } = tree::read(archive).map_err(Error::new)?;
    let members = members.into_iter().map(|member| (member.path, Some(member.id), member.bytes));
    Ok((members.collect(), warnings.iter().map(ToString::to_string).collect()))
}
