//! Control flow and register use, from yaxpeax's view of an instruction.
//!
//! Only a short list of instructions is known to overwrite a register or to touch nothing but its operands. Any other
//! is taken to read and write its operands and all eight registers that instructions can imply.

use yaxpeax_x86::long_mode::{self as yax, InstDecoder, Opcode, Operand, RegSpec, register_class as class};

use super::encoding::{is_rip_relative, modrm_position, prefix_length, vector_length};
use super::{
    ABI, CARRY, FLAGS, GENERAL, OTHER_FLAGS, R11, RAX, RBP, RCX, RDI, RDX, X86_64, bounding, common, operation, text,
};
use crate::{Abi, Bounding, Decode, Flow, Gist, Instruction, Operation, Reference, Register, Registers, Traits};

const IMPLIED: Registers = Registers(0xff);
const PAUSE: &[u8] = &[0xf3, 0x90];
pub(super) const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];

impl Decode for X86_64 {
    const ABI: Abi = ABI;

    #[inline]
    fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
        common::decode(bytes, address, || decode_in_full(bytes, address))
    }

    fn operation(bytes: &[u8], address: u64) -> Operation {
        parse(bytes).map_or(Operation::Other, |parsed| operation::of(&parsed, address + bytes.len() as u64))
    }

    fn bounding(bytes: &[u8]) -> Option<Bounding> {
        bounding::of(&parse(bytes)?)
    }

    fn gist(bytes: &[u8]) -> Option<Gist> {
        super::gist::of(bytes, &parse(bytes)?)
    }

    fn disassemble(bytes: &[u8], address: u64) -> (usize, String) {
        text::of(bytes, address)
    }

    /// `movq $number, place(%rip)`
    fn stored_constant(bytes: &[u8]) -> Option<u64> {
        let [0x48, 0xc7, 0x05, _, _, _, _, number @ ..] = bytes else { return None };
        Some(u32::from_le_bytes(number.try_into().ok()?).into())
    }

    fn stub_slot(bytes: &[u8], address: u64) -> Option<(u64, usize)> {
        let rest = bytes.strip_prefix(ENDBR64).unwrap_or(bytes);
        // mold loads the stub's index first.
        let rest = if let [0x41, 0xbb, _, _, _, _, rest @ ..] = rest { rest } else { rest };
        let rest = rest.strip_prefix(&[0xf2]).unwrap_or(rest).strip_prefix(&[0xff, 0x25])?;
        let length = bytes.len() - rest.len() + 4;
        let displacement = i32::from_le_bytes(*rest.first_chunk()?);
        Some(((address + length as u64).wrapping_add_signed(displacement.into()), length))
    }

    /// With split stacks, `__morestack` calls the code one byte past its return address, where a `ret` must stand. The
    /// call follows the loading of the frame's size into r10 and the arguments' into r11.
    fn call_sequence(before: &[u8], bytes: &[u8]) -> Option<u8> {
        let before_r11 = match before {
            [rest @ .., 0x45, 0x31, 0xdb] | [rest @ .., 0x41, 0xbb, _, _, _, _] => rest,
            _ => return None,
        };
        let sets_sizes = matches!(before_r11, [.., 0x41, 0xba, _, _, _, _]);
        (sets_sizes && matches!(bytes, [0xe8, _, _, _, _, 0xc3, ..])).then_some(6)
    }
}

#[inline(never)]
pub(super) fn decode_in_full(bytes: &[u8], address: u64) -> Option<Instruction> {
    match parse(bytes) {
        Some(parsed) => describe(&parsed, &bytes[..length(&parsed)], address),
        None => describe_unknown(bytes, address),
    }
}

pub(super) fn parse(bytes: &[u8]) -> Option<yax::Instruction> {
    InstDecoder::default().decode_slice(bytes).ok()
}

fn length(parsed: &yax::Instruction) -> usize {
    use yaxpeax_arch::LengthedInstruction;
    parsed.len().to_const() as usize
}

/// The general register that `register` is, or is part of.
pub(super) fn general(register: RegSpec) -> Option<Register> {
    match register.class() {
        class::Q | class::D | class::W | class::RB => Some(Register(register.num())),
        class::B => Some(Register(register.num() & 3)),
        _ => None,
    }
}

pub(super) fn immediate(operand: &Operand) -> Option<i64> {
    Some(match *operand {
        Operand::ImmediateI8 { imm } => imm.into(),
        Operand::ImmediateU8 { imm } => imm.into(),
        Operand::ImmediateI16 { imm } => imm.into(),
        Operand::ImmediateU16 { imm } => imm.into(),
        Operand::ImmediateI32 { imm } => imm.into(),
        Operand::ImmediateU32 { imm } => imm.into(),
        Operand::ImmediateI64 { imm } => imm,
        Operand::ImmediateU64 { imm } => imm as i64,
        _ => return None,
    })
}

