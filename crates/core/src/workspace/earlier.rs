//! Which module of an earlier release each module is a later build of.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Module, Reading, Workspace};
use crate::optimize::EarlierBuild;
use crate::profile::{Identity, file_name};
use crate::{OptimizerInput, Result};

/// Packaging tools put hashes of at least this many digits in names.
const SHORTEST_HASH: usize = 8;

#[derive(Clone)]
pub(super) struct Release {
    workspace: Arc<Workspace>,
    /// For a later module, the one in `workspace`.
    builds: BTreeMap<Identity, Identity>,
}

impl Workspace {
    /// From now on the optimiser goes by the recordings of `earlier`, which holds earlier builds of these modules.
    pub fn optimize_by(&mut self, earlier: Workspace) {
        let builds = match self.main.zip(earlier.main) {
            Some(mains) => BTreeMap::from([mains]),
            None => {
                let namesakes = Namesakes::of(earlier.modules());
                let build = |it: &Module| earlier.module(it.identity).or_else(|| namesakes.closest(it));
                self.modules.values().filter_map(|it| Some((it.identity, build(it)?.identity))).collect()
            }
        };
        self.earlier = Some(Release { workspace: Arc::new(earlier), builds });
    }

    /// Whether the earlier release has a recording of `module`'s counterpart.
    pub(super) fn has_earlier_recordings(&self, module: Identity) -> bool {
        let Some(Release { workspace, builds }) = &self.earlier else { return false };
        builds.get(&module).is_some_and(|&build| workspace.has_recordings(build))
    }

    /// `None` unless the optimiser goes by an earlier release.
    pub(super) fn earlier_input(&self, module: &Module, reading: Reading<'_>) -> Option<Result<OptimizerInput>> {
        let Release { workspace, builds } = self.earlier.as_ref()?;
        let build = workspace.module(*builds.get(&module.identity)?)?;
        Some(workspace.optimizer_input(build, reading).and_then(|input| workspace.lend(input, build, module)))
    }

    /// Makes `input`, which is of this workspace's `build`, serve `later`.
    pub(super) fn lend(&self, mut input: OptimizerInput, build: &Module, later: &Module) -> Result<OptimizerInput> {
        if build.identity != later.identity {
            let (name, file) = (build.file().name.clone(), build.file().open()?);
            input.earlier = Some(EarlierBuild { name, file, debug: self.debug_contents(build)? });
        }
        Ok(input)
    }
}

/// Modules by their names, less any version.
pub(super) struct Namesakes<'a>(BTreeMap<String, Vec<(&'a str, &'a Module)>>);

impl<'a> Namesakes<'a> {
    pub fn of(modules: Vec<&'a Module>) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (path, module) in modules.into_iter().flat_map(|it| it.files.iter().map(move |file| (&*file.path, it))) {
            by_name.entry(without_version(file_name(path))).or_default().push((path, module));
        }
        Self(by_name)
    }

    /// The one whose path ends most like one of `later`'s.
    pub fn closest(&self, later: &Module) -> Option<&'a Module> {
        let ranked = later.files.iter().flat_map(|file| {
            let namesakes = self.0.get(&without_version(file_name(&file.path))).into_iter().flatten();
            let fitting = namesakes.filter(|(_, it)| it.machine == later.machine);
            fitting.map(|&(path, module)| (likeness(path, &file.path), module))
        });
        ranked.max_by_key(|(likeness, _)| *likeness).map(|(_, module)| module)
    }
}

/// How many parts at the end of two paths are the same but for versions, and how many bytes of the names are from
/// their start and from their end.
fn likeness(one: &str, other: &str) -> (usize, usize, usize) {
    let parts = one.rsplit('/').zip(other.rsplit('/'));
    let same = |(one, other): &(u8, u8)| one == other;
    (
        parts.take_while(|(one, other)| without_version(one) == without_version(other)).count(),
        file_name(one).bytes().zip(file_name(other).bytes()).take_while(same).count(),
        one.bytes().rev().zip(other.bytes().rev()).take_while(same).count(),
    )
}

/// The letters of a name, without its hashes or the mark that the page gives a file which has been replaced.
fn without_version(name: &str) -> String {
    let words = name.split(" (earlier").next().unwrap_or(name).split(['.', '-', '_']);
    let is_hash = |word: &&str| word.len() >= SHORTEST_HASH && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    words.filter(|word| !is_hash(word)).flat_map(str::chars).filter(|letter| !letter.is_ascii_digit()).collect()
}

#[cfg(test)]
mod tests {
    use super::without_version;

    #[test]
    fn a_version_is_no_part_of_a_name() {
        for (one, other) in [
            ("libsqlite3.so.3.49.2", "libsqlite3.so.0"),
            ("python3.12", "python3.13"),
            ("libgfortran-040039e1.so.5.0.0", "libgfortran-83c28eba.so.5"),
            ("server (earlier)", "server"),
        ] {
            assert_eq!(without_version(one), without_version(other));
        }
        assert_ne!(without_version("libssl.so.3"), without_version("libcrypto.so.3"));
    }
}
