//! The events of a recording: what each is called, and which of them a record belongs to.

use byteorder::LittleEndian;
use linux_perf_event_reader::{
    Endianness, PerfEventAttr, RecordParseInfo, RecordType, SampleFormat, get_record_id, get_record_timestamp,
};
use rustc_hash::FxHashMap;

use super::{Fields, Record, text};
use crate::Error;

/// The kernel's generic events, by their type and number, as `perf list` calls them.
const GENERIC_NAMES: [&str; 2] = [
    "cycles instructions cache-references cache-misses branches branch-misses bus-cycles stalled-cycles-frontend \
     stalled-cycles-backend ref-cycles",
    "cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults major-faults",
];

#[derive(Default)]
pub(super) struct Events {
    pub all: Vec<Described>,
    by_id: FxHashMap<u64, u32>,
}

pub(super) struct Described {
    pub name: String,
    is_generic: bool,
    pub layout: RecordParseInfo,
    /// As it is in the file, with the flags that `layout` does not know.
    pub read_format: u64,
}

impl Events {
    pub fn add(&mut self, attributes: &[u8], ids: &[u8]) -> Result<(), Error> {
        let unknown = || Error::DamagedRecording("it describes an event of an unknown kind");
        let (parsed, _) = PerfEventAttr::parse::<_, LittleEndian>(attributes).map_err(|_| unknown())?;
        let word = |index: usize| u64::from_le_bytes(attributes.as_chunks().0[index]);
        let (kind, number, read_format) = (word(0) as u32, word(1), word(4));
        // The upper half says which kind of core it is for.
        let generic = GENERIC_NAMES.get(kind as usize).and_then(|names| names.split(' ').nth(number as u32 as usize));
        let ids = ids.as_chunks().0.iter().map(|&id| (u64::from_le_bytes(id), self.all.len() as u32));
        self.by_id.extend(ids);
        self.all.push(Described {
            name: generic.map_or_else(|| format!("event-{kind}-{number:#x}"), str::to_owned),
            is_generic: generic.is_some(),
            layout: RecordParseInfo::new(&parsed, Endianness::LittleEndian),
            read_format,
        });
        Ok(())
    }

    /// Takes the list of the events as the user spelled them.
    pub fn name_all(&mut self, list: &[u8]) -> Option<()> {
        let mut fields = Fields(list);
        let (count, attributes_size) = (fields.half()?, fields.half()?);
        for event in self.all.iter_mut().take(count as usize) {
            fields.bytes(attributes_size.into())?;
            let (ids, size) = (fields.half()?, fields.half()?);
            let spelled = text(fields.bytes(size.into())?);
            fields.words(ids.into())?;
            if !event.is_generic {
                event.name = plain_name(&spelled).to_owned();
            }
        }
        Some(())
    }

    /// The record's event and time. What perf found in `/proc` when it started has the time 0.
    pub fn place(&self, record: Record<'_>) -> Option<(u32, u64)> {
        let (kind, body) = (RecordType(record.kind), record.body.into());
        let mut event = 0;
        if let [first, _, ..] = &self.all[..] {
            // perf sees to it that the id is in the same place for all events.
            let id = get_record_id::<LittleEndian>(kind, body, &first.layout.id_parse_info);
            event = id.and_then(|id| self.by_id.get(&id).copied()).unwrap_or(0);
        }
        let layout = &self.all.get(event as usize)?.layout;
        Some((event, get_record_timestamp::<LittleEndian>(kind, body, layout).unwrap_or(0)))
    }
}

impl Described {
    pub fn has(&self, field: SampleFormat) -> bool {
        self.layout.sample_format.contains(field)
    }
}

/// Without modifiers and settings, and without the kind of core.
fn plain_name(spelled: &str) -> &str {
    let is_modifier = |letters: &str| letters.chars().all(|letter| "ukhIGHpPSDWebR".contains(letter));
    match (spelled.split_once('/'), spelled.rsplit_once(':')) {
        (Some((unit, terms)), _) => match terms.split([',', '/']).next().unwrap_or_default() {
            name if !name.is_empty() && !name.contains('=') => name,
            setting if ["period=", "freq=", "call-graph="].iter().any(|it| setting.starts_with(it)) => unit,
            _ => spelled,
        },
        (_, Some((name, letters))) if is_modifier(letters) => name,
        _ => spelled,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_event_is_named_by_what_it_samples() {
        for (spelled, name) in [
            ("br_inst_retired.near_taken:upp", "br_inst_retired.near_taken"),
            ("cpu_atom/cycles/P", "cycles"),
            ("r00c4/period=1000/u", "r00c4"),
            ("cpu/event=0xc4,umask=0x20/", "cpu/event=0xc4,umask=0x20/"),
            ("sched:sched_switch", "sched:sched_switch"),
        ] {
            assert_eq!(super::plain_name(spelled), name);
        }
    }
}
