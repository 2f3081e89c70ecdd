//! Which module each file of a recording is, and where in that module each of its spots lies.
//!
//! A build id settles the first question. A recording has none if it went through a pipe, was cut short or was made with
//! `-B`. Then the file's name must agree, and so must the code, which is evidence and no proof.
//!
//! A file that bolt-web has optimised stands for its original, to which its map leads.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bolt_web_elf::Elf;
use bolt_web_elf::extend::rewritten;
use bolt_web_profile::Origins;
use bolt_web_profile::perf::{Image, ImageKind, PerfData, Spot};

use crate::profile::{Identity, file_name};
use crate::workspace::Module;
use crate::{ProgramCode, hex_digits};

/// perf keeps no more of a build id, and once padded shorter ones with zeros.
const BUILD_ID_SIZE: usize = 20;
const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];
/// So many sampled addresses are held against the code.
const MOST_TRIED: usize = 500;
/// So many of a file's mappings are each tried as the start of its code.
const MOST_SHIFTS: usize = 4;
/// A file with so many times a module's samples is where the gain lies.
const FAR_BUSIER: u64 = 10;
/// One record in so many may be lost without a warning.
const TOLERATED_LOSS: u64 = 100;
const MOST_NAMED: usize = 3;
const IF_OPTIMIZED: &str = "if what ran was optimised by bolt-web, give the optimised file too";

/// A recording, as it relates to a set of modules.
pub(crate) struct Placed {
    /// What messages call it.
    pub name: String,
    pub data: Arc<PerfData>,
    /// One of each for every image.
    owners: Vec<Owner>,
    samples: Vec<u64>,
}

enum Owner {
    Module(Placement),
    /// The module has the file's name. With why it is not that file.
    OtherBuild(Identity, String),
    /// The file is a rewritten one. With why its samples cannot be led back to a module.
    Stranded(String),
    Absent,
}

/// How offsets in a recorded file become a module's link-time addresses.
struct Placement {
    module: Identity,
    /// The offsets of each executable segment, and its address.
    code: Vec<(Range<u64>, u64)>,
    /// Set if the file is an optimised copy of the module.
    origins: Option<Origins>,
}

impl Placement {
    /// In the recorded file, the code lay `shift` bytes further in than it does in `elf`.
    fn new(module: Identity, elf: &Elf<'_>, shift: u64) -> Self {
        let code = elf.loads().filter(|it| it.is_executable()).map(|it| {
            let start = it.offset.0.wrapping_add(shift);
            (start..start.saturating_add(it.file_size), it.address.0)
        });
        Self { module, code: code.collect(), origins: None }
    }

    /// One whose code has the place and size that were mapped. A copy with the same build id may have it some pages
    /// further in or out: `patchelf` makes room before the code of a program with fixed addresses.
    fn as_mapped(module: Identity, elf: &Elf<'_>, image: &Image) -> Option<Self> {
        let start = elf.loads().find(|it| it.is_executable())?.offset.0;
        let firsts = image.mapped.iter().filter(|_| image.is_identified).take(MOST_SHIFTS).map(|&(first, _)| first);
        let shifts = firsts.flat_map(|first| PAGE_SIZES.map(|page| (page, first.wrapping_sub(start & !(page - 1)))));
        PAGE_SIZES.map(|page| (page, 0)).into_iter().chain(shifts).find_map(|(page, shift)| {
            Some(Self::new(module, elf, shift)).filter(|placement| placement.was_mapped(elf, image, page))
        })
    }

    fn address(&self, offset: u64) -> Option<u64> {
        let (offsets, start) = self.code.iter().find(|(offsets, _)| offsets.contains(&offset))?;
        start.checked_add(offset - offsets.start)
    }

    fn was_mapped(&self, elf: &Elf<'_>, image: &Image, page: u64) -> bool {
        // A loader first maps the whole image as it will its first segment, which may be the code.
        let span = elf.loads().next().zip(elf.loads().next_back());
        let span = span.map_or(0, |(first, last)| last.end().0.wrapping_sub(first.address.0));
        let was_mapped = |(offsets, _): &(Range<u64>, u64)| {
            let lasts = [offsets.end, offsets.start.wrapping_add(span)].map(|end| end.wrapping_sub(1) | (page - 1));
            image.mapped.iter().any(|&(first, _)| first == offsets.start & !(page - 1))
                && image.mapped.iter().any(|(_, last)| lasts.contains(last))
        };
        if rewritten(elf).is_some() { self.code.iter().all(was_mapped) } else { self.code.iter().any(was_mapped) }
    }

