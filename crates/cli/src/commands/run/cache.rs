//! Keeps instrumented copies from run to run.
//!
//! ```text
//! copies/KEY        a copy; KEY is a hash of the original's content and name, the options and our own build
//! copies/KEY.json   its outcome, which is all there is of a refusal
//! copies/STAMP      a link that holds the hash of a file's content, so that an unchanged file is not read again
//! runs/NAME/        the folder of a run, with hard links to the copies that it uses
//! ```
//!
//! There is no lock. A file appears whole or not at all, what is missing is made again, and a run's links outlast any
//! removal from `copies`.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};
use std::{env, mem, thread};

use anyhow::{Context, Result, ensure};
use bolt_web_core::{InstrumentOptions, Warning};
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};
use xxhash_rust::xxh3::xxh3_128;

use crate::files::Input;
use crate::progress::Progress;
use crate::signals::{self, Deferred};
use crate::{processes, terminal};

const DEFAULT_MEGABYTES: u64 = 4096;
/// Leaves room for the names in it, within what `LD_AUDIT` can hold.
const LONGEST_PATH: usize = 200;
/// A file that was changed more lately could change again and keep its times.
const SETTLING: Duration = Duration::from_secs(2);
/// The clock that dates files moves on within this.
const KERNEL_TICK: Duration = Duration::from_millis(20);
/// How long the folder of a run that was killed, or that left processes behind, is kept at least.
const ABANDONED: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Cache {
    folder: PathBuf,
    /// The version, and what tells builds of one version apart.
    build: String,
    /// The time spent on copies so far. Many small ones deserve a progress bar too.
    busy: Mutex<Duration>,
    /// Stands in for a cache that cannot be used.
    temporary: Option<(TempDir, Deferred)>,
}

/// What became of an attempt to instrument a file.
#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub refusal: Option<String>,
    /// The refusal is only that the options choose none of its functions.
    pub is_unwanted: bool,
    pub warnings: Vec<String>,
    /// The warnings of patterns that match no function here. They may in another module.
    pub unmatched: Vec<String>,
}

impl Cache {
    pub fn open() -> Result<Self> {
        let us = fs::metadata("/proc/self/exe").map(|us| (us.len(), us.mtime(), us.mtime_nsec()));
        let build = format!("{} {:?}", env!("CARGO_PKG_VERSION"), us.ok());
        let problem = match users_folder().and_then(|folder| prepare(&folder)) {
            Ok(folder) => return Ok(Self { folder, build, busy: Mutex::default(), temporary: None }),
            Err(problem) => problem,
        };
        terminal::note(format_args!("note: copies are not cached (XDG_CACHE_HOME chooses where): {problem:#}"));
        let deferred = signals::defer();
        let temporary = private_folder(&env::temp_dir()).context("cannot make a temporary folder")?;
        let folder = prepare(temporary.path()).context("TMPDIR must choose another folder")?;
        Ok(Self { folder, build, busy: Mutex::default(), temporary: Some((temporary, deferred)) })
    }

    pub fn new_run_folder(&self) -> Result<TempDir> {
        let runs = self.folder.join("runs");
        private_folder(&runs).with_context(|| format!("cannot make a folder in {}", runs.display()))
    }

    /// Gives the outcome and where the copy is, making it if need be.
    pub fn instrument(&self, original: &Input, options: &InstrumentOptions) -> Result<(Outcome, PathBuf)> {
        let copy = self.entry(&format!("{} {options:?} {}", self.build, self.content_hash(original)));
        let record = copy.with_extension("json");
        let known = fs::read(&record).ok().and_then(|bytes| serde_json::from_slice::<Outcome>(&bytes).ok());
        if let Some(known) = known.filter(|known| mark_used(&record) && (known.refusal.is_some() || mark_used(&copy))) {
            return Ok((known, copy));
        }
        let (start, mut busy) = (Instant::now(), self.busy.lock().expect("no panic is caught"));
        let (bar, caption) = (Progress::after(*busy), |stage| format!("{}: {stage}", terminal::safe(&options.name)));
        let mut outcome = Outcome::default();
        match bolt_web_core::instrument(original, options, &|step| bar.follow_as(&caption(step.stage), step)) {
            Ok(done) => {
                for warning in done.file.totals.warnings.iter().filter(|it| !it.concerns_only_the_copy()) {
                    let is_unmatched = matches!(warning, Warning::NoMatch { .. });
                    if is_unmatched { &mut outcome.unmatched } else { &mut outcome.warnings }.push(warning.to_string());
                }
                self.store(&copy, &done.file.bytes)?;
            }
            Err(error) => {
                (outcome.refusal, outcome.is_unwanted) = (Some(error.to_string()), error.is_nothing_selected())
            }
        }
        self.store(&record, &serde_json::to_vec(&outcome)?)?;
        *busy += start.elapsed();
        Ok((outcome, copy))
    }

    fn entry(&self, key: &str) -> PathBuf {
        self.folder.join(format!("copies/{:032x}", xxh3_128(key.as_bytes())))
    }

    pub fn content_hash(&self, file: &Input) -> String {
        let status = file.metadata();
        let link = self.entry(&format!("{:?} {} {}", stamp(status), status.mtime(), status.mtime_nsec()));
        if let Ok(hash) = fs::read_link(&link) {
            return hash.display().to_string();
        }
        let is_settled = since_change(status).is_some_and(|age| age > SETTLING);
        let hash = format!("{:032x}", xxh3_128(file));
        if is_settled {
            // It only saves time.
            let _ = symlink(&hash, link);
        }
        hash
    }

