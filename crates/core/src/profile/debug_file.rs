//! Separate debug files: what a program says about its own, and whether a file is that one.

use bolt_web_elf::Elf;

use crate::{Error, Result, hex_digits};

#[derive(Clone, Copy, Default)]
pub struct DebugFiles<'a> {
    /// From `objcopy --only-keep-debug`, or the unstripped program.
    pub main: Option<&'a [u8]>,
    /// What `dwz` moved out of several debug files.
    pub supplement: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DebugRole {
    Main,
    Supplement,
}

/// What a file records of the files that complete it.
pub struct DebugLinks<'a> {
    elf: Elf<'a>,
    pub has_dwarf: bool,
    pub build_id: Option<String>,
    /// From `.gnu_debuglink`.
    pub debug_name: Option<&'a [u8]>,
    debug_crc: Option<u32>,
    /// From `.gnu_debugaltlink`.
    pub supplement_path: Option<&'a [u8]>,
    pub supplement_id: Option<String>,
}

impl<'a> DebugLinks<'a> {
    pub fn of(file: &'a [u8]) -> Result<Self> {
        let elf = Elf::parse(file)?;
        let link = |name: &str| {
            let bytes = elf.section_bytes(elf.section_named(name)?);
            let end = bytes.iter().position(|&byte| byte == 0)?;
            Some((&bytes[..end], &bytes[end + 1..]))
        };
        let (debug, supplement) = (link(".gnu_debuglink"), link(".gnu_debugaltlink"));
        Ok(Self {
            has_dwarf: elf.has_dwarf(),
            build_id: elf.build_id().filter(|id| !id.is_empty()).map(hex_digits),
            debug_name: debug.map(|(name, _)| name),
            debug_crc: debug.and_then(|(_, rest)| elf.format.reader(rest.last_chunk::<4>()?).u32()),
            supplement_path: supplement.map(|(path, _)| path),
            supplement_id: supplement.map(|(_, id)| hex_digits(id)),
            elf,
        })
    }

    /// What `candidate` is to this file. One of another build would give wrong names and lines, and is refused.
    pub fn role_of(&self, candidate: &[u8]) -> Result<DebugRole> {
        let other = Elf::parse(candidate)?;
        let id = other.build_id().map(hex_digits);
        if id.is_some() && id == self.supplement_id {
            return Ok(DebugRole::Supplement);
        }
        if !other.has_dwarf() && other.symbols.len() <= 1 {
            return Err(Error::new("this is no debug file: it has neither symbols nor DWARF"));
        }
        match &self.build_id {
            Some(own) if id.as_ref() == Some(own) => Ok(DebugRole::Main),
            Some(own) => Err(Error::new(format!("this is not the program's debug file: its build id is not {own}"))),
            None if self.debug_crc == Some(crc32fast::hash(candidate)) => Ok(DebugRole::Main),
            None if other.identity() == self.elf.identity() => Ok(DebugRole::Main),
            None => Err(Error::new(
                "nothing shows that this is the program's debug file: no build id or debug link names it",
            )),
        }
    }
}
