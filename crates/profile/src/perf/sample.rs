//! The fields of a sample, up to its branch records. The library's parser skips those.

use linux_perf_event_reader::{BranchSampleFormat, SampleFormat};

use super::Fields;
use super::events::Described;

#[derive(Default)]
pub(super) struct Sample<'a> {
    pub address: u64,
    pub process: u32,
    /// The innermost frame first, with a mark before the kernel's part and before the program's.
    pub chain: &'a [[u8; 8]],
    /// From, to and flags. The latest is first.
    pub branches: &'a [[[u8; 8]; 3]],
    /// Where these fields end. A copy of the stack may follow, which is most of the record.
    pub size: usize,
}

impl<'a> Sample<'a> {
    pub fn parse(body: &'a [u8], event: &Described) -> Option<Self> {
        use SampleFormat as Has;
        let (mut fields, mut sample) = (Fields(body), Self::default());
        let mut word = |field| if event.has(field) { fields.word() } else { Some(0) };
        word(Has::IDENTIFIER)?;
        (sample.address, sample.process) = (word(Has::IP)?, word(Has::TID)? as u32);
        let unused = Has::TIME | Has::ADDR | Has::ID | Has::STREAM_ID | Has::CPU | Has::PERIOD;
        fields.words((event.layout.sample_format & unused).bits().count_ones().into())?;
        if event.has(Has::READ) {
            skip_counters(&mut fields, event.read_format)?;
        }
        if event.has(Has::CALLCHAIN) {
            sample.chain = fields.word().and_then(|count| fields.words(count))?;
        }
        if event.has(Has::RAW) {
            fields.half().and_then(|size| fields.bytes(size.into()))?;
        }
        if event.has(Has::BRANCH_STACK) {
            let count = fields.word()?;
            fields.words(event.layout.branch_sample_format.contains(BranchSampleFormat::HW_INDEX).into())?;
            sample.branches = fields.words(count.checked_mul(3)?)?.as_chunks().0;
        }
        sample.size = body.len() - fields.0.len();
        Some(sample)
    }
}

fn skip_counters(fields: &mut Fields<'_>, format: u64) -> Option<()> {
    const TIMES: u64 = 0b11;
    const GROUP: u64 = 0b1000;
    const ID_AND_LOST: u64 = 0b10100;
    let counters = if format & GROUP == 0 { 1 } else { fields.word()? };
    fields.words((format & TIMES).count_ones().into())?;
    fields.words(counters.checked_mul(1 + u64::from((format & ID_AND_LOST).count_ones()))?).map(drop)
}