/// The base, index, scale and displacement of a memory operand.
pub(super) fn address_parts(operand: &Operand) -> Option<(Option<RegSpec>, Option<RegSpec>, u8, i64)> {
    use Operand::*;
    Some(match *operand {
        AbsoluteU32 { addr } => (None, None, 1, (addr as i32).into()),
        AbsoluteU64 { addr } => (None, None, 1, addr as i64),
        MemDeref { base } | MemDerefMasked { base, .. } => (Some(base), None, 1, 0),
        Disp { base, disp } | DispMasked { base, disp, .. } => (Some(base), None, 1, disp.into()),
        MemIndexScale { index, scale } | MemIndexScaleMasked { index, scale, .. } => (None, Some(index), scale, 0),
        MemIndexScaleDisp { index, scale, disp } | MemIndexScaleDispMasked { index, scale, disp, .. } => {
            (None, Some(index), scale, disp.into())
        }
        MemBaseIndexScale { base, index, scale } | MemBaseIndexScaleMasked { base, index, scale, .. } => {
            (Some(base), Some(index), scale, 0)
        }
        MemBaseIndexScaleDisp { base, index, scale, disp }
        | MemBaseIndexScaleDispMasked { base, index, scale, disp, .. } => (Some(base), Some(index), scale, disp.into()),
        _ => return None,
    })
}

/// The general registers among an instruction's operands.
#[derive(Default)]
struct Operands {
    /// The first operand, if it is one.
    first: Registers,
    /// Writing it replaces all 64 bits.
    first_is_whole: bool,
    others: Registers,
    addressing: Registers,
    /// The general register with the number of each register operand, of whatever kind.
    numbered: Registers,
    has_vector: bool,
    immediate: Option<i64>,
}

fn describe(parsed: &yax::Instruction, bytes: &[u8], address: u64) -> Option<Instruction> {
    let end = address + bytes.len() as u64;
    let mut instruction = Instruction::plain(bytes.len() as u8);
    let mut operands = Operands::default();
    let set = |register: Option<RegSpec>| register.and_then(general).map_or(Registers::NONE, Registers::from);
    for position in 0..parsed.operand_count() {
        let operand = parsed.operand(position);
        if let Operand::Register { reg } = operand {
            operands.numbered |= Register(reg.num() & 15).into();
            match general(reg) {
                Some(register) if position == 0 => {
                    (operands.first, operands.first_is_whole) =
                        (register.into(), reg.width() >= 4 && !parsed.prefixes.operand_size())
                }
                Some(register) => operands.others |= register.into(),
                None if matches!(reg.class(), class::S | class::CR | class::DR) => {
                    instruction.traits |= Traits::IMPLAUSIBLE;
                }
                None => operands.has_vector = true,
            }
        } else if let Some((base, index, _, displacement)) = address_parts(&operand) {
            match base.map(|base| base.class()) {
                Some(class::EIP) => return None,
                Some(class::RIP) => refer_from_rip(&mut instruction, parsed.opcode(), end, displacement),
                _ if displacement > 0xffff => instruction.reference = absolute(parsed.opcode(), displacement),
                _ => {}
            }
            operands.addressing |= set(base) | set(index);
        } else if let Some(value) = immediate(&operand) {
            operands.immediate = Some(value);
        } else {
            operands.has_vector = true;
        }
    }
    describe_flow(&mut instruction, parsed, &operands, bytes, end)?;
    instruction.traits |= traits(parsed, bytes);
    if !instruction.traits.has(Traits::PADDING | Traits::BRANCH_MARK) {
        describe_registers(&mut instruction, parsed, &operands);
    }
    Some(instruction)
}

fn refer_from_rip(instruction: &mut Instruction, opcode: Opcode, end: u64, displacement: i64) {
    let target = end.wrapping_add_signed(displacement);
    instruction.reference = if opcode == Opcode::LEA { Reference::Address(target) } else { Reference::Access(target) };
    instruction.traits |= Traits::POSITION_DEPENDENT;
}

fn absolute(opcode: Opcode, displacement: i64) -> Reference {
    if opcode == Opcode::LEA { Reference::Constant(displacement as u64) } else { Reference::None }
}

/// What yaxpeax rejects but we can still move: `serialize`, and newer vector instructions.
fn describe_unknown(bytes: &[u8], address: u64) -> Option<Instruction> {
    if bytes.starts_with(&[0x0f, 0x01, 0xe8]) {
        return Some(Instruction::plain(3));
    }
    let length = vector_length(bytes)?;
    let mut instruction = Instruction { reads: GENERAL, writes: GENERAL | FLAGS, ..Instruction::plain(length as u8) };
    let modrm = modrm_position(bytes);
    if modrm < length && is_rip_relative(bytes[modrm]) {
        let displacement = i32::from_le_bytes(*bytes[modrm + 1..].first_chunk()?);
        refer_from_rip(&mut instruction, Opcode::Invalid, address + length as u64, displacement.into());
    }
    Some(instruction)
}

