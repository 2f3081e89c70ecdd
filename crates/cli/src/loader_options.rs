//! patchelf's options, each of which stands for an edit.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bolt_web_core::workbench::Edit;
use clap::Args;

use crate::files::{self, Input};

#[derive(Args)]
#[command(next_help_heading = "patchelf's options, where @FILE stands for that file's text")]
pub struct LoaderOptions {
    /// Change the dynamic loader that starts the program
    #[arg(long, alias = "interpreter", value_name = "PATH", overrides_with = "set_interpreter")]
    set_interpreter: Option<String>,
    /// Change the name by which programs that link to this library will ask for it
    #[arg(long, value_name = "NAME", overrides_with = "set_soname")]
    set_soname: Option<String>,
    /// Replace the run path: the folders, joined by colons, in which libraries are looked for
    #[arg(long, value_name = "PATH", overrides_with = "set_rpath")]
    set_rpath: Option<String>,
    /// Add folders to the end of the run path
    #[arg(long, value_name = "PATH")]
    add_rpath: Vec<String>,
    /// Remove the run path
    #[arg(long, overrides_with = "remove_rpath")]
    remove_rpath: bool,
    /// Store the run path as DT_RPATH, which also serves the libraries' own libraries
    #[arg(long, overrides_with = "force_rpath")]
    force_rpath: bool,
    /// Load a library before those that the file needs already
    #[arg(long, value_name = "LIBRARY")]
    add_needed: Vec<String>,
    /// Stop loading a library
    #[arg(long, value_name = "LIBRARY")]
    remove_needed: Vec<String>,
    /// Load one library in place of another
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"])]
    replace_needed: Vec<String>,
    /// Stop asking for a version of a symbol
    #[arg(long, value_name = "SYMBOL")]
    clear_symbol_version: Vec<String>,
    /// Do not look for libraries in the system's folders
    #[arg(long, overrides_with = "no_default_lib")]
    no_default_lib: bool,
    /// Ask for an executable stack
    #[arg(long, conflicts_with = "clear_execstack")]
    set_execstack: bool,
    /// Ask for a stack that is not executable
    #[arg(long)]
    clear_execstack: bool,
    /// Rename imports and exports by a file with an old and a new name on each line
    #[arg(long, value_name = "MAP")]
    rename_dynamic_symbols: Vec<PathBuf>,
}

impl LoaderOptions {
    /// In the order in which patchelf makes them, whatever the order of the options.
    pub fn edits(self, output: &Path) -> Result<Vec<Edit>> {
        let read = |path: &Path| -> Result<String> {
            files::refuse_to_overwrite(output, [path])?;
            let input = Input::open(path)?;
            Ok(str::from_utf8(&input).with_context(|| format!("{}: this is not UTF-8 text", input.name()))?.into())
        };
        let each = |values: &[String], edit: fn(String) -> Edit| -> Result<Vec<Edit>> {
            let text = |value: &String| match value.strip_prefix('@') {
                Some(path) => {
                    Ok(read(path.as_ref())?.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
                }
                None => Ok(value.clone()),
            };
            values.iter().map(|value| text(value).map(edit)).collect()
        };
        let flag = |is_given: bool, edit: Edit| Vec::from_iter(is_given.then_some(edit));
        let replace = |pair: &[String]| Edit::ReplaceNeeded { from: pair[0].clone(), to: pair[1].clone() };
        let rename = |path: &PathBuf| Edit::renaming(&read(path)?).with_context(|| path.display().to_string());
        let edits = [
            each(self.set_soname.as_slice(), |name| Edit::SetSoname { name })?,
            each(self.set_interpreter.as_slice(), |path| Edit::SetInterpreter { path })?,
            flag(self.set_execstack, Edit::SetExecstack {}),
            flag(self.clear_execstack, Edit::ClearExecstack {}),
            flag(self.remove_rpath, Edit::RemoveRpath {}),
            each(self.set_rpath.as_slice(), |path| Edit::SetRpath { path })?,
            each(&self.add_rpath, |path| Edit::AddRpath { path })?,
            flag(self.force_rpath, Edit::ForceRpath {}),
            each(&self.remove_needed, |library| Edit::RemoveNeeded { library })?,
            self.replace_needed.chunks(2).map(replace).collect(),
            each(&self.add_needed, |library| Edit::AddNeeded { library })?,
            each(&self.clear_symbol_version, |symbol| Edit::ClearSymbolVersion { symbol })?,
            flag(self.no_default_lib, Edit::NoDefaultLib {}),
            self.rename_dynamic_symbols.iter().map(rename).collect::<Result<_>>()?,
        ];
        Ok(edits.concat())
    }
}