    /// Whether instructions start where the code was `sampled`.
    fn fits(&self, elf: &Elf<'_>, sampled: &[u64]) -> bool {
        let code = ProgramCode::new(elf);
        let tried = sampled.iter().step_by(sampled.len().div_ceil(MOST_TRIED).max(1));
        let verdicts = tried.filter_map(|&it| self.address(it).map_or(Some(false), |it| code.starts_instruction(it)));
        let (all, misses) = verdicts.fold((0, 0), |(all, misses), fits| (all + 1, misses + usize::from(!fits)));
        // In another x86-64 build most would miss. In the right one a few may, where data lies among the instructions.
        10 * misses <= all
    }
}

impl Placed {
    /// Of `modules` that suit a file equally, the first gets it. `outputs` are rewritten files.
    pub fn new(name: &str, data: &Arc<PerfData>, modules: &[&Module], outputs: &[Module]) -> Self {
        let (mut samples, mut sampled) = (vec![0; data.images.len()], vec![Vec::new(); data.images.len()]);
        for frame in data.events.iter().flat_map(|event| &event.frames).filter(|frame| frame.samples != 0) {
            samples[frame.spot.image as usize] += frame.samples;
            sampled[frame.spot.image as usize].push(frame.spot.offset);
        }
        let (originals, outputs) = (by_id_and_name(modules), by_id_and_name(&Vec::from_iter(outputs)));
        let owner = |(image, mut sampled): (&Image, Vec<u64>)| {
            sampled.sort_unstable();
            sampled.dedup();
            let keys = image.build_ids.iter().map(|id| padded(id)).chain([file_name(&image.path).into()]);
            let keys = keys.filter(|_| image.kind == ImageKind::File);
            let [outputs, originals] = [&outputs, &originals]
                .map(|all| Vec::from_iter(keys.clone().filter_map(|key| all.get(&key)).flatten().copied()));
            Owner::of_output(image, &sampled, &outputs, modules)
                .unwrap_or_else(|| Owner::of(image, &sampled, originals))
        };
        let owners = data.images.iter().zip(sampled).map(owner).collect();
        Self { name: name.to_owned(), data: data.clone(), owners, samples }
    }

    /// The module that `spot` is in, and its link-time address there.
    pub fn locate(&self, spot: Spot) -> Option<(Identity, u64)> {
        let Owner::Module(placement) = &self.owners[spot.image as usize] else { return None };
        let address = placement.address(spot.offset)?;
        Some((placement.module, placement.origins.as_ref().map_or(address, |origins| origins.origin(address))))
    }

    /// If `spot` is in an optimised file, the map of that and the address in it.
    pub fn in_optimized(&self, spot: Spot) -> Option<(&Origins, u64)> {
        let Owner::Module(placement) = &self.owners[spot.image as usize] else { return None };
        placement.origins.as_ref().zip(placement.address(spot.offset))
    }

    /// The files with samples that are neither modules nor known to be rewritten.
    pub fn unplaced(&self) -> impl Iterator<Item = &Image> {
        let left = self.images().filter(|(_, owner, _)| matches!(owner, Owner::Absent | Owner::OtherBuild(..)));
        left.filter(|&(image, _, samples)| image.kind == ImageKind::File && samples != 0).map(|(image, ..)| image)
    }

    /// A sentence for each rewritten file whose samples are lost.
    fn stranded(&self) -> impl Iterator<Item = String> {
        self.images().filter_map(|(image, owner, samples)| match owner {
            Owner::Stranded(reason) if samples != 0 => {
                Some(format!("this is a recording of {}, {reason}", file_name(&image.path)))
            }
            _ => None,
        })
    }

