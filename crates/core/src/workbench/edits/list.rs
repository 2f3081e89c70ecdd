//! The edit list: JSON that the page exports and the CLI replays.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Hex, Result, SignedHex};

pub(super) const VERSION: u32 = 1;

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
    /// Declares a symbol of another module, which later edits can then name.
    AddImport {
        symbol: String,
        #[serde(default)]
        weak: bool,
    },
    UpgradeCallGraph,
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

impl EditList {
    /// Takes the versioned object, or a bare array of edits.
    pub fn parse(json: &[u8]) -> Result<Self> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let value: Value = serde_json::from_slice(json)
            .map_err(|error| Error::new(format!("the edit list is not UTF-8 JSON: {error}")))?;
        let entries = match (&value, value["version"].as_u64(), &value["edits"]) {
            (_, Some(version), _) if version > u64::from(VERSION) => {
                return Err(Error::new(format!(
                    "the edit list has version {version}, and this release reads up to {VERSION}"
                )));
            }
            (Value::Array(entries), ..) | (_, Some(1..), Value::Array(entries)) => entries,
            _ => return Err(Error::new(r#"an edit list is an array of edits, or {"version": 1, "edits": [...]}"#)),
        };
        let parse = |(position, entry): (usize, &Value)| {
            Edit::deserialize(entry).map_err(|error| Error::new(format!("edit {}: {error}", position + 1)))
        };
        let edits = entries.iter().enumerate().map(parse).collect::<Result<_>>()?;
        Ok(Self { version: VERSION, file: value["file"].as_str().map(str::to_owned), edits })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("an edit list has only strings for keys") + "\n"
    }
}

impl Edit {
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
        };
        Error::new(format!("edit {} ({what}): {error}", position + 1))
    }
}
