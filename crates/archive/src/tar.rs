//! A tar is a row of entries, each a 512-byte header and its data, padded to 512 bytes. What a header cannot hold, such
//! as a long name or an extended attribute, goes in pseudo-entries before it. Nothing records an offset, so a file can
//! grow in place.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Cursor, Read};
use std::ops::Range;

use tar::{EntryType, Header};

use crate::compression::Compression;
use crate::{
    Changes, Contents, ELF_MAGIC, Error, Limit, Member, Replacements, Result, SIGNING_ATTRIBUTES, Warning, normalise,
};

const BLOCK: usize = 512;
/// Where a block that continues a sparse file's map says that another follows.
const SPARSE_MAP_CONTINUES: usize = 504;

pub struct Tar<'a> {
    compression: Option<Compression>,
    bytes: Cow<'a, [u8]>,
    files: BTreeMap<usize, File>,
    unread: Vec<Warning>,
}

struct File {
    path: String,
    hard_links: Vec<String>,
    /// Where its pseudo-entries start.
    start: usize,
    data: Range<usize>,
}

pub fn is_tar(bytes: &[u8]) -> bool {
    bytes.get(..BLOCK).is_some_and(|block| {
        let mut header = Header::from_byte_slice(block).clone();
        let stored = header.cksum().ok();
        header.set_cksum();
        stored == header.cksum().ok()
    })
}

impl<'a> Tar<'a> {
    pub fn open(archive: &'a [u8], limit: Limit) -> Result<Self> {
        let compression = Compression::of(archive).filter(|_| !is_tar(archive));
        let bytes = match compression {
            Some(compression) => expand(archive, compression, limit)?.into(),
            None => Cow::from(archive),
        };
        let (files, unread) = list(&bytes)?;
        Ok(Self { compression, bytes, files, unread })
    }

    pub fn contents(&self) -> Contents {
        let elf_files = self.files.iter().filter(|(_, file)| self.data(file).starts_with(ELF_MAGIC));
        let members = elf_files.map(|(&id, file)| Member {
            id,
            path: file.path.clone(),
            hard_links: file.hard_links.clone(),
            bytes: self.data(file).to_vec(),
        });
        Contents { members: members.collect(), warnings: self.unread.clone() }
    }

    pub fn find(&self, path: &str) -> Option<(usize, &[u8])> {
        self.files.iter().rfind(|(_, file)| file.path == path).map(|(&id, file)| (id, self.data(file)))
    }

    fn data(&self, file: &File) -> &[u8] {
        &self.bytes[file.data.clone()]
    }

    pub fn changes<'c>(&'c self, replacements: &Replacements<'c>) -> Result<Changes<'c>> {
        let mut changes = Changes::default();
        for (&id, bytes) in replacements {
            let file = self.files.get(&id).ok_or(Error::NoSuchMember(id))?;
            changes.add(file.hard_links.iter().chain([&file.path]).map(String::as_str), bytes);
        }
        Ok(changes)
    }

    pub fn replace(&self, replacements: &Replacements<'_>, warnings: &mut Vec<Warning>) -> Result<Vec<u8>> {
        let changes = self.changes(replacements)?;
        let (mut out, mut copied) = (Vec::new(), 0);
        for (id, file) in &self.files {
            let list = changes.update(&file.path, self.data(file));
            let Some(data) = replacements.get(id).copied().or(list.as_deref()) else { continue };
            let header = file.data.start - BLOCK;
            out.extend_from_slice(&self.bytes[copied..file.start]);
            for entry in tar::Archive::new(&self.bytes[file.start..header]).entries()?.raw(true) {
                let (mut entry, mut text) = (entry?, Vec::new());
                entry.read_to_end(&mut text)?;
                if entry.header().entry_type().is_pax_local_extensions() {
                    text = without_stale_records(&text, &file.path, warnings);
                }
                append(&mut out, entry.header(), &text);
            }
            append(&mut out, Header::from_byte_slice(&self.bytes[header..file.data.start]), data);
            copied = file.data.end.next_multiple_of(BLOCK).min(self.bytes.len());
        }
        out.extend_from_slice(&self.bytes[copied..]);
        match self.compression {
            Some(compression) => compression.compress(&out),
            None => Ok(out),
        }
    }
}

/// Reads the headers as they come, so that an entry which is too large is refused before any of it is expanded.
fn expand(archive: &[u8], compression: Compression, limit: Limit) -> Result<Vec<u8>> {
    let mut recorder = Recorder { source: compression.reader(archive, limit)?, seen: Vec::new(), limit };
    let mut first = Vec::new();
    recorder.by_ref().take(BLOCK as u64).read_to_end(&mut first)?;
    if !is_tar(&first) && first != [0; BLOCK] {
        return Err(Error::NoTar(compression.description()));
    }
    for entry in tar::Archive::new(first.chain(&mut recorder)).entries()? {
        let entry = entry?;
        if !entry.header().entry_type().is_gnu_sparse() {
            limit.check(entry.raw_file_position().saturating_add(entry.size()))?;
        }
    }
    io::copy(&mut recorder, &mut io::sink())?;
    Ok(recorder.seen)
}

