//! Rewrites a tree's modules one by one, and tells what became of each.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, bail};
use bolt_web_core::tree::{Member, ModuleChoice};
use bolt_web_core::{RewriteTotals, Rewritten, Warning};
use serde::Serialize;

use super::{Bytes, Tree};
use crate::progress::Progress;
use crate::terminal::{self, grouped, safe};

/// So many files are named for each reason to copy them.
const MOST_NAMED: usize = 10;

/// `Details` is what a command's JSON adds for a rewritten module.
#[derive(Serialize)]
pub struct Listing<'a, Details> {
    pub modules: Vec<Module<'a, Details>>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Module<'a, Details> {
    name: &'a str,
    pub path: &'a str,
    hard_links: &'a [String],
    /// Why it was copied as it is.
    skipped: Option<String>,
    #[serde(flatten)]
    pub totals: Option<RewriteTotals>,
    #[serde(flatten)]
    pub details: Option<Details>,
}

impl Tree {
    /// Writes a copy in which each chosen module is what `rewrite` makes of it. One that it refuses is copied.
    pub fn rewrite<Details>(
        &self,
        out: &Path,
        choice: &ModuleChoice,
        mut rewrite: impl FnMut(&Member<Bytes>, &dyn Fn(bolt_web_core::Progress)) -> Result<(Rewritten, Details)>,
    ) -> Result<Listing<'_, Details>> {
        let mut copy = self.copy_to(out)?;
        let mut listing = Listing { modules: Vec::new(), warnings: self.warnings.clone() };
        let names: Vec<&str> = self.members.iter().flat_map(Member::names).collect();
        let unmatched = choice.unmatched(&names).into_iter();
        listing.warnings.extend(unmatched.map(|pattern| format!("no ELF file's name matches {pattern}")));
        let bar = Progress::default();
        for (index, member) in self.members.iter().enumerate() {
            let (name, path, hard_links) = (member.name(), &*member.path, &*member.hard_links);
            let mut module = Module { name, path, hard_links, skipped: None, totals: None, details: None };
            let caption = format!("{}/{} {}", index + 1, self.members.len(), safe(name));
            let is_chosen = choice.takes(&member.names().collect::<Vec<_>>());
            match is_chosen.then(|| rewrite(member, &|step| bar.follow_as(&caption, step))) {
                None => module.skipped = Some("not chosen".to_owned()),
                Some(Err(reason)) => module.skipped = Some(format!("{reason:#}")),
                Some(Ok((file, details))) => {
                    copy.replace(member.id, file.bytes)?;
                    (module.totals, module.details) = (Some(file.totals), Some(details));
                }
            }
            listing.modules.push(module);
        }
        if listing.rewritten().next().is_none() {
            drop(bar);
            listing.warn();
            listing.write_copied(&mut io::stderr())?;
            let name = self.path.display();
            match listing.modules.len() {
                0 => bail!("{name} holds no ELF file; links are not followed, and archives in it are not opened"),
                _ => bail!("nothing in {name} was rewritten, so there is no output"),
            }
        }
        listing.gather_unmatched_functions();
        bar.update("Writing the copy", 0, 1);
        listing.warnings.extend(copy.finish()?);
        drop(bar);
        listing.warn();
        Ok(listing)
    }
}

impl<Details> Listing<'_, Details> {
    pub fn rewritten(&self) -> impl Iterator<Item = (&str, &RewriteTotals, &Details)> {
        self.modules.iter().filter_map(|module| Some((module.path, module.totals.as_ref()?, module.details.as_ref()?)))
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

    fn warn(&self) {
        for (path, totals, _) in self.rewritten() {
            totals.warnings.iter().for_each(|warning| terminal::note(format_args!("warning: {path}: {warning}")));
        }
        self.warnings.iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
    }

    /// The first line of a summary. `done` is a participle, such as "optimised".
    pub fn write_total(&self, out: &mut dyn Write, output: &Path, done: &str) -> io::Result<()> {
        let (rewritten, all) = (grouped(self.rewritten().count() as u64), grouped(self.modules.len() as u64));
        writeln!(out, "{}: {rewritten} of {all} ELF files {done}", safe(&output.to_string_lossy()))
    }

    /// Names the ELF files that were not rewritten, by reason.
    pub fn write_copied(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
        for module in &self.modules {
            module.skipped.iter().for_each(|reason| by_reason.entry(reason).or_default().push(module.path));
        }
        for (reason, paths) in by_reason {
            writeln!(out, "unchanged ({}):", safe(reason))?;
            paths.iter().take(MOST_NAMED).try_for_each(|path| writeln!(out, "  {}", safe(path)))?;
            if paths.len() > MOST_NAMED {
                writeln!(out, "  and {} more", grouped((paths.len() - MOST_NAMED) as u64))?;
            }
        }
        Ok(())
    }
}
