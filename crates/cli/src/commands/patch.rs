use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use bolt_web_core::workbench::{Edit, EditList, Workbench};
use clap::Args;

use crate::debug_files::DebugOptions;
use crate::files::{self, Input};
use crate::loader_options::LoaderOptions;
use crate::members::Subject;
use crate::{libraries, terminal};

/// Change functions, bytes, relocations, libraries or the run path, and write the result to a new file
#[derive(Args)]
#[command(after_help = r#"Edits of code, where a function is a name or a hex address:
  return              function [, value]
  log-calls           function [, arguments, returns]    types: int, long, hex, string, double
  set-branch          address, taken
  set-bytes           address, bytes
  add-object          path
  replace-function    function, with [, original, returns]
  call-at             address, call

Edits of relocations:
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

Examples:
  bolt-web-cli patch game --set-rpath '$ORIGIN/lib' --replace-needed libSDL2.so libSDL2-2.0.so.0 -o game.moved
  echo '[{"op": "return", "function": "is_expired", "value": "0x0"},
         {"op": "log-calls", "function": "fopen", "arguments": ["string", "string"], "returns": "hex"}]' > edits.json
  bolt-web-cli patch game edits.json -o game.patched"#)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// A JSON list of edits, as the page exports it
    #[arg(value_name = "EDITS.json")]
    edits: Option<PathBuf>,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    debug: DebugOptions,
    #[command(flatten)]
    loader: LoaderOptions,
}

/// The list at `path`, with the objects that it names.
fn read_list(path: &Path, output: &Path) -> Result<EditList> {
    files::refuse_to_overwrite(output, [path])?;
    let edits = Input::open(path)?;
    let mut list = EditList::parse(&edits).with_context(|| edits.name())?;
    list.load_objects(|path| {
        // A list from a pipe is in no folder.
        let path = edits.path().parent().filter(|_| edits.is_file()).unwrap_or(Path::new("")).join(path);
        files::refuse_to_overwrite(output, [&path]).and_then(|()| Input::open(&path)).map_err(|it| format!("{it:#}"))
    })
    .with_context(|| edits.name())?;
    Ok(list)
}

pub fn run(Arguments { subject, edits, output, debug, loader }: Arguments) -> Result<ExitCode> {
    files::refuse_to_overwrite(&output, debug.paths().iter().chain([&subject.file]))?;
    let (input, options) = (Input::open(&subject.file)?, loader.edits(&output)?);
    let mut list = match edits {
        Some(path) => read_list(&path, &output)?,
        None if options.is_empty() => bail!("give a list of edits, or an option such as --set-rpath"),
        None => EditList::new(None, Vec::new()),
    };
    list.edits.extend(options);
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
    bench.set_debug_file(debug.names_of(&input)?);
    if list.edits.iter().any(|edit| matches!(edit, Edit::AddImport { .. } | Edit::AddObject { .. })) {
        libraries::supply(&mut bench, &subject.file, &list.edits).with_context(|| member.title.clone())?;
    }
    let outcome = bench.set_edit_list(list).with_context(|| member.title.clone())?;
    input.write_copy(&output, &bench.patched().with_context(|| member.title.clone())?)?;
    outcome.notes.iter().for_each(|note| terminal::note(format_args!("note: {note}")));
    Ok(ExitCode::SUCCESS)
}