struct Recorder<R> {
    source: R,
    seen: Vec<u8>,
    limit: Limit,
}

impl<R: Read> Read for Recorder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.limit.check((self.seen.len() + count) as u64).map_err(io::Error::other)?;
        self.seen.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}

/// The regular files, by their place among the entries.
fn list(bytes: &[u8]) -> Result<(BTreeMap<usize, File>, Vec<Warning>)> {
    let (mut files, mut unread) = (BTreeMap::<usize, File>::new(), Vec::new());
    let (mut by_path, mut start) = (HashMap::new(), 0);
    for (id, entry) in tar::Archive::new(Cursor::new(bytes)).entries_with_seek()?.enumerate() {
        let mut entry = entry?;
        let (path, kind) = (normalise(&entry.path_bytes()), entry.header().entry_type());
        let data = stored_range(bytes, &entry).ok_or_else(|| Error::damaged(format_args!("{path} is cut short")))?;
        let next = data.end.next_multiple_of(BLOCK);
        let is_file = kind.is_file() || kind.is_contiguous();
        let records = if is_file { entry.pax_extensions()? } else { None };
        let has_map = records.into_iter().flatten().flatten().any(|it| it.key_bytes().starts_with(b"GNU.sparse."));
        if kind.is_gnu_sparse() || has_map {
            unread.push(Warning::Unread { path, why: "stored as a sparse file" });
        } else if is_file {
            by_path.insert(path.clone(), id);
            files.insert(id, File { path, hard_links: Vec::new(), start, data });
        } else if kind.is_hard_link()
            && let Some(&target) = entry.link_name_bytes().and_then(|target| by_path.get(&normalise(&target)))
        {
            by_path.insert(path.clone(), target);
            files.entry(target).and_modify(|file| file.hard_links.push(path));
        }
        start = next;
    }
    Ok((files, unread))
}

fn stored_range(bytes: &[u8], entry: &tar::Entry<'_, impl Read>) -> Option<Range<usize>> {
    let (header, mut size) = (entry.header(), entry.size());
    let mut start = usize::try_from(entry.raw_header_position()).ok()? + BLOCK;
    if header.entry_type().is_gnu_sparse() {
        size = header.entry_size().ok()?;
        let mut continues = header.as_gnu()?.is_extended();
        while continues {
            continues = *bytes.get(start + SPARSE_MAP_CONTINUES)? == 1;
            start += BLOCK;
        }
    }
    Some(start..start.checked_add(size.try_into().ok()?).filter(|&end| end <= bytes.len())?)
}

/// Drops the pax records that describe a file's old contents: a size, which would overrule the header's, and signatures.
/// A record is `LENGTH KEY=VALUE\n`, where the length counts itself and the value may hold any byte.
fn without_stale_records(mut text: &[u8], path: &str, warnings: &mut Vec<Warning>) -> Vec<u8> {
    let mut kept = Vec::new();
    while let Some((record, key)) = first_record(text) {
        let attribute = key.split_once(".xattr.").map(|(_, name)| name);
        match attribute.filter(|name| SIGNING_ATTRIBUTES.contains(name)) {
            Some(name) => warnings.push(Warning::DroppedSignature(format!("{name} of {path}"))),
            None if key == "size" => {}
            None => kept.extend_from_slice(record),
        }
        text = &text[record.len()..];
    }
    [&kept, text].concat()
}

fn first_record(text: &[u8]) -> Option<(&[u8], Cow<'_, str>)> {
    let digits = text.split(|&byte| byte == b' ').next()?;
    let record = text.get(..str::from_utf8(digits).ok()?.parse().ok()?)?;
    Some((record, String::from_utf8_lossy(record.get(digits.len() + 1..)?.split(|&byte| byte == b'=').next()?)))
}

fn append(out: &mut Vec<u8>, header: &Header, data: &[u8]) {
    let mut header = header.clone();
    header.set_size(data.len() as u64);
    header.set_cksum();
    out.extend_from_slice(header.as_bytes());
    out.extend_from_slice(data);
    out.resize(out.len().next_multiple_of(BLOCK), 0);
}

/// A file as a browser gives it, which is without its mode.
pub struct LooseFile<'a> {
    pub path: &'a str,
    pub bytes: &'a [u8],
    /// In seconds since 1970.
    pub modified: u64,
}

/// Makes a plain tar, in the order of the paths. ELF files and scripts are executable.
pub fn pack(files: &[LooseFile<'_>]) -> Result<Vec<u8>> {
    let mut sorted = BTreeMap::new();
    for file in files {
        if sorted.insert(normalise(file.path.as_bytes()), file).is_some() {
            return Err(Error::BadName(file.path.to_owned()));
        }
    }
    let mut builder = tar::Builder::new(Vec::new());
    for (path, file) in sorted {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Regular);
        header.set_mode(if file.bytes.starts_with(ELF_MAGIC) || file.bytes.starts_with(b"#!") { 0o755 } else { 0o644 });
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(file.modified);
        header.set_size(file.bytes.len() as u64);
        if path.starts_with("../") || builder.append_data(&mut header, &path, file.bytes).is_err() {
            return Err(Error::BadName(file.path.to_owned()));
        }
    }
    Ok(builder.into_inner()?)
}