fn describe_registers(instruction: &mut Instruction, parsed: &yax::Instruction, operands: &Operands) {
    use Opcode::*;
    let &Operands { first, others, .. } = operands;
    let (none, all) = (Registers::NONE, first | others);
    let whole = if operands.first_is_whole { first } else { none };
    let (rax, rdx) = (Registers::from(RAX), Registers::from(RDX));
    let is_zeroing = operands.first_is_whole && first == others;
    let is_wide = || matches!(parsed.operand(0), Operand::Register { reg } if reg.width() == 8);
    let surely_shifts = operands.immediate.is_some_and(|count| count & 31 != 0 || count & 63 != 0 && is_wide());
    let opcode = parsed.opcode();
    // What it reads, what it may write, and what it surely overwrites.
    let (reads, writes, kills) = match opcode {
        // Among the other hints hides `rdssp`, which writes a register that yaxpeax does not name.
        NOP => (GENERAL, GENERAL, none),
        // yaxpeax gives their source register as a vector register.
        PINSRB | PINSRD | PINSRQ => (operands.numbered, none, none),
        MOV | MOVZX | MOVSX | MOVSXD | LEA | POP | MOVD | MOVQ | VMOVD | VMOVQ | PMOVMSKB | VPMOVMSKB | CVTTSD2SI => {
            (others, first, whole)
        }
        XOR | SUB if is_zeroing => (none, first | FLAGS, first | FLAGS),
        ADD | SUB | AND | OR | XOR | NEG => (all, first | FLAGS, FLAGS),
        SBB if is_zeroing => (CARRY, first | FLAGS, first | FLAGS),
        ADC | SBB => (all | CARRY, first | FLAGS, FLAGS),
        CMP | TEST | COMISS | COMISD | UCOMISS | UCOMISD | VCOMISS | VCOMISD | VUCOMISS | VUCOMISD | PTEST | VPTEST
        | FCOMI | FCOMIP | FUCOMI | FUCOMIP | KORTESTB | KORTESTW | KORTESTD | KORTESTQ | KTESTB | KTESTW | KTESTD
        | KTESTQ | VTESTPS | VTESTPD => (all, FLAGS, FLAGS),
        INC | DEC => (all, first | OTHER_FLAGS, OTHER_FLAGS),
        SHL | SHR | SAL | SAR if surely_shifts => (all, first | FLAGS, FLAGS),
        SHL | SHR | SAL | SAR | ROL | ROR | SHLD | SHRD => (all, first | FLAGS, none),
        BT => (all, FLAGS, CARRY),
        BTS | BTR | BTC => (all, first | FLAGS, CARRY),
        BSF | BSR | TZCNT | LZCNT | POPCNT | ANDN | BZHI | BLSI | BLSR | BLSMSK => (all, first | FLAGS, FLAGS),
        IMUL if parsed.operand_count() > 1 => (all, first | FLAGS, FLAGS),
        MUL | IMUL => (all | rax, rax | rdx | FLAGS, FLAGS),
        DIV | IDIV => (all | rax | rdx, rax | rdx | FLAGS, none),
        NOT | BSWAP | SHLX | SHRX | SARX | RORX | MOVBE => (all, first, none),
        XCHG => (all, all, none),
        XADD | CMPXCHG => (all | rax, all | rax | FLAGS, FLAGS),
        CDQE | CWDE => (rax, rax, none),
        CDQ | CQO => (rax, rdx, rdx),
        LEAVE => (RBP.into(), RBP.into(), none),
        PUSH | CALL | JMP | RETURN | PREFETCHNTA | PREFETCH0 | PREFETCH1 | PREFETCH2 | PREFETCHW | VZEROUPPER | UD2
        | LFENCE | MFENCE | SFENCE => (all, none, none),
        SYSCALL => (GENERAL.without(RCX).without(R11), Registers::of(&[RAX, RCX, R11]), Registers::of(&[RCX, R11])),
        JB | JNB => (CARRY, none, none),
        JA | JNA => (FLAGS, none, none),
        SETB | SETAE => (CARRY, first, none),
        SETA | SETBE => (FLAGS, first, none),
        CMOVB | CMOVNB => (all | CARRY, first, none),
        CMOVA | CMOVNA => (all | FLAGS, first, none),
        _ if opcode.is_jcc() => (OTHER_FLAGS, none, none),
        _ if opcode.is_setcc() => (OTHER_FLAGS, first, none),
        _ if opcode.is_cmovcc() => (all | OTHER_FLAGS, first, none),
        RCL | RCR | ADCX | ADOX | CMC | LAHF | PUSHF | LOOPZ | LOOPNZ | FCMOVB | FCMOVBE | FCMOVE | FCMOVNB
        | FCMOVNBE | FCMOVNE | FCMOVNU | FCMOVU => (all | IMPLIED | FLAGS, all | IMPLIED | FLAGS, none),
        PCMPESTRI | PCMPESTRM | PCMPISTRI | PCMPISTRM | VPCMPESTRI | VPCMPESTRM | VPCMPISTRI | VPCMPISTRM
        | MASKMOVQ | MASKMOVDQU | VMASKMOVDQU => (all | Registers::of(&[RAX, RDX, RDI]), FLAGS.with(RCX), none),
        _ if operands.has_vector => (all, first | FLAGS, none),
        INT if operands.immediate == Some(3) => (none, none, none),
        INT | VMCALL | VMMCALL | ENCLU | UMONITOR | SAVEPREVSSP => (GENERAL | FLAGS, GENERAL | FLAGS, none),
        _ => (all | IMPLIED, all | IMPLIED | FLAGS, none),
    };
    (instruction.reads, instruction.writes, instruction.kills) = (reads | operands.addressing, writes, kills);
    if let (MOV | PUSH | CMP, Some(value @ 0x10000..), Reference::None) =
        (opcode, operands.immediate, instruction.reference)
    {
        instruction.reference = Reference::Constant(value as u64);
    }
}

