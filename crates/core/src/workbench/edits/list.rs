//! The edit list: JSON that the page exports and the CLI replays.

use bolt_web_elf::{Foreign, Mismatch};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Error, Hex, HexBytes, Result, SignedHex};

/// Version 1 has only the edits of relocations.
const VERSION: u32 = 2;
const SHAPE: &str =
    r#"an edit list is an array of edits, or {"version": 2, "edits": [...]}, with a whole number as its version"#;
const LARGEST_LIST: usize = 32 << 20;
const LARGEST_EDIT: usize = 1 << 20;

/// Names an existing entry. Spread it into an [`Edit`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Selector {
    pub offset: Hex,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
}

/// `offset` is as `relocs` prints it. `section` is needed only for a linker's entry, and then only if the offset is
/// ambiguous; `index` chooses among entries at one place, from 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(tag = "op", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Edit {
    SetAddend {
        offset: Hex,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        section: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        index: Option<usize>,
        addend: SignedHex,
    },
    SetSymbol {
        offset: Hex,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        section: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        index: Option<usize>,
        symbol: String,
    },
    /// Drops the symbol and the addend if the new type has no use for them.
    SetType {
        offset: Hex,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        section: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        index: Option<usize>,
        #[serde(rename = "type")]
        kind: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        symbol: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        addend: Option<SignedHex>,
    },
    Add {
        offset: Hex,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        section: Option<String>,
        #[serde(rename = "type")]
        kind: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        symbol: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        addend: Option<SignedHex>,
    },
    Remove {
        offset: Hex,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        section: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        index: Option<usize>,
    },
    /// Makes a pointer-sized slot point at a function or variable, whether or not the slot has an entry.
    PointAt {
        offset: Hex,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        section: Option<String>,
        symbol: String,
    },
    /// Makes every use of the import `from` go to `to`.
    RedirectImport {
        from: String,
        to: String,
    },
    /// Declares a symbol of another module, which later edits can then name. It may be `name@VERSION`.
    AddImport {
        symbol: String,
        #[serde(default)]
        weak: bool,
    },
    UpgradeCallGraph,
    /// Makes a function return at once. Here and below, `function` is a name or a hex address.
    Return {
        function: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        value: Option<SignedHex>,
    },
    SetBranch {
        address: Hex,
        taken: bool,
    },
    SetBytes {
        address: Hex,
        bytes: HexBytes,
    },
    /// Writes a line to stderr for each call of a function or an import.
    LogCalls {
        function: String,
        #[serde(default)]
        arguments: Vec<ValueType>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        returns: Option<ValueType>,
    },
    /// Links in an object file. `data` is that file in base64; [`EditList::load_objects`] fills it in from `path`.
    AddObject {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        path: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        data: Option<String>,
    },
    /// Sends every call of `function` to `with`. Added code can call the old function as `original`.
    ReplaceFunction {
        function: String,
        with: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        original: Option<String>,
        /// Needed only if the old function returns its first argument untouched.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        returns: Option<ValueType>,
    },
    /// Calls `call` with the registers, before the instruction at `address`.
    CallAt {
        address: Hex,
        call: String,
    },
    /// From here on, each is patchelf's option of that name.
    SetInterpreter {
        path: String,
    },
    SetSoname {
        name: String,
    },
    SetRpath {
        path: String,
    },
    AddRpath {
        path: String,
    },
    RemoveRpath {},
    ForceRpath {},
    AddNeeded {
        library: String,
    },
    RemoveNeeded {
        library: String,
    },
    ReplaceNeeded {
        from: String,
        to: String,
    },
    ClearSymbolVersion {
        symbol: String,
    },
    NoDefaultLib {},
    SetExecstack {},
    ClearExecstack {},
    /// Takes pairs of an old and a new name.
    RenameDynamicSymbols {
        names: Vec<(String, String)>,
    },
}

/// How an argument or a result is passed, and shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    Int,
    Long,
    Hex,
    String,
    Double,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct EditList {
    pub version: u32,
    /// The identity of the file that the list was made for. With it, another build is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub edits: Vec<Edit>,
}

/// A list whose edits are still text: parsed all at once, JSON can take eighty times its size.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope<'a> {
    version: u64,
    file: Option<String>,
    #[serde(borrow)]
    edits: Option<&'a RawValue>,
}

/// The one edit that may be large. Having only strings, it takes no more memory than its text.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HeldObject {
    op: String,
    path: Option<String>,
    data: String,
}

impl EditList {
    /// Has the lowest version that will do, so that older releases read what they can.
    pub fn new(file: Option<String>, edits: Vec<Edit>) -> Self {
        let is_newer = |edit: &Edit| edit.changes_code() || edit.for_loader().is_some();
        Self { version: if edits.iter().any(is_newer) { VERSION } else { 1 }, file, edits }
    }

