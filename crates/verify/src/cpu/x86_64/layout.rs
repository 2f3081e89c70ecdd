//! Where the fields of an instruction lie.
//!
//! ```text
//!     prefixes | REX | 0f | opcode | ModRM | SIB | displacement | immediate
//! ```
//!
//! Every moved instruction comes through here, and which fields it has cannot be predicted. So the usual ones are
//! measured by table and arithmetic, with no branch.

use std::num::NonZeroU64;

pub const OPERAND_SIZE: u8 = 1;
pub const ADDRESS_SIZE: u8 = 2;
pub const FS: u8 = 4;
pub const GS: u8 = 8;
/// On an indirect branch it means `notrack`.
pub const DS: u8 = 16;
const REPEAT: u8 = 32;
const OTHER_PREFIX: u8 = 64;

pub const REX_W: u8 = 8;
/// Stands for every opcode of the three-byte and vector maps, none of which is a branch.
const LATER_MAP: u16 = 0x200;
const LONGEST: usize = 15;
/// Room to read all fields after the longest run of prefixes.
const WINDOW: usize = 32;

/// What an opcode's entry holds: the kind of immediate in its low bits, and these.
const MODRM: u8 = 0x10;
const IRREGULAR: u8 = 0x20;
const NOTABLE: u8 = 0x80;
const BYTE: u8 = 1;
const WORD: u8 = 2;
const THREE_BYTES: u8 = 3;
const DOUBLEWORD: u8 = 4;
/// Two bytes or four.
const BY_OPERAND: u8 = 5;
/// Two, four or eight.
const WHOLE_OPERAND: u8 = 6;
const BY_ADDRESS: u8 = 7;

/// One word, with a byte for each of its methods, so that it stays in a register.
#[derive(Clone, Copy)]
pub struct Layout(NonZeroU64);

/// What comes before the operands.
#[derive(Clone, Copy)]
struct Head {
    prefixes: u8,
    rex: u8,
    opcode: u16,
}

macro_rules! table {
    ($size:expr, $entry:expr) => {{
        let (mut table, mut index) = ([0; $size], 0);
        while index < $size {
            table[index] = $entry(index);
            index += 1;
        }
        table
    }};
}

static PREFIXES: [u8; 256] = table!(256, prefix);
static OPCODES: [u8; 512] = table!(512, opcode);
/// By ModRM byte: its length with the SIB byte and displacement, unless the SIB byte asks for one.
static OPERANDS: [u8; 256] = table!(256, operand_length);
/// By kind of immediate, REX.W and the two size prefixes.
static IMMEDIATES: [u8; 64] = table!(64, immediate_length);

const fn prefix(byte: usize) -> u8 {
    match byte {
        0x66 => OPERAND_SIZE,
        0x67 => ADDRESS_SIZE,
        0x64 => FS,
        0x65 => GS,
        0x3e => DS,
        0xf2 | 0xf3 => REPEAT,
        0x26 | 0x2e | 0x36 | 0xf0 => OTHER_PREFIX,
        _ => 0,
    }
}

