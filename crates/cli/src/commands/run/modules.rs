//! Decides for each file of a command whether it is counted, and keeps the reason if it is not.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Result, ensure};
use bolt_web_core::profile;
use bolt_web_core::tree::ModuleChoice;

use super::cache::{Cache, Outcome, let_settle, stamp};
use super::follower::protocol::{self, Message};
use super::stage::Stage;
use super::{follower, program};
use crate::commands::instrument::Choices;
use crate::files::{self, Input};

const SETUID_OR_SETGID: u32 = 0o6000;
/// Bounds what a command, or another user, can make us remember.
const MOST_EVENTS: usize = 100_000;
const MOST_NAMED: usize = 20;

/// Which modules the user wants counted.
pub struct Wanted {
    pub choice: ModuleChoice,
    /// The device and inode of the only one, if the format describes a single file.
    pub alone: Option<(u64, u64)>,
}

impl Wanted {
    /// `path` has its links resolved.
    pub fn includes(&self, path: &Path) -> bool {
        self.choice.takes(&[&name_of(path)]) && self.alone.is_none_or(|alone| files::inode(path) == Some(alone))
    }
}

struct Module {
    /// Kept open, as the command may remove it.
    original: Input,
    outcome: Outcome,
    /// Of its content, if it has a copy.
    hash: Option<String>,
}

/// The files that a command has asked for, and what became of them.
pub struct Modules<'a> {
    cache: &'a Cache,
    choices: &'a Choices,
    wanted: &'a Wanted,
    folder: &'a Path,
    by_stamp: BTreeMap<[u64; 5], Module>,
    linked: HashSet<PathBuf>,
    /// By the entry of the program that each is for.
    pub stages: BTreeMap<PathBuf, Stage>,
    events: BTreeSet<(PathBuf, Message)>,
}

/// What there is to report when the command has ended.
#[derive(Default)]
pub struct Findings {
    pub counted: Vec<Input>,
    /// Paths, each with the reason.
    pub not_counted: BTreeMap<PathBuf, String>,
    pub warnings: Vec<String>,
}

impl Findings {
    /// Fails if the user's own choices left nothing to report on.
    pub fn check(&self) -> Result<()> {
        let is_any_chosen = !self.counted.is_empty() || self.not_counted.keys().any(|path| !is_loader(path));
        ensure!(is_any_chosen, "nothing was counted, as the options choose no function of any module that ran");
        Ok(())
    }
}

impl<'a> Modules<'a> {
    pub fn new(cache: &'a Cache, choices: &'a Choices, wanted: &'a Wanted, folder: &'a Path) -> Self {
        let (by_stamp, linked, stages, events) = Default::default();
        Self { cache, choices, wanted, folder, by_stamp, linked, stages, events }
    }

    pub fn answer(&mut self, message: Message, path: PathBuf) {
        match message {
            // That of a `run` within the command, which would take our hold on it for a process left behind.
            _ if path.ends_with(protocol::LIBRARY) => {}
            Message::Prepare => drop(self.prepare(&path)),
            // The original runs if this fails, and is named as not counted.
            Message::Stage => drop(self.stage(&path)),
            _ if self.events.len() < MOST_EVENTS => drop(self.events.insert((path, message))),
            _ => {}
        }
    }

    /// Gives the program's stage, unless the original is to run.
    pub fn stage(&mut self, program: &Path) -> Result<Option<&Stage>> {
        let Some(entry) = self.prepare(program) else { return Ok(None) };
        if !self.stages.contains_key(&entry) {
            let stage = Stage::new(&Input::open(program)?, &Input::open(&entry)?)?;
            symlink(stage.launchers(), with_suffix(&entry, protocol::LAUNCHERS))?;
            self.stages.insert(entry.clone(), stage);
        }
        Ok(self.stages.get(&entry))
    }

    /// Makes the file's entry in the run's folder, and gives its path if it is a copy.
    fn prepare(&mut self, path: &Path) -> Option<PathBuf> {
        let original =
            path.canonicalize().ok().filter(|real| real.is_file()).and_then(|real| Input::open(&real).ok())?;
        let stamp = stamp(original.metadata());
        let entry = self.entry_of(&original);
        if !self.by_stamp.contains_key(&stamp) {
            let_settle(original.metadata());
            // `chmod`, `ln` or `mv` gives a new stamp, and the loader must still see one file.
            if let Some(earlier) = self.states_of(&original).find(|module| self.has_content_of(module, &original)) {
                let earlier = self.entry_of(&earlier.original);
                let _ = note_exec_sites(&original, &entry, &earlier).and_then(|()| fs::hard_link(earlier, &entry));
                return entry.exists().then_some(entry);
            }
            let outcome = self.make_entry(&original, &entry).unwrap_or_else(|error| refusal(format!("{error:#}")));
            if outcome.refusal.is_some() {
                if follower::bypasses_libc(&original) {
                    let _ = fs::write(with_suffix(&entry, protocol::BYPASSES_LIBC), "");
                }
                // Without it, the next process only asks again.
                let _ = note_exec_sites(&original, &entry, original.path()).and_then(|()| fs::write(&entry, ""));
            }
            let hash = outcome.refusal.is_none().then(|| self.cache.content_hash(&original));
            self.by_stamp.insert(stamp, Module { original, outcome, hash });
        }
        self.by_stamp[&stamp].outcome.refusal.is_none().then_some(entry)
    }