    /// Takes the versioned object, or a bare array of edits.
    pub fn parse(json: &[u8]) -> Result<Self> {
        if json.len() > LARGEST_LIST {
            return Err(Error::new(format!("the edit list is past the limit of {} MB", LARGEST_LIST >> 20)));
        }
        let not_json = |error| match Foreign::of(json).filter(|kind| !kind.is_plain_text()) {
            Some(_) => Error::new(format!("this is {}", Mismatch::new(json, "an edit list"))),
            None => Error::new(format!("the edit list is not UTF-8 JSON: {error}")),
        };
        let text = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let whole: &RawValue = serde_json::from_slice(text).map_err(not_json)?;
        let Envelope { version, file, edits } = match whole.get().starts_with('[') {
            true => Envelope { version: 1, file: None, edits: Some(whole) },
            false => Envelope::deserialize(whole).unwrap_or_default(),
        };
        if version > u64::from(VERSION) {
            return Err(Error::new(format!(
                "the edit list has version {version}, and this release reads up to {VERSION}"
            )));
        }
        let entries = edits.filter(|_| version > 0).and_then(|edits| Vec::<&RawValue>::deserialize(edits).ok());
        let entries = entries.ok_or_else(|| Error::new(SHAPE))?;
        let parse = |(position, entry): (usize, &RawValue)| {
            Edit::parse(entry).map_err(|problem| Error::new(format!("edit {}: {problem}", position + 1)))
        };
        Ok(Self::new(file, entries.into_iter().enumerate().map(parse).collect::<Result<_>>()?))
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("an edit list has only strings for keys") + "\n"
    }
}

impl Edit {
    fn parse(json: &RawValue) -> Result<Self> {
        if json.get().len() > LARGEST_EDIT {
            return match HeldObject::deserialize(json) {
                Ok(HeldObject { op, path, data }) if op == "add-object" => {
                    Ok(Edit::AddObject { path, data: Some(data) })
                }
                _ => Err(Error::new(format!("it is past the limit of {} MB", LARGEST_EDIT >> 20))),
            };
        }
        // By way of a value, so that no message gives a line number that counts from this edit.
        Value::deserialize(json).and_then(Self::deserialize).map_err(Error::new)
    }

    /// Says which entry of a list went wrong.
    pub(super) fn blame(&self, position: usize, error: Error) -> Error {
        let what = match self {
            Edit::SetAddend { offset, .. } => format!("set-addend at {offset}"),
            Edit::SetSymbol { offset, .. } => format!("set-symbol at {offset}"),
            Edit::SetType { offset, .. } => format!("set-type at {offset}"),
            Edit::Add { offset, .. } => format!("add at {offset}"),
            Edit::Remove { offset, .. } => format!("remove at {offset}"),
            Edit::PointAt { offset, .. } => format!("point-at at {offset}"),
            Edit::RedirectImport { from, .. } => format!("redirect-import of {from}"),
            Edit::AddImport { symbol, .. } => format!("add-import of {symbol}"),
            Edit::UpgradeCallGraph => "upgrade-call-graph".into(),
            Edit::Return { function, .. } => format!("return of {function}"),
            Edit::SetBranch { address, .. } => format!("set-branch at {address}"),
            Edit::SetBytes { address, .. } => format!("set-bytes at {address}"),
            Edit::LogCalls { function, .. } => format!("log-calls of {function}"),
            Edit::AddObject { path: Some(path), .. } => format!("add-object of {path}"),
            Edit::AddObject { .. } => "add-object".into(),
            Edit::ReplaceFunction { function, .. } => format!("replace-function of {function}"),
            Edit::CallAt { address, .. } => format!("call-at at {address}"),
            Edit::SetInterpreter { .. } => "set-interpreter".into(),
            Edit::SetSoname { .. } => "set-soname".into(),
            Edit::SetRpath { .. } => "set-rpath".into(),
            Edit::AddRpath { .. } => "add-rpath".into(),
            Edit::RemoveRpath {} => "remove-rpath".into(),
            Edit::ForceRpath {} => "force-rpath".into(),
            Edit::AddNeeded { library } => format!("add-needed of {library}"),
            Edit::RemoveNeeded { library } => format!("remove-needed of {library}"),
            Edit::ReplaceNeeded { from, .. } => format!("replace-needed of {from}"),
            Edit::ClearSymbolVersion { symbol } => format!("clear-symbol-version of {symbol}"),
            Edit::NoDefaultLib {} => "no-default-lib".into(),
            Edit::SetExecstack {} => "set-execstack".into(),
            Edit::ClearExecstack {} => "clear-execstack".into(),
            Edit::RenameDynamicSymbols { .. } => "rename-dynamic-symbols".into(),
        };
        Error::new(format!("edit {} ({what}): {error}", position + 1))
    }
}
