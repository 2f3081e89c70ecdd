//! The ELF files that an argument names: the file itself, or members of a static library.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bolt_web_core::workbench::{Workbench, archive_members};
use clap::Args;
use serde::Serialize;

use crate::files::Input;
use crate::terminal;

#[derive(Args)]
pub struct Subject {
    /// An ELF file, or a static library
    pub file: PathBuf,
    /// Take only this member of a static library
    #[arg(long, value_name = "NAME")]
    pub member: Option<String>,
}

pub struct Member<'a> {
    /// `None` for a file that is not in an archive.
    pub name: Option<String>,
    /// `libc.a(printf.o)`, to put before its messages.
    pub title: String,
    pub bytes: &'a [u8],
}

/// A JSON object that says which member it is about.
#[derive(Serialize)]
pub struct OfMember<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<&'a str>,
    #[serde(flatten)]
    pub value: T,
}

impl Subject {
    pub fn members<'a>(&self, input: &'a Input) -> Result<Vec<Member<'a>>> {
        let Some(mut members) = archive_members(input).with_context(|| input.name())? else {
            ensure!(self.member.is_none(), "{}: this is not a static library, so it has no members", input.name());
            return Ok(vec![Member { name: None, title: input.name(), bytes: input }]);
        };
        if let Some(name) = &self.member {
            members.retain(|member| member.name == *name);
            ensure!(!members.is_empty(), "{}: there is no member {name}", input.name());
        } else {
            let (elf, foreign): (Vec<_>, Vec<_>) = members.into_iter().partition(|member| member.is_elf);
            if let Some(first) = foreign.first() {
                terminal::note(format_args!(
                    "{}: skipped {} members that are not ELF files, such as {}",
                    input.name(),
                    foreign.len(),
                    first.name
                ));
            }
            members = elf;
        }
        let open = |member: bolt_web_core::workbench::ArchiveMember| Member {
            title: format!("{}({})", input.name(), member.name),
            bytes: member.bytes(input),
            name: Some(member.name),
        };
        Ok(members.into_iter().map(open).collect())
    }
}

impl<'a> Member<'a> {
    /// Warns of whatever could not be read.
    pub fn open(&self) -> Result<Workbench<'a>> {
        let bench = Workbench::open(self.bytes).with_context(|| self.title.clone())?;
        for diagnostic in bench.diagnostics() {
            terminal::note(format_args!("warning: {}: the file is damaged: {diagnostic}", self.title));
        }
        if bench.elf().is_packed_by_upx() {
            terminal::note(format_args!("warning: {}: it is packed by UPX, so this is only its unpacker", self.title));
        }
        Ok(bench)
    }

    pub fn tag<T>(&self, value: T) -> OfMember<'_, T> {
        OfMember { member: self.name.as_deref(), value }
    }
}
