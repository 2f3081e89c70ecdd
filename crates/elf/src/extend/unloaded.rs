//! New contents for sections that lie outside every segment.

use object::elf as abi;

use super::sections::OutputSection;
use crate::{Format, Section};

/// Each section's new contents, or `None` to keep the old.
#[derive(Default)]
pub struct Unloaded(Vec<(&'static str, Option<Vec<u8>>)>);

impl Unloaded {
    /// Adds or replaces a section. It is compressed if the old one was.
    pub fn set(&mut self, name: &'static str, contents: Vec<u8>) {
        self.0.retain(|(other, _)| *other != name);
        self.0.push((name, Some(contents)));
    }

    /// Spares a section that [`super::Extension::mark_rewritten`] would drop.
    pub fn keep(&mut self, name: &'static str) {
        self.0.retain(|(other, _)| *other != name);
        self.0.push((name, None));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has(&self, section: &Section<'_>) -> bool {
        self.0.iter().any(|(name, _)| is_called(section, name))
    }

    /// Moves the new contents into `list`. The names stay, so [`Self::has`] answers as before.
    pub(super) fn store(&mut self, list: &mut Vec<OutputSection<'_>>, format: Format) {
        for (name, contents) in &mut self.0 {
            let Some(contents) = contents.take() else { continue };
            let old = list.iter().position(|old| old.chunks.is_some() && is_called(&old.header, name));
            let position = old.unwrap_or_else(|| {
                list.push(OutputSection::unloaded(name, abi::SHT_PROGBITS, 1));
                list.len() - 1
            });
            replace(&mut list[position], name, contents, format);
        }
    }
}

fn replace(section: &mut OutputSection<'_>, name: &str, contents: Vec<u8>, format: Format) {
    // Tools would not see the new contents of a section that had none.
    if matches!(section.header.kind, abi::SHT_NULL | abi::SHT_NOBITS) {
        section.header.kind = abi::SHT_PROGBITS;
    }
    if !section.header.has_flag(abi::SHF_COMPRESSED) && !section.header.name.starts_with(b".zdebug") {
        return section.set_contents(contents.into());
    }
    let mut header = Vec::new();
    format.writer(&mut header).u32(abi::ELFCOMPRESS_ZLIB.0);
    header.resize(format.word_size(), 0);
    format.writer(&mut header).word(contents.len() as u64).word(1);
    section.set_contents(header.into());
    section.append(miniz_oxide::deflate::compress_to_vec_zlib(&contents, 1));
    section.header.flags.0 |= abi::SHF_COMPRESSED.0;
    section.header.align = format.word_size() as u64;
    section.new_name = Some(name.into());
}

/// Whether a section has this name, or the one that GNU's old compression makes of it.
fn is_called(section: &Section<'_>, name: &str) -> bool {
    let unpacked = section.name.strip_prefix(b".zdebug");
    section.name == name.as_bytes()
        || unpacked.is_some_and(|rest| name.as_bytes().strip_prefix(b".debug") == Some(rest))
}
