//! Works out a relocation's formula, as far as the file alone allows.
//!
//! In an object file no section has an address yet, so a value is a number plus, perhaps, the unknown address of one
//! section. That still gives a plain number for a PC-relative reference within a section. In a linked file the load
//! base counts as zero.

use std::iter::Peekable;

use bolt_web_elf::{Elf, Place, Relocation, RelocationMap, abi};
use serde::Serialize;

use super::names::{canonical, symbol_place};
use super::text;
use crate::SignedHex;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct FormulaTerm {
    pub name: &'static str,
    pub meaning: &'static str,
    /// Absent when only the linker or the loader knows it.
    pub value: Option<String>,
}

const MEANINGS: [(&str, &str); 18] = [
    ("B", "the load base, taken as 0"),
    ("S", "the symbol's address"),
    ("L", "the symbol's PLT entry, or the symbol if it needs none"),
    ("G", "the offset of the symbol's slot in the GOT"),
    ("GOT", "the global offset table"),
    ("Z", "the symbol's size"),
    ("A", "the addend"),
    ("P", "the place that is changed"),
    ("V", "what the place held before"),
    ("call", "what the resolver at this address returns"),
    ("copy", "these bytes of the library's variable"),
    ("slot", "the address of the GOT slot that holds this"),
    ("value_at", "the value of the relocation at this label"),
    ("module", "the number of the module that defines this thread-local variable"),
    ("dtprel", "the variable's offset in its module's thread-local block"),
    ("tprel", "the variable's offset from the thread pointer"),
    ("tlsgd", "the variable's module number and offset"),
    ("tlsdesc", "a function that finds the variable, with its argument"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Value {
    /// The section whose address is yet to be added.
    pub section: Option<u32>,
    pub number: i64,
}

impl Value {
    fn plain(number: i64) -> Self {
        Self { section: None, number }
    }

    fn of(place: Place) -> Self {
        Self { section: place.section, number: place.offset.cast_signed() }
    }
}

pub(super) struct Formula<'a> {
    pub elf: &'a Elf<'a>,
    pub map: &'a RelocationMap,
    pub entry: &'a Relocation,
}

impl Formula<'_> {
    pub fn result(&self) -> Option<Value> {
        self.sum(&mut self.tokens().filter(|&token| token != " ").peekable())
    }

    /// The formula with each known term replaced by its value.
    pub fn filled_in(&self) -> String {
        let show = |token: &str| match self.term(token).map(|value| (value, self.show(value))) {
            Some((value, shown)) if value.number < 0 || value.section.is_some() => format!("({shown})"),
            Some((_, shown)) => shown,
            None => token.to_owned(),
        };
        self.tokens().map(show).collect()
    }

    pub fn terms(&self) -> Vec<FormulaTerm> {
        let used = self.tokens().filter_map(|token| MEANINGS.iter().find(|(name, _)| *name == token));
        used.map(|&(name, meaning)| FormulaTerm { name, meaning, value: self.term(name).map(|value| self.show(value)) })
            .collect()
    }

    pub fn show(&self, value: Value) -> String {
        match value.section.and_then(|index| self.elf.section(index)) {
            Some(section) => {
                format!("{}{}{}", text(section.name), if value.number < 0 { "" } else { "+" }, SignedHex(value.number))
            }
            None => SignedHex(value.number).to_string(),
        }
    }

    /// Words, and every other character by itself.
    fn tokens(&self) -> impl Iterator<Item = &'static str> {
        let mut rest = self.map.types.describe(self.entry.kind).formula;
        std::iter::from_fn(move || {
            let word = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
            let token;
            (token, rest) = rest.split_at_checked(word.max(1))?;
            Some(token)
        })
    }

    fn sum(&self, tokens: &mut Peekable<impl Iterator<Item = &'static str>>) -> Option<Value> {
        let mut total = self.operand(tokens)?;
        while let Some(operator) = tokens.next_if(|&token| token != ")") {
            let next = self.operand(tokens)?;
            total = match (operator, total.section, next.section) {
                ("+", section, None) | ("+", None, section) => {
                    Value { section, number: total.number.wrapping_add(next.number) }
                }
                ("-", section, None) => Value { section, number: total.number.wrapping_sub(next.number) },
                ("-", one, other) if one == other => Value::plain(total.number.wrapping_sub(next.number)),
                _ => return None,
            };
        }
        Some(total)
    }

    fn operand(&self, tokens: &mut Peekable<impl Iterator<Item = &'static str>>) -> Option<Value> {
        let name = tokens.next()?;
        if tokens.next_if_eq(&"(").is_none() {
            return self.term(name);
        }
        let argument = self.sum(tokens).filter(|argument| argument.section.is_none())?;
        tokens.next_if_eq(&")")?;
        match name {
            "page" => Some(Value::plain(argument.number & !0xfff)),
            "low12" => Some(Value::plain(argument.number & 0xfff)),
            _ => None,
        }
    }

    fn term(&self, name: &str) -> Option<Value> {
        let Self { elf, map, entry } = *self;
        let symbol = map.symbol(elf, entry).filter(|symbol| symbol.is_defined());
        match name {
            "A" => entry.has_addend.then_some(Value::plain(entry.addend)),
            "B" => Some(Value::plain(0)),
            "P" => Some(Value::of(canonical(elf, map.place(entry)))),
            "S" if entry.symbol == 0 => Some(Value::plain(0)),
            "S" => symbol.filter(|symbol| symbol.kind != abi::STT_GNU_IFUNC).and_then(|symbol| {
                let absolute =
                    (symbol.raw_section == abi::SHN_ABS.0).then_some(Value::plain(symbol.value.cast_signed()));
                symbol_place(elf, &symbol).map(|place| Value::of(Place { offset: symbol.value, ..place })).or(absolute)
            }),
            // Only a symbol that another module could override needs a PLT entry.
            "L" => symbol
                .filter(|symbol| symbol.is_local() || !elf.is_object() && elf.kind() != bolt_web_elf::FileKind::Library)
                .and(self.term("S")),
            "Z" => symbol.map(|symbol| Value::plain(symbol.size.cast_signed())),
            _ => None,
        }
    }
}