    /// The images that are modules, each with its module and its number of samples.
    pub fn modules(&self) -> impl Iterator<Item = (&Image, Identity, u64)> {
        self.images().filter_map(|(image, owner, samples)| match owner {
            Owner::Module(placement) => Some((image, placement.module, samples)),
            _ => None,
        })
    }

    fn images(&self) -> impl Iterator<Item = (&Image, &Owner, u64)> {
        self.data.images.iter().zip(&self.owners).zip(&self.samples).map(|((image, owner), &n)| (image, owner, n))
    }

    pub fn has_samples_of(&self, module: Identity) -> bool {
        self.modules().any(|(_, owner, samples)| owner == module && samples != 0)
    }

    /// A sentence for each module of which only another build was recorded.
    pub fn other_builds(&self) -> impl Iterator<Item = (Identity, String)> {
        self.images().filter_map(|(image, owner, _)| match owner {
            Owner::OtherBuild(module, reason) if self.modules().all(|(_, other, _)| other != *module) => {
                Some((*module, format!("this is a recording of another build of {}: {reason}", file_name(&image.path))))
            }
            _ => None,
        })
    }

    /// Why it is of no use, if so. `main` is the module that the user asked about.
    pub fn refusal(&self, main: Option<Identity>) -> Option<String> {
        let is_foreign = self.modules().next().is_none();
        let other_build = self.other_builds().find(|&(module, _)| is_foreign || Some(module) == main);
        let sentence =
            other_build.map(|(_, sentence)| sentence).or_else(|| is_foreign.then(|| self.describe_strangers()))?;
        Some(match self.stranded().next() {
            Some(stranded) if is_foreign => stranded,
            _ if self.busiest_files().is_empty() => sentence,
            _ => format!("{sentence}; {IF_OPTIMIZED}"),
        })
    }

    fn describe_strangers(&self) -> String {
        let files = self.busiest_files();
        let remedy = match files.first() {
            None => return "none of the samples in this recording is in a program or library".to_owned(),
            Some(file) if file.build_ids.is_empty() => {
                ", and without build ids, so a file must have the name that it ran under"
            }
            Some(_) => "",
        };
        let names = Vec::from_iter(files.iter().map(|file| file_name(&file.path)));
        format!("this is a recording of other programs ({}){remedy}", names.join(", "))
    }

    /// The few with the most samples.
    pub fn busiest_files(&self) -> Vec<&Image> {
        let mut files = Vec::from_iter(self.images().filter(|&(it, _, n)| it.kind == ImageKind::File && n != 0));
        files.sort_by_key(|&(.., samples)| std::cmp::Reverse(samples));
        files.into_iter().take(MOST_NAMED).map(|(image, ..)| image).collect()
    }

    /// A sentence if little time went to `module`, as with a program that leaves the work to its library.
    pub fn overshadowing(&self, module: Identity) -> Option<String> {
        let own: u64 = self.modules().filter(|&(_, it, _)| it == module).map(|(.., samples)| samples).sum();
        let (image, _, most) = self.images().filter(|it| it.0.kind == ImageKind::File).max_by_key(|it| it.2)?;
        let (name, path) = (&self.name, &image.path);
        (most / FAR_BUSIER > own)
            .then(|| format!("{name}: {own} samples are in this file and {most} in {path}, which has more to gain"))
    }

    /// Sentences on how far its samples of the modules that `are_wanted` can be trusted.
    pub fn warnings(&self, are_wanted: &dyn Fn(Identity) -> bool) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.data.is_cut_short {
            warnings.push("this recording was cut short, so its last samples may be missing".to_owned());
        }
        if self.data.lost > self.samples.iter().sum::<u64>() / TOLERATED_LOSS {
            warnings.push(format!("perf lost {} records: give it a lower rate (-F) or more room (-m)", self.data.lost));
        }
        let guessed =
            self.modules().find(|&(image, it, samples)| !image.is_identified && samples != 0 && are_wanted(it));
        warnings.extend(guessed.map(|(image, ..)| {
            format!("no build id shows that this is the same {}: record with --buildid-mmap", file_name(&image.path))
        }));
        let other_builds = self.other_builds().filter(|&(module, _)| are_wanted(module));
        warnings.extend(other_builds.map(|(_, sentence)| format!("{sentence}; {IF_OPTIMIZED}")));
        warnings.extend(self.stranded());
        warnings.iter().map(|warning| format!("{}: {warning}", self.name)).collect()
    }
}