    fn entry_of(&self, file: &Input) -> PathBuf {
        self.folder.join(OsStr::from_bytes(&protocol::entry_name(stamp(file.metadata()))))
    }

    /// The modules that this file has been.
    fn states_of(&self, file: &Input) -> impl DoubleEndedIterator<Item = &Module> {
        let [device, inode, ..] = stamp(file.metadata());
        self.by_stamp.range([device, inode, 0, 0, 0]..=[device, inode, !0, !0, !0]).map(|(_, module)| module)
    }

    fn has_content_of(&self, module: &Module, file: &Input) -> bool {
        module.hash.as_ref().is_some_and(|hash| *hash == self.cache.content_hash(file))
    }

    /// If so, our mapping no longer shows what ran, and reading it may fault.
    fn is_overwritten(&self, module: &Module) -> bool {
        let (path, then) = (module.original.path(), stamp(module.original.metadata()));
        let is_changed =
            fs::metadata(path).map(|now| stamp(&now)).is_ok_and(|now| now[..2] == then[..2] && now != then);
        is_changed && !Input::open(path).is_ok_and(|now| self.has_content_of(module, &now))
    }

    fn make_entry(&mut self, original: &Input, entry: &Path) -> Result<Outcome> {
        if !self.wanted.includes(original.path()) {
            return Ok(Outcome { is_unwanted: true, ..refusal("it was not chosen") });
        }
        if let Some(reason) = reason_to_leave(original) {
            return Ok(refusal(reason));
        }
        let options = self.choices.options_for(original, &name_of(original.path()))?;
        let mut attempt = || {
            let (outcome, copy) = self.cache.instrument(original, &options)?;
            if outcome.refusal.is_none() {
                note_exec_sites(original, entry, &copy)?;
                // The loader would take two links to one file for one library.
                if self.linked.contains(&copy) || fs::hard_link(&copy, entry).is_err() {
                    let partial = entry.with_extension("partial");
                    fs::copy(&copy, &partial).and_then(|_| fs::rename(&partial, entry))?;
                }
                self.linked.insert(copy);
            }
            anyhow::Ok(outcome)
        };
        // Another run may have trimmed the cache just then.
        attempt().or_else(|_| attempt())
    }

    pub fn finish(self, profiles: &[PathBuf]) -> Findings {
        let mut findings = Findings::default();
        let recorded: Vec<_> =
            profiles.iter().filter_map(|file| profile::program_of(&Input::open(file).ok()?)).collect();
        let has_run = |file: &Input| profile::identity(file).is_ok_and(|identity| recorded.contains(&identity));
        for (path, message) in &self.events {
            if *message == Message::Unhooked {
                findings.warnings.push(format!(
                    "exec could not be hooked in {}, so a program that was started with a cleared environment, or that \
                     has no loader, may be missing from this report",
                    path.display()
                ));
            } else if let Some((path, reason)) = self.explain(path, *message, has_run) {
                // Messages sort so that the one that says most comes first.
                findings.not_counted.entry(path).or_insert(reason);
            }
        }
        findings.warnings.extend(self.unmatched_patterns());
        let mut unmatched: Option<Vec<String>> = None;
        for module in self.by_stamp.values().filter(|it| it.outcome.refusal.is_none()) {
            let Module { original, outcome, .. } = module;
            unmatched.get_or_insert(outcome.unmatched.clone()).retain(|warning| outcome.unmatched.contains(warning));
            if self.is_overwritten(module) {
                findings.not_counted.insert(original.path().to_owned(), "it was overwritten after it ran".into());
            } else if has_run(original) {
                findings.warnings.extend(outcome.warnings.iter().map(|it| format!("{}: {it}", original.name())));
                findings.not_counted.extend(unfollowed_loader(original).filter(|it| self.wanted.includes(&it.0)));
                findings.counted.push(original.clone());
            }
        }
        findings.warnings.extend(unmatched.into_iter().flatten());
        findings.counted.sort_by(|one, other| one.path().cmp(other.path()));
        findings
    }

