//! Writes the output into a buffer that is allocated once.

use std::borrow::Cow;

use bolt_web_parallel::*;

use super::layout::Layout;
use super::sections::Sections;
use super::{Extension, Written, marker};
use crate::{Error, Format, Header, Offset, Section};

impl Extension<'_> {
    pub(super) fn write_in_place(mut self) -> Result<Vec<u8>, Error> {
        self.store_tags(None)?;
        let mut file = self.elf.data.to_vec();
        self.apply_patches(Offset(0), &mut file);
        self.put_header(&mut file, 0, Header { entry: self.entry, ..self.elf.header });
        for &(index, size) in &self.shrunk_sections {
            let Some(&old) = self.elf.section(index) else { continue };
            let mut bytes = Vec::new();
            Section { size, ..old }.write(&mut self.elf.format.writer(&mut bytes));
            let offset = self.elf.header.sections_offset.0 as usize + index as usize * bytes.len();
            file[offset..offset + bytes.len()].copy_from_slice(&bytes);
        }
        Ok(file)
    }

    pub(super) fn write(mut self, layout: &Layout) -> Result<Written, Error> {
        let elf = self.elf;
        let mut sections = self.sections(layout)?;
        let debug_sections = self.debug_sections(&sections)?;
        sections.store_names()?;
        let (segments_offset, segment_count) = (layout.headers_offset, layout.headers.len() as u16);
        let mut header = Header { entry: self.entry, segments_offset, segment_count, ..elf.header };
        let place_table = |free, size| elf.place_last_table(free, size);
        let image_end = sections.place(&mut header, layout.loaded_end.0, place_table, elf.format);
        let mut file = self.allocate(image_end + elf.payload().len() as u64)?;

        let head = Cow::Borrowed(crate::format::clamped(elf.data, 0, layout.copied_size.max(self.kept_size())));
        let head_end = layout.shift as usize + head.len();
        put_pieces(&mut file, vec![(layout.shift as usize, head)])?;
        self.apply_patches(Offset(0), &mut file[layout.shift as usize..head_end]);
        self.put_headers(&mut file, header, layout, &sections);

        let mut pieces: Vec<Piece<'_>> = Vec::new();
        self.segments.sort_by_key(|segment| segment.header.offset);
        for mut segment in std::mem::take(&mut self.segments).into_iter().filter(|segment| segment.header.offset.0 > 0)
        {
            for part in std::mem::take(&mut segment.parts) {
                add_chunks(&mut pieces, segment.offset_of(part.address), part.chunks);
            }
        }
        add_sections(&mut pieces, sections, header.sections_offset, elf.format);
        add_chunks(&mut pieces, Offset(image_end), [elf.payload()]);
        put_pieces(&mut file, pieces)?;
        if self.is_rewritten {
            marker::renew_build_id(&mut file)?;
        }
        let debug_file = debug_sections.map(|sections| self.write_debug_file(sections, &mut file)).transpose()?;
        Ok(Written { file, debug_file })
    }

    pub(super) fn allocate(&self, size: u64) -> Result<Vec<u8>, Error> {
        let wanted = usize::try_from(size).ok().filter(|_| self.elf.format.wrap(size) == size);
        match wanted.filter(|&size| Vec::<u8>::new().try_reserve_exact(size).is_ok()) {
            Some(size) => Ok(vec![0; size]),
            _ => Err(Error::Refused(format!("there is not enough memory for an output of {} MB", size >> 20))),
        }
    }

    /// Stores the file header in `file`, and the program headers there or in the new segment that is to hold them.
    fn put_headers(&mut self, file: &mut [u8], header: Header, layout: &Layout, sections: &Sections<'_>) {
        let elf = self.elf;
        self.put_header(file, 0, header);
        // Code finds the first header that the file ever had as `__ehdr_start`, and adds its `e_phoff`.
        let pushed_along = elf.address_of(Offset(0)).filter(|_| layout.shift > 0).map(|old| (old, Offset(0)));
        for (old, offset) in elf.displaced_headers().chain(pushed_along) {
            let segments_offset = Offset(layout.headers_address().unwrap_or_default().0.wrapping_sub(old.0));
            self.put_header(file, (layout.shift + offset.0) as usize, Header { segments_offset, ..header });
        }
        let mut table = Vec::new();
        for mut segment in layout.headers.iter().copied() {
            // RISC-V's attributes have a program header, although they are not loaded.
            let holds = |old: &&Section<'_>| {
                !old.is_allocated() && old.size > 0 && old.offset.0.wrapping_add(layout.shift) == segment.offset.0
            };
            let is_unloaded = segment.address.0 == 0 && segment.kind != object::elf::PT_LOAD;
            let section = elf.sections.iter().find(holds).and_then(|old| sections.number_of(old.index));
            if let Some(number) = section.filter(|_| is_unloaded) {
                segment.offset = sections.list[number as usize].header.offset;
            }
            segment.write(&mut elf.format.writer(&mut table));
        }
        let mut parts = self.segments.iter_mut().flat_map(|segment| &mut segment.parts);
        match parts.find(|part| layout.offset_of(part.address) == layout.headers_offset && !part.chunks.is_empty()) {
            Some(part) => part.chunks = vec![table],
            None => file[layout.headers_offset.0 as usize..][..table.len()].copy_from_slice(&table),
        }
    }

    fn put_header(&self, file: &mut [u8], offset: usize, header: Header) {
        let mut bytes = Vec::new();
        header.write(&mut self.elf.format.writer(&mut bytes));
        file[offset..offset + bytes.len()].copy_from_slice(&bytes);
    }
}

/// Some bytes, and where in the file they go.
type Piece<'a> = (usize, Cow<'a, [u8]>);

/// Adds the contents of the sections that no segment holds, and the section headers at `table`.
pub(super) fn add_sections<'a>(pieces: &mut Vec<Piece<'a>>, sections: Sections<'a>, table: Offset, format: Format) {
    let mut headers = Vec::new();
    for section in sections.list {
        section.header.write(&mut format.writer(&mut headers));
        add_chunks(pieces, section.header.offset, section.chunks.unwrap_or_default());
    }
    add_chunks(pieces, table, [headers]);
}

fn add_chunks<'a>(
    pieces: &mut Vec<Piece<'a>>,
    offset: Offset,
    chunks: impl IntoIterator<Item = impl Into<Cow<'a, [u8]>>>,
) {
    let mut end = offset.0 as usize;
    for chunk in chunks.into_iter().map(Into::into) {
        let size = chunk.len();
        pieces.push((end, chunk));
        end += size;
    }
}

/// Copies pieces that are in order, and frees each at once. Touching new memory is most of the work, so all threads do.
pub(super) fn put_pieces(mut file: &mut [u8], pieces: Vec<Piece<'_>>) -> Result<(), Error> {
    const SHARE: usize = 1 << 20;
    let jobs = pieces.into_iter().rev().filter(|(_, bytes)| !bytes.is_empty()).map(|(offset, bytes)| {
        let (before, place) = std::mem::take(&mut file).split_at_mut_checked(offset)?;
        file = before;
        Some((place.get_mut(..bytes.len())?, bytes))
    });
    let jobs: Option<Vec<_>> = jobs.collect();
    let jobs = jobs.ok_or_else(|| Error::Refused("the file's sections would overlap in the output".into()))?;
    jobs.into_par_iter().for_each(|(place, bytes)| {
        let shares = place.par_chunks_mut(SHARE).zip(bytes.par_chunks(SHARE));
        shares.for_each(|(to, from)| to.copy_from_slice(from));
    });
    Ok(())
}
