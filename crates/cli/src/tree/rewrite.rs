//! Rewrites a tree's modules one by one, and tells what became of each.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bolt_web_core::tree::{Fate, Member, ModuleChoice, TreeListing};
use bolt_web_core::workspace::Contents;
use bolt_web_core::{RewriteTotals, Rewritten};

use super::TreeCopy;
use crate::progress::Progress;
use crate::terminal::{self, grouped, safe};

/// So many files are named for each reason to copy them.
const MOST_NAMED: usize = 10;
const MOST_ROWS: usize = 12;

impl TreeCopy<'_> {
    /// Writes the copy, in which each chosen module is what `rewrite` makes of it.
    pub fn rewrite<Details>(
        mut self,
        choice: &ModuleChoice,
        rewrite: impl Fn(&Member<Contents>, &dyn Fn(bolt_web_core::Progress)) -> Result<Fate<(Rewritten, Details)>>,
    ) -> Result<TreeListing<Details>> {
        let tree = self.tree;
        let mut listing = TreeListing::new(&tree.members, choice);
        listing.warnings.extend(tree.warnings.iter().cloned());
        let (pending, bar) = (listing.pending(), Progress::default());
        for (done, &place) in pending.iter().enumerate() {
            let member = &tree.members[place];
            let caption = format!("{}/{} {}", done + 1, pending.len(), safe(member.name()));
            let fate = match rewrite(member, &|step| bar.follow_as(&caption, step))? {
                Fate::Rewritten((file, details)) => {
                    self.replace(member.id, file.bytes)?;
                    Fate::Rewritten((file.totals, details))
                }
                Fate::Copied(reason) => Fate::Copied(reason),
            };
            listing.record(place, fate);
        }
        bar.update("Writing the copy", 0, 1);
        let closed = listing.close().with_context(|| tree.path.display().to_string());
        if closed.is_ok() {
            listing.warnings.extend(self.finish()?);
        }
        drop(bar);
        listing.all_warnings().iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
        if closed.is_err() {
            write_copied(&listing, &mut io::stderr())?;
        }
        closed.map(|()| listing)
    }
}

/// For a file that is given alone.
pub fn require_chosen(file: &Path, choice: &ModuleChoice) -> Result<()> {
    let resolved = file.canonicalize().unwrap_or_default();
    let [name, real_name] = [file, &resolved].map(|path| path.file_name().unwrap_or_default().to_string_lossy());
    ensure!(choice.takes(&[&name, &real_name]), "--module and --skip-module leave out {name}, the only module");
    Ok(())
}

/// A screenful of the rewritten modules, the weightiest first, and how many more there are.
pub fn foremost<Details>(
    listing: &TreeListing<Details>,
    weight: impl Fn(&RewriteTotals, &Details) -> u64,
) -> (Vec<(&str, &RewriteTotals, &Details)>, usize) {
    let mut modules = Vec::from_iter(listing.rewritten());
    modules.sort_by_key(|(_, totals, details)| Reverse(weight(totals, details)));
    let rest = modules.drain(MOST_ROWS.min(modules.len())..).count();
    (modules, rest)
}

pub fn write_rest(rest: usize, out: &mut dyn Write) -> io::Result<()> {
    if rest > 0 { writeln!(out, "... and {} more (--json lists them)", grouped(rest as u64)) } else { Ok(()) }
}

/// The end of a summary. `done` is a participle, such as "optimised".
pub fn write_total<Details>(
    listing: &TreeListing<Details>,
    output: &Path,
    done: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    write_copied(listing, out)?;
    let (rewritten, all) = (grouped(listing.rewritten().count() as u64), grouped(listing.modules.len() as u64));
    writeln!(out, "{}: {rewritten} of {all} ELF files {done}", safe(&output.to_string_lossy()))
}

fn write_copied<Details>(listing: &TreeListing<Details>, out: &mut dyn Write) -> io::Result<()> {
    for (reason, paths) in listing.copied() {
        writeln!(out, "unchanged ({}):", safe(reason))?;
        paths.iter().take(MOST_NAMED).try_for_each(|path| writeln!(out, "  {}", safe(path)))?;
        write_rest(paths.len().saturating_sub(MOST_NAMED), out)?;
    }
    Ok(())
}
