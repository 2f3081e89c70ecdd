//! What became of each ELF file of a tree.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Fate, Member, ModuleChoice};
use crate::{Error, Result, RewriteTotals, Warning};

/// `Details` is what a front end adds for a rewritten module.
#[derive(Clone, Debug, Serialize)]
pub struct TreeListing<Details = ()> {
    /// One for each member, in their order.
    pub modules: Vec<TreeModule<Details>>,
    /// About the whole tree. Those about one module are in its totals.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TreeModule<Details = ()> {
    pub name: String,
    pub path: String,
    pub hard_links: Vec<String>,
    /// Why it is copied as it is.
    pub skipped: Option<String>,
    #[serde(flatten)]
    pub totals: Option<RewriteTotals>,
    #[serde(flatten)]
    pub details: Option<Details>,
}

impl<Details> TreeListing<Details> {
    pub fn new<Bytes>(members: &[Member<Bytes>], choice: &ModuleChoice) -> Self {
        let module = |member: &Member<Bytes>| TreeModule {
            name: member.name().to_owned(),
            path: member.path.clone(),
            hard_links: member.hard_links.clone(),
            skipped: (!choice.takes(&Vec::from_iter(member.names()))).then(|| "not chosen".to_owned()),
            totals: None,
            details: None,
        };
        let unmatched = choice.unmatched(&Vec::from_iter(members.iter().flat_map(Member::names))).into_iter();
        let warnings = unmatched.map(|pattern| format!("no ELF file's name matches {pattern}")).collect();
        Self { modules: members.iter().map(module).collect(), warnings }
    }

    /// The places, among the members, of those that have no fate yet.
    pub fn pending(&self) -> Vec<usize> {
        let is_pending = |&place: &usize| self.modules[place].skipped.is_none() && self.modules[place].totals.is_none();
        (0..self.modules.len()).filter(is_pending).collect()
    }

    pub fn record(&mut self, place: usize, fate: Fate<(RewriteTotals, Details)>) {
        let module = &mut self.modules[place];
        match fate {
            Fate::Rewritten((totals, details)) => (module.totals, module.details) = (Some(totals), Some(details)),
            Fate::Copied(reason) => module.skipped = Some(reason),
        }
    }

    /// Ends the listing. Fails if the copy would be the same as the original.
    pub fn close(&mut self) -> Result<()> {
        self.gather_unmatched_functions();
        match (self.modules.len(), self.rewritten().next()) {
            (0, _) => {
                Err(Error::new("it holds no ELF file; links are not followed, and archives in it are not opened"))
            }
            (_, None) => Err(Error::new("nothing in it was rewritten, so there is no output")),
            _ => Ok(()),
        }
    }

    /// Each with its path.
    pub fn rewritten(&self) -> impl Iterator<Item = (&str, &RewriteTotals, &Details)> {
        self.modules.iter().filter_map(|it| Some((&*it.path, it.totals.as_ref()?, it.details.as_ref()?)))
    }

    /// The paths of the files that stay as they are, by reason.
    pub fn copied(&self) -> BTreeMap<&str, Vec<&str>> {
        let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
        for module in &self.modules {
            module.skipped.iter().for_each(|reason| by_reason.entry(reason).or_default().push(&module.path));
        }
        by_reason
    }

    /// The modules' warnings, each once and with the path of the first that it holds for, and then the tree's.
    pub fn all_warnings(&self) -> Vec<String> {
        let mut by_text = BTreeMap::<String, Vec<&str>>::new();
        for (path, totals, _) in self.rewritten() {
            totals.warnings.iter().for_each(|warning| by_text.entry(warning.to_string()).or_default().push(path));
        }
        let named = by_text.into_iter().map(|(text, paths)| match paths.len() {
            1 => format!("{}: {text}", paths[0]),
            count => format!("{} and {} more: {text}", paths[0], count - 1),
        });
        named.chain(self.warnings.iter().cloned()).collect()
    }

    /// A function's name is suspect only if it matches in no module.
    fn gather_unmatched_functions(&mut self) {
        let is_unmatched = |warning: &Warning| matches!(warning, Warning::NoMatch { .. });
        let mut everywhere: Option<Vec<Warning>> = None;
        for totals in self.modules.iter_mut().filter_map(|module| module.totals.as_mut()) {
            let here: Vec<_> = totals.warnings.extract_if(.., |warning| is_unmatched(warning)).collect();
            everywhere.get_or_insert_with(|| here.clone()).retain(|warning| here.contains(warning));
        }
        self.warnings.extend(everywhere.iter().flatten().map(ToString::to_string));
    }
}