    fn unmatched_patterns(&self) -> Vec<String> {
        let asked_for = self.by_stamp.values().map(|module| module.original.path());
        let names = BTreeSet::from_iter(asked_for.chain(self.events.iter().map(|(path, _)| &**path)).map(name_of));
        let names = Vec::from_iter(names.iter().map(|name| &**name));
        let shown = format!(
            "{}{}",
            names[..names.len().min(MOST_NAMED)].join(", "),
            if names.len() > MOST_NAMED { ", ..." } else { "" }
        );
        let unmatched = self.wanted.choice.unmatched(&names);
        unmatched
            .iter()
            .map(|pattern| format!("no module matches {pattern}; with links resolved, they are {shown}"))
            .collect()
    }

    /// The module that an event is about and why it went uncounted, unless it was counted or was not to be.
    fn explain(&self, path: &Path, message: Message, has_run: impl Fn(&Input) -> bool) -> Option<(PathBuf, String)> {
        let opened = (message != Message::ShutOut && path.is_file()).then(|| program::open(path).ok()).flatten();
        let path = opened.as_ref().and_then(|file| file.path().canonicalize().ok()).unwrap_or(path.to_owned());
        let known = opened.as_ref().and_then(|file| self.by_stamp.get(&stamp(file.metadata())));
        let known = known.or_else(|| self.states_of(opened.as_ref()?).next_back());
        let known = known.or_else(|| self.by_stamp.values().find(|module| module.original.path() == path));
        if !self.wanted.includes(&path) || known.is_some_and(|module| module.outcome.is_unwanted) {
            return None;
        }
        let refusal = known.and_then(|module| module.outcome.refusal.as_deref());
        let is_counted = refusal.is_none() && known.is_some_and(|it| self.is_overwritten(it) || has_run(&it.original));
        let reason = refusal.or(opened.as_ref().and_then(reason_to_leave)).or(match message {
            Message::Starting if is_counted => return None,
            // The kernel refuses any other file, which a shell then reads itself.
            Message::Starting if opened.as_ref().is_some_and(|file| !file.starts_with(b"\x7fELF")) => return None,
            Message::Starting => opened.as_deref().and_then(follower::obstacle),
            Message::Abandoned => Some("its thread-local storage is aligned beyond what the loader allows while it is watched, so the libraries and children of that process were not followed"),
            Message::Debugged => Some("it ran under a debugger"),
            Message::Filtered => Some("it was loaded under a seccomp filter"),
            Message::ShutOut => Some("it ran as another user, or under another root folder"),
            _ => None,
        });
        let reason = reason.unwrap_or(match opened {
            None => "its file is gone, or cannot be read",
            Some(_) if message == Message::Starting => "it did not start, has privileges, or could not keep a profile",
            Some(_) => "the loader did not take its copy",
        });
        Some((path, if is_counted { format!("in some processes, {reason}") } else { reason.to_owned() }))
    }
}

pub fn name_of(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

fn is_loader(path: &Path) -> bool {
    name_of(path).starts_with(protocol::GLIBC_LOADER)
}

fn refusal(reason: impl Into<String>) -> Outcome {
    Outcome { refusal: Some(reason.into()), ..Outcome::default() }
}

/// Why a file is to run as it is, though it might be rewritten.
pub fn reason_to_leave(file: &Input) -> Option<&'static str> {
    if is_loader(file.path()) {
        return Some("it is the dynamic loader");
    }
    if xattr::get_deref(file.path(), "security.capability").is_ok_and(|value| value.is_some()) {
        return Some("it has file capabilities");
    }
    (file.metadata().mode() & SETUID_OR_SETGID != 0).then_some("it is setuid or setgid")
}

/// `loaded` is the file that will run in the place of `original`.
fn note_exec_sites(original: &Input, entry: &Path, loaded: &Path) -> io::Result<()> {
    let name = original.path().file_name().unwrap_or_default().as_bytes();
    if name != b"libc.so.6" && !name.starts_with(b"libc-2.") {
        return Ok(());
    }
    let sites = follower::exec_sites(&Input::open(loaded).map_err(io::Error::other)?);
    fs::write(with_suffix(entry, protocol::EXEC_SITES), sites)
}

fn with_suffix(entry: &Path, suffix: &str) -> PathBuf {
    entry.with_extension(suffix.trim_start_matches('.'))
}

/// The loader of a counted program, and the reason, if the follower could not see what that loaded.
fn unfollowed_loader(program: &Input) -> Option<(PathBuf, String)> {
    let loader = follower::loader(program).filter(|_| follower::obstacle(program).is_some())?;
    let reason = "only glibc's loader for x86-64 can be followed, so the libraries that this one loads are missing too";
    Some((loader.to_owned(), reason.into()))
}