fn by_id_and_name<'a>(modules: &[&'a Module]) -> BTreeMap<Vec<u8>, Vec<&'a Module>> {
    let mut candidates: BTreeMap<Vec<u8>, Vec<&Module>> = BTreeMap::new();
    for &module in modules {
        let names = module.names().into_iter().map(|name| name.as_bytes().to_vec());
        for key in names.chain(Some(padded(&module.build_id)).filter(|_| !module.build_id.is_empty())) {
            candidates.entry(key).or_default().push(module);
        }
    }
    candidates
}

impl Owner {
    /// `None` unless the image is one of `outputs`. Of copies of one file, only some may have kept their map.
    fn of_output(image: &Image, sampled: &[u64], outputs: &[&Module], modules: &[&Module]) -> Option<Self> {
        let owners = outputs.iter().filter_map(|output| {
            let (placement, bytes) = (place(output, image, sampled).ok()?, output.file().open().ok()?);
            Some(match Origins::of(&Elf::parse(&bytes).ok()?) {
                Ok(Some(origins)) if modules.iter().any(|module| module.identity == origins.original) => {
                    Self::Module(Placement { module: origins.original, origins: Some(origins), ..placement })
                }
                Ok(Some(_)) => Self::Stranded("which was optimised from another file: give that original".into()),
                Ok(None) => Self::Stranded(format!(
                    "which bolt-web rewrote, and which has no section {} to lead back to its original: \
                     if it was optimised, give the file as it was before it was stripped",
                    Origins::SECTION
                )),
                Err(error) => Self::Stranded(format!("but {error}")),
            })
        });
        owners.min_by_key(|owner| !matches!(owner, Self::Module(_)))
    }

    /// `candidates` have the image's build id or name.
    fn of(image: &Image, sampled: &[u64], mut candidates: Vec<&Module>) -> Self {
        let agreement = |module: &Module| {
            let agreed = |path: &str| path.rsplit('/').zip(image.path.rsplit('/')).take_while(|(a, b)| a == b).count();
            module.paths().map(agreed).max()
        };
        candidates.sort_by_key(|module| std::cmp::Reverse(agreement(module)));
        let mut verdict = Self::Absent;
        for module in candidates {
            match (place(module, image, sampled), &verdict) {
                (Ok(placement), _) => return Self::Module(placement),
                (Err(reason), Self::Absent) => verdict = Self::OtherBuild(module.identity, reason),
                _ => {}
            }
        }
        verdict
    }
}

/// Or else why `module` is not `image`.
fn place(module: &Module, image: &Image, sampled: &[u64]) -> Result<Placement, String> {
    let is_its_id = |id: &Vec<u8>| padded(id) == padded(&module.build_id);
    if let Some(id) = image.build_ids.first().filter(|_| !image.build_ids.iter().any(is_its_id)) {
        let own = if module.build_id.is_empty() { "none".to_owned() } else { hex_digits(&module.build_id) };
        return Err(format!("that had the build id {}, and {} has {own}", hex_digits(id), module.file().name));
    }
    let bytes = module.file().open().map_err(|error| error.to_string())?;
    let elf = Elf::parse(&bytes).map_err(|error| error.to_string())?;
    // Two of three must agree: the build id, the mapping and the instructions. A process may have remapped part of its code.
    let placement = match (Placement::as_mapped(module.identity, &elf, image), image.is_identified) {
        (Some(placement), true) => Some(placement),
        (None, true) => Some(Placement::new(module.identity, &elf, 0)).filter(|it| it.fits(&elf, sampled)),
        (placement, false) => placement.filter(|it| it.fits(&elf, sampled)),
    };
    placement.ok_or_else(|| format!("its samples do not fit the code of {}", module.file().name))
}

fn padded(build_id: &[u8]) -> Vec<u8> {
    build_id.iter().copied().chain(std::iter::repeat(0)).take(BUILD_ID_SIZE).collect()
}
