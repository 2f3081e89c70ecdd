//! Numbers that travel as hex strings, since a JavaScript number cannot hold every address.

use std::fmt;
use std::str::FromStr;

use bolt_web_elf::{Address, Offset};
use derive_more::{Display, From};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An address or offset: `"0x1139"`.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord, Hash, From)]
#[display("{_0:#x}")]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Hex(#[cfg_attr(feature = "typescript", tsify(type = "string"))] pub u64);

/// An addend or a distance: `"-0x4"`.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[display("{}{:#x}", if *_0 < 0 { "-" } else { "" }, _0.unsigned_abs())]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SignedHex(#[cfg_attr(feature = "typescript", tsify(type = "string"))] pub i64);

/// Bytes in their order: `"6f6b"`. Spaces between them are allowed.
#[derive(Clone, Debug, Default, Display, PartialEq, Eq)]
#[display("{}", hex_digits(_0))]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct HexBytes(#[cfg_attr(feature = "typescript", tsify(type = "string"))] pub Vec<u8>);

impl From<Address> for Hex {
    fn from(address: Address) -> Self {
        Hex(address.0)
    }
}

impl From<Offset> for Hex {
    fn from(offset: Offset) -> Self {
        Hex(offset.0)
    }
}

impl Hex {
    /// A number as people paste it from other tools, where it can only be hex: `24008`, `000000024008` or `0x24008`.
    pub fn typed(text: &str) -> Option<Self> {
        let text = text.trim().trim_end_matches(':');
        text.parse().or_else(|_| format!("0x{text}").parse()).ok()
    }

    /// As [`Self::typed`], in a search for names, where `add` and `face` are words.
    pub(crate) fn searched(text: &str) -> Option<Self> {
        Self::typed(text).filter(|_| text.contains(|character: char| character.is_ascii_digit()))
    }
}

/// The prefix is required: without it, "16" could mean either of two numbers.
impl FromStr for Hex {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).or((text == "0").then_some(text));
        let value =
            digits.filter(|digits| !digits.starts_with('+')).and_then(|digits| u64::from_str_radix(digits, 16).ok());
        value.map(Hex).ok_or_else(|| format!("{text:?} is not a 64-bit hex number such as \"0x1139\""))
    }
}

/// A number with its top bit set is taken as two's complement, which is how readelf prints some.
impl FromStr for SignedHex {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let value = match text.strip_prefix('-') {
            Some(magnitude) => 0i64.checked_sub_unsigned(magnitude.parse::<Hex>()?.0),
            None => Some(text.parse::<Hex>()?.0.cast_signed()),
        };
        value.map(SignedHex).ok_or_else(|| format!("{text} does not fit in 64 bits"))
    }
}

impl FromStr for HexBytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digit = |byte: u8| char::from(byte).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(pair[0])? << 4 | digit(*pair.get(1)?)?) as u8);
        let bytes: Option<Vec<u8>> =
            text.split_whitespace().flat_map(|word| word.as_bytes().chunks(2)).map(byte).collect();
        let bytes = bytes.filter(|bytes| !bytes.is_empty());
        bytes.map(HexBytes).ok_or_else(|| "bytes are pairs of hex digits, with no 0x, such as \"6f6b\"".into())
    }
}

/// Takes a string, and shows this example to whoever wrote a number or a list instead.
struct Text(&'static str);

impl de::Visitor<'_> for Text {
    type Value = String;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a string in hex, such as {:?}", self.0)
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.into())
    }
}

macro_rules! as_strings {
    ($($type:ty: $example:literal),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_string(Text($example))?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}

as_strings!(Hex: "0x1139", SignedHex: "0x1", HexBytes: "6f6b");

/// Two digits a byte, as build ids are written.
pub fn hex_digits(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