    fn store(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let write = || -> io::Result<()> {
            let mut file = NamedTempFile::new_in(self.folder.join("copies"))?;
            file.write_all(bytes)?;
            file.as_file().set_permissions(Permissions::from_mode(0o500))?;
            // Or a power cut could leave a damaged program under a good name.
            file.as_file().sync_data()?;
            Ok(file.persist(path).map(drop)?)
        };
        write().with_context(|| format!("cannot write to {}", self.folder.display()))
    }

    /// Removes what was used longest ago until the rest is within the bound, and the folders of long-dead runs.
    pub fn trim(&self) {
        let megabytes = env::var("BOLT_WEB_CACHE_MB").ok().and_then(|text| text.parse().ok());
        let (bound, mut total) = (megabytes.unwrap_or(DEFAULT_MEGABYTES).saturating_mul(1 << 20), 0);
        for (_, size, path) in self.newest_first("copies") {
            total += size.max(4096);
            // One with a dot is still being written, unless it is old.
            if total > bound && !(is_hidden(&path) && age(&path) < ABANDONED) {
                let _ = fs::remove_file(path);
            }
        }
        for (_, _, run) in self.newest_first("runs") {
            if age(&run) > ABANDONED && processes::that_know(&run).is_empty() {
                let _ = fs::remove_dir_all(run);
            }
        }
    }

    fn newest_first(&self, folder: &str) -> Vec<(SystemTime, u64, PathBuf)> {
        let entries = fs::read_dir(self.folder.join(folder)).into_iter().flatten().flatten();
        let described = entries.filter_map(|entry| {
            let status = entry.metadata().ok()?;
            Some((status.modified().ok()?, status.len(), entry.path()))
        });
        let mut all: Vec<_> = described.collect();
        all.sort_by(|one, other| other.cmp(one));
        all
    }

    /// Lets even a temporary cache outlive us.
    pub fn keep(&mut self) {
        self.temporary.iter_mut().for_each(|(folder, _)| folder.disable_cleanup(true));
    }
}

/// What tells a file from others, and from itself before a write. `mtime` would not do, as `cp -p` sets it at will.
pub fn stamp(file: &Metadata) -> [u64; 5] {
    [file.dev(), file.ino(), file.len(), file.ctime().cast_unsigned(), file.ctime_nsec().cast_unsigned()]
}

/// Waits until another write would change the file's [`stamp`]. Some file systems keep only whole seconds.
pub fn let_settle(file: &Metadata) {
    let step = if file.ctime_nsec() == 0 { SETTLING } else { KERNEL_TICK };
    thread::sleep(since_change(file).map_or(Duration::ZERO, |age| step.saturating_sub(age)));
}

fn since_change(file: &Metadata) -> Option<Duration> {
    let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(changed)?.elapsed().ok()
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."))
}

fn age(path: &Path) -> Duration {
    fs::metadata(path).ok().and_then(|status| status.modified().ok()?.elapsed().ok()).unwrap_or_default()
}

/// Returns whether the file is there.
fn mark_used(path: &Path) -> bool {
    File::open(path).and_then(|file| file.set_modified(SystemTime::now())).is_ok()
}

fn private_folder(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix("bolt-web-")
        .rand_bytes(12)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)
}

fn is_ours(status: &Metadata) -> bool {
    // SAFETY: a plain system call.
    status.uid() == unsafe { libc::geteuid() }
}

fn users_folder() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = variable("XDG_CACHE_HOME").or(variable("HOME").map(|home| home.join(".cache")));
    let folder = base.context("HOME is not set")?.join("bolt-web/run");
    // `sudo` may keep `$HOME`, and root's folders must not appear in another user's home. `/tmp` is anyone's.
    let nearest = folder.ancestors().find_map(|path| fs::metadata(path).ok());
    let is_allowed = nearest.is_some_and(|status| is_ours(&status) || status.mode() & libc::S_ISVTX != 0);
    ensure!(is_allowed, "{} is another user's", folder.display());
    Ok(folder)
}

/// Makes the folder, checks that code can be kept in it and run from it, and gives its real path.
fn prepare(folder: &Path) -> Result<PathBuf> {
    let check = || {
        for part in ["copies", "runs"] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder.join(part))?;
        }
        let real = folder.canonicalize()?;
        let (opened, path) = (File::open(&real)?, real.as_os_str().as_bytes());
        let status = opened.metadata()?;
        ensure!(is_ours(&status) && status.mode() & 0o077 == 0, "it is not private to this user");
        ensure!(path.len() <= LONGEST_PATH, "its path is too long for the loader");
        ensure!(!path.iter().any(|byte| b":$".contains(byte)), "the loader would misread its path");
        // SAFETY: all zeros are a valid `statvfs`, which the call fills.
        let flags = unsafe {
            let mut system: libc::statvfs = mem::zeroed();
            libc::fstatvfs(opened.as_raw_fd(), &mut system);
            system.f_flag
        };
        ensure!(flags & (libc::ST_NOEXEC | libc::ST_RDONLY) == 0, "it is mounted noexec or read-only");
        Ok(real)
    };
    check().with_context(|| folder.display().to_string())
}