const fn opcode(opcode: usize) -> u8 {
    match opcode {
        0x00..=0x3f => [MODRM, MODRM, MODRM, MODRM, BYTE, BY_OPERAND, IRREGULAR, IRREGULAR][opcode & 7],
        0x40..=0x4f | 0x60..=0x62 | 0x64..=0x67 | 0x82 | 0x8f | 0x9a | 0xc4 | 0xc5 | 0xce | 0xd4..=0xd6 => IRREGULAR,
        0xca | 0xcb | 0xcf | 0xea | 0xf0 | 0xf2 | 0xf3 | 0xf6 | 0xf7 => IRREGULAR,
        0x63 | 0x84..=0x8e | 0xd0..=0xd3 | 0xd8..=0xdf | 0xfe => MODRM,
        0x68 | 0xa9 => BY_OPERAND,
        0x69 | 0x81 => MODRM | BY_OPERAND,
        0x6a | 0xa8 | 0xb0..=0xb7 | 0xe4..=0xe7 => BYTE,
        0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => MODRM | BYTE,
        0xa0..=0xa3 => BY_ADDRESS,
        0xb8..=0xbf => WHOLE_OPERAND,
        0xc8 => THREE_BYTES,
        0x70..=0x7f | 0xcd | 0xe0..=0xe3 | 0xeb => NOTABLE | BYTE,
        0xe8 | 0xe9 | 0x180..=0x18f => NOTABLE | DOUBLEWORD,
        0x90 | 0xc3 | 0xcc | 0xf1 | 0xf4 | 0x105 | 0x10b => NOTABLE,
        0xc2 => NOTABLE | WORD,
        0xc7 => NOTABLE | MODRM | BY_OPERAND,
        0xff | 0x11e | 0x11f | 0x1b9 | 0x1ff => NOTABLE | MODRM,
        0x120..=0x123 | 0x138 | 0x13a | 0x178 => IRREGULAR,
        0x106..=0x109 | 0x10e | 0x130..=0x137 | 0x177 | 0x1a0..=0x1a2 | 0x1a8..=0x1aa | 0x1c8..=0x1cf => 0,
        0x10f | 0x170..=0x173 | 0x1a4 | 0x1ac | 0x1ba | 0x1c2 | 0x1c4..=0x1c6 => MODRM | BYTE,
        0x100.. => MODRM,
        _ => 0,
    }
}

const fn operand_length(modrm: usize) -> u8 {
    match (modrm >> 6, modrm & 7) {
        (3, _) => 1,
        (0, 5) => 5,
        (mode, base) => [1, 2, 5][mode] + (base == 4) as u8,
    }
}

const fn immediate_length(index: usize) -> u8 {
    let (kind, is_wide, prefixes) = (index as u8 >> 3, index & 4 != 0, index as u8 & 3);
    match kind {
        WHOLE_OPERAND if is_wide => 8,
        BY_OPERAND | WHOLE_OPERAND if !is_wide && prefixes & OPERAND_SIZE != 0 => 2,
        BY_ADDRESS if prefixes & ADDRESS_SIZE == 0 => 8,
        BY_OPERAND | WHOLE_OPERAND | BY_ADDRESS => 4,
        size => size,
    }
}

impl Layout {
    #[inline(always)]
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match bytes.first_chunk() {
            Some(window) => Self::in_window(window, 0, 0),
            None => Self::near_end(bytes),
        }
    }

    #[cold]
    fn near_end(bytes: &[u8]) -> Option<Self> {
        let mut window = [0; WINDOW];
        window[..bytes.len()].copy_from_slice(bytes);
        Self::in_window(&window, 0, 0).filter(|layout| usize::from(layout.length()) <= bytes.len())
    }

    #[inline(always)]
    fn in_window(window: &[u8; WINDOW], mut at: usize, mut prefixes: u8) -> Option<Self> {
        let byte = |at: usize| window[at % WINDOW];
        while let prefix @ 1.. = PREFIXES[usize::from(byte(at))] {
            (prefixes, at) = (prefixes | prefix, at + 1);
            if at >= LONGEST {
                return None;
            }
        }
        let has_rex = byte(at) & 0xf0 == 0x40;
        let rex = byte(at) * u8::from(has_rex);
        at += usize::from(has_rex);
        let is_escaped = byte(at) == 0x0f;
        at += usize::from(is_escaped);
        let opcode = u16::from(is_escaped) << 8 | u16::from(byte(at));
        let head = Head { prefixes, rex, opcode };
        match OPCODES[usize::from(opcode)] {
            IRREGULAR => head.irregular(window, at),
            form => head.completed(window, at + 1, form),
        }
    }

    #[inline]
    fn byte(self, index: u32) -> u8 {
        (self.0.get() >> (8 * index)) as u8
    }

    #[inline]
    pub fn length(self) -> u8 {
        self.byte(0)
    }

    #[inline]
    pub fn prefixes(self) -> u8 {
        self.byte(1)
    }

    /// Whether it may be a branch, a trap or a no-op.
    #[inline]
    pub fn is_notable(self) -> bool {
        self.byte(1) & NOTABLE != 0
    }

    /// Has 0x100 added if it follows 0x0f.
    #[inline]
    pub fn opcode(self) -> u16 {
        (self.0.get() >> 16) as u16
    }

    #[inline]
    pub fn rex(self) -> u8 {
        self.byte(4)
    }

    /// Is 0xc0, a register, if there is none.
    #[inline]
    pub fn modrm(self) -> u8 {
        self.byte(5)
    }

    /// Where the ModRM byte is, or would be.
    #[inline]
    pub fn modrm_at(self) -> u8 {
        self.byte(6)
    }

    #[inline]
    pub fn immediate_at(self) -> u8 {
        self.byte(7)
    }

    #[inline]
    pub fn is_relative(self) -> bool {
        self.modrm() & 0xc7 == 5
    }

    /// The middle field of the ModRM byte, which may extend the opcode.
    #[inline]
    pub fn extension(self) -> u8 {
        self.modrm() >> 3 & 7
    }
}