fn describe_flow(
    instruction: &mut Instruction,
    parsed: &yax::Instruction,
    operands: &Operands,
    bytes: &[u8],
    end: u64,
) -> Option<()> {
    use Opcode::*;
    let target = operands.immediate.map(|distance| end.wrapping_add_signed(distance));
    instruction.flow = match (parsed.opcode(), target) {
        (CALL, Some(target)) if target == end => {
            instruction.reference = Reference::Address(end);
            instruction.traits |= Traits::POSITION_DEPENDENT;
            Flow::Next
        }
        (CALL, Some(target)) => Flow::Call(target),
        (JMP, Some(target)) => Flow::Jump(target),
        (CALL, None) => Flow::IndirectCall,
        (JMP, None) => Flow::IndirectJump,
        (RETURN, _) => Flow::Return,
        (SYSCALL, _) => Flow::SystemCall,
        (INT, _) if operands.immediate == Some(-0x80) || operands.immediate == Some(0x80) => Flow::SystemCall,
        (INT | UD0 | UD1 | UD2 | HLT, _) => Flow::Trap,
        // yaxpeax takes six invalid encodings for this one.
        (XBEGIN, _) if bytes[modrm_position(bytes)] != 0xf8 => return None,
        (JRCXZ | JECXZ | LOOP | LOOPZ | LOOPNZ | XBEGIN, Some(target)) => Flow::Branch(target),
        (opcode, Some(target)) if opcode.is_jcc() => Flow::Branch(target),
        (CALLF | JMPF | RETF | IRET | IRETD | IRETQ | SYSRET | SYSEXIT | SYSENTER | UIRET | Invalid, _) => return None,
        _ => return Some(()),
    };
    if instruction.flow != Flow::Next {
        instruction.traits = Traits::NONE;
    }
    // Vendors disagree on what an operand-size prefix does to a branch, unless REX.W overrides it as in TLS calls.
    let prefixes = &bytes[..prefix_length(bytes)];
    (!prefixes.contains(&0x66) || prefixes.last().is_some_and(|rex| rex & 0xf8 == 0x48)).then_some(())
}

fn traits(parsed: &yax::Instruction, bytes: &[u8]) -> Traits {
    use Opcode::*;
    let traits = match parsed.opcode() {
        _ if bytes == self::ENDBR64 => Traits::BRANCH_MARK,
        _ if bytes == [0xcc] => Traits::PADDING | Traits::SPECULATION_TRAP,
        _ if bytes == PAUSE => Traits::SPECULATION_TRAP,
        LFENCE => Traits::SPECULATION_TRAP,
        // Other encodings of a no-op are hints that some CPUs act on.
        NOP if matches!(bytes[prefix_length(bytes)..], [0x90] | [0x0f, 0x1f, ..]) => Traits::PADDING,
        JA | JNA | JB | JNB => Traits::RANGE_CHECK,
        POP => Traits::TAKES_RETURN_ADDRESS,
        RDGSBASE | WRGSBASE => Traits::COUNTER_SEGMENT,
        IN | OUT | INS | OUTS | CLI | STI | ENTER | XLAT | WBINVD | INVD | CLTS | WRMSR | RDMSR => Traits::IMPLAUSIBLE,
        ADD if bytes == [0, 0] => Traits::IMPLAUSIBLE,
        _ => Traits::NONE,
    };
    if parsed.prefixes.gs() { traits | Traits::COUNTER_SEGMENT } else { traits }
}
