use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use bolt_web_core::workbench::{Edit, EditList, Workbench};
use clap::Args;

use crate::files::{self, Input};
use crate::members::Subject;
use crate::{libraries, terminal};

/// Apply a list of relocation edits, and write the result to a new file
#[derive(Args)]
#[command(after_help = r#"Edits:
  set-addend          offset, addend
  set-symbol          offset, symbol
  set-type            offset, type [, symbol, addend]
  add                 offset, type [, symbol, addend]
  remove              offset
  point-at            offset, symbol
  redirect-import     from, to
  add-import          symbol or symbol@VERSION [, weak]
  upgrade-call-graph
In an object file, "section" goes with "offset".

Example:
  echo '[{"op": "add-import", "symbol": "getpid"},
         {"op": "redirect-import", "from": "rand", "to": "getpid"}]' > edits.json
  bolt-web-cli patch game edits.json -o game.patched"#)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// A JSON list of edits, as the page exports it
    #[arg(value_name = "EDITS.json")]
    edits: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

pub fn run(Arguments { subject, edits, output }: Arguments) -> Result<ExitCode> {
    files::refuse_to_overwrite(&output, [&subject.file, &edits])?;
    let (input, edits) = (Input::open(&subject.file)?, Input::open(&edits)?);
    let list = EditList::parse(&edits).with_context(|| edits.name())?;
    let members = subject.members(&input)?;
    let member = match &members[..] {
        [member] if member.name == subject.member => member,
        _ if list.edits.is_empty() && subject.member.is_none() => {
            return input.write_copy(&output, &input).map(|()| ExitCode::SUCCESS);
        }
        _ if subject.member.is_some() => bail!("{}: several members have that name; extract one with ar", input.name()),
        _ => bail!("{}: this is a static library; give --member, and put the edited member back with ar", input.name()),
    };
    let mut bench = Workbench::open(member.bytes).with_context(|| member.title.clone())?;
    if list.edits.iter().any(|edit| matches!(edit, Edit::AddImport { .. })) {
        libraries::supply(&mut bench, &subject.file);
    }
    let outcome = bench.set_edit_list(list).with_context(|| member.title.clone())?;
    input.write_copy(&output, &bench.patched().with_context(|| member.title.clone())?)?;
    outcome.notes.iter().for_each(|note| terminal::note(format_args!("note: {note}")));
    Ok(ExitCode::SUCCESS)
}
