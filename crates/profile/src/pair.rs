//! An indirect site with one of its targets, in a form that does not depend on the file that held its [`Key`].

use std::ops::Range;

use bolt_web_format::file::Key;

use crate::Identity;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pair {
    pub site: u32,
    pub to: Destination,
    /// As in [`Key`]: these transfers are also among the site's unattributed ones.
    pub is_late: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Destination {
    /// In no module that the runtime knew.
    #[default]
    Outside,
    /// So far from the start of this module's code.
    Own(u32),
    /// At this link-time address of another.
    Foreign(Identity, u32),
}

impl Pair {
    /// `None` if the key names a module that `modules` lacks.
    pub fn of(key: Key, modules: &[Identity]) -> Option<Self> {
        let to = match (usize::from(key.module), key.offset) {
            (0, offset) => offset.map_or(Destination::Outside, Destination::Own),
            (number, address) => {
                Destination::Foreign(*modules.get(number).filter(|&&it| it != Identity::default())?, address?)
            }
        };
        Some(Self { site: key.site, to, is_late: key.is_late })
    }

    /// The bounds of all pairs of these sites.
    pub fn of_sites(sites: Range<u32>) -> Range<Self> {
        Self { site: sites.start, ..Self::default() }..Self { site: sites.end, ..Self::default() }
    }

    /// Words that tell it from every other pair.
    pub fn words(self) -> impl Iterator<Item = u64> {
        let (offset, module) = match self.to {
            Destination::Outside => (None, None),
            Destination::Own(offset) => (Some(offset), None),
            Destination::Foreign(module, address) => (Some(address), Some(u128::from_le_bytes(module))),
        };
        let key = Key { site: self.site, module: module.is_some().into(), offset, is_late: self.is_late };
        [key.encode()].into_iter().chain(module.into_iter().flat_map(|it| [it as u64, (it >> 64) as u64]))
    }
}