impl Head {
    /// `at` is just past the opcode.
    #[inline(always)]
    fn completed(self, window: &[u8; WINDOW], at: usize, form: u8) -> Option<Layout> {
        let (has_modrm, next, sib) = (form & MODRM != 0, window[at % WINDOW], window[(at + 1) % WINDOW]);
        let has_no_base = (next & 0xc7 == 4) & (sib & 7 == 5);
        let operand = (OPERANDS[usize::from(next)] + 4 * u8::from(has_no_base)) * u8::from(has_modrm);
        let immediate = IMMEDIATES[usize::from((form & 7) << 3 | (self.rex & REX_W) >> 1 | self.prefixes & 3)];
        let (modrm, immediate_at) = (if has_modrm { next } else { 0xc0 }, at as u8 + operand);
        let (length, [low, high]) = (immediate_at + immediate, self.opcode.to_le_bytes());
        let fields = [length, self.prefixes | form & NOTABLE, low, high, self.rex, modrm, at as u8, immediate_at];
        NonZeroU64::new(if usize::from(length) <= LONGEST { u64::from_le_bytes(fields) } else { 0 }).map(Layout)
    }

    /// `at` is that of the opcode.
    #[inline(never)]
    fn irregular(self, window: &[u8; WINDOW], at: usize) -> Option<Layout> {
        let next = *window.get(at + 1).filter(|_| at < LONGEST)?;
        let vector = |map: u8, size: usize| {
            let form = match (map, window[at + size]) {
                (1, 0x77) => 0,
                (1, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6) | (3 | 8, _) => MODRM | BYTE,
                (1 | 2 | 5 | 6 | 9, _) => MODRM,
                (10, _) => MODRM | DOUBLEWORD,
                _ => return None,
            };
            Self { opcode: LATER_MAP, ..self }.completed(window, at + size + 1, form)
        };
        let form = match self.opcode {
            0xc5 => return vector(1, 2),
            0xc4 => return vector(next & 0x1f, 3),
            0x8f if next & 0x1f >= 8 => return vector(next & 0x1f, 3),
            0x62 => return vector(next & 7, 4),
            0x138 => return vector(2, 1),
            0x13a => return vector(3, 1),
            // Only `test` has an immediate.
            0xf6 if next & 0x30 == 0 => MODRM | BYTE,
            0xf7 if next & 0x30 == 0 => MODRM | BY_OPERAND,
            // Control and debug registers ignore the mode bits of their ModRM byte.
            0x120..=0x123 => BYTE,
            // `extrq`, `insertq`
            0x178 if self.prefixes & (OPERAND_SIZE | REPEAT) != 0 => MODRM | WORD,
            0x8f | 0xf6 | 0xf7 | 0x178 => MODRM,
            // A REX byte counts only just before the opcode.
            byte @ ..0x100 if byte & 0xf0 == 0x40 || PREFIXES[usize::from(byte)] != 0 => {
                return Layout::in_window(window, at, self.prefixes);
            }
            _ => return None,
        };
        self.completed(window, at + 1, form)
    }
}
