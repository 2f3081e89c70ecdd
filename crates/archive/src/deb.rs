//! A Debian package is an `ar` archive of `debian-binary`, `control.tar` and `data.tar`, the last two compressed. The
//! files are in `data.tar`, and their checksums in the `md5sums` of `control.tar`. debsigs and dpkg-sig add members
//! whose names start with `_gpg`.

use object::read::archive::ArchiveFile;

use crate::tar::Tar;
use crate::{Contents, Error, Limit, Replacements, Result, Warning};

const HEADER_SIZE: usize = 60;
/// The size's place in a header, in decimal.
const SIZE: std::ops::Range<usize> = 48..58;

struct Part<'a> {
    name: &'a [u8],
    header: &'a [u8],
    data: &'a [u8],
}

fn parts(package: &[u8]) -> Result<Vec<Part<'_>>> {
    let members = ArchiveFile::parse(package).map_err(Error::damaged)?.members();
    let parts = members.map(|member| {
        let member = member?;
        let (data, start) = (member.data(package)?, member.file_range().0 as usize);
        Ok(Part { name: member.name(), header: &package[start - HEADER_SIZE..start], data })
    });
    parts.collect::<object::Result<_>>().map_err(Error::damaged)
}

fn open<'a>(parts: &[Part<'a>], stem: &str, limit: Limit) -> Result<(usize, Tar<'a>)> {
    let index = parts.iter().position(|part| part.name.starts_with(stem.as_bytes()));
    let index = index.ok_or_else(|| Error::damaged(format_args!("it has no {stem}")))?;
    if parts[index].name.ends_with(b".lzma") {
        return Err(Error::Unsupported("lzma"));
    }
    Ok((index, Tar::open(parts[index].data, limit)?))
}

pub fn read(package: &[u8], limit: Limit) -> Result<Contents> {
    Ok(open(&parts(package)?, "data.tar", limit)?.1.contents())
}

pub fn replace(
    package: &[u8],
    limit: Limit,
    replacements: &Replacements<'_>,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<u8>> {
    let parts = parts(package)?;
    let (control_index, control) = open(&parts, "control.tar", limit)?;
    let (data_index, data) = open(&parts, "data.tar", limit)?;
    let mut new_parts = vec![None; parts.len()];
    new_parts[data_index] = Some(data.replace(replacements, warnings)?);
    if let Some((id, list)) = control.find("md5sums")
        && let Some(list) = data.changes(replacements)?.update("DEBIAN/md5sums", list)
    {
        new_parts[control_index] = Some(control.replace(&[(id, &list[..])].into(), warnings)?);
    }
    let mut out = object::archive::MAGIC.to_vec();
    for (part, new) in parts.iter().zip(&new_parts) {
        if part.name.starts_with(b"_gpg") {
            warnings.push(Warning::DroppedSignature(String::from_utf8_lossy(part.name).into_owned()));
            continue;
        }
        let data = new.as_deref().unwrap_or(part.data);
        let size = format!("{:<10}", data.len());
        for piece in [&part.header[..SIZE.start], size.as_bytes(), &part.header[SIZE.end..], data] {
            out.extend_from_slice(piece);
        }
        out.resize(out.len().next_multiple_of(2), b'\n');
    }
    Ok(out)
}
