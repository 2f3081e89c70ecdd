//! What a unit's unwind and exception tables say about it.

use bolt_web_isa::{Abi, Registers};

use super::Territory;
use crate::unwind::{CallSite, Cfa, Lsda, Rule, for_each_operator};
use crate::{Image, Stay};

#[derive(Default)]
pub(super) struct FrameFacts {
    /// From each address on, whether the stack is as it was at the function's entry.
    frameless: Vec<(u64, bool)>,
    /// Those with a landing pad, in order.
    pub call_sites: Vec<CallSite>,
    pub registers: Registers,
    pub stay: Option<Stay>,
}

impl FrameFacts {
    pub fn read(image: &Image<'_>, abi: &Abi, territories: &[Territory]) -> Self {
        let mut facts = Self::default();
        let fdes: Vec<u32> = territories.iter().filter_map(|territory| territory.fde).collect();
        for sharers in fdes.chunk_by(PartialEq::eq) {
            let fde = &image.frames.fdes[sharers[0] as usize];
            let cie = image.frames.cie(fde);
            let mut movable = u64::from(abi.instruction_alignment) % cie.code_alignment == 0;
            let mut rely_on = |number: u16| {
                facts.registers |=
                    abi.dwarf_registers.get(usize::from(number)).map_or(Registers::NONE, |&it| it.into());
            };
            let read = cie.for_each_row(fde, |address, row| {
                facts.frameless.push((address, is_frameless(row.cfa, abi)));
                let mut expressions = Vec::new();
                match row.cfa {
                    Cfa::Offset(register, _) => rely_on(register),
                    Cfa::Expression(expression) => expressions.push(expression),
                }
                for &(_, rule) in &row.rules {
                    match rule {
                        Rule::Register(register) => rely_on(register),
                        Rule::Expression(expression) | Rule::ValueExpression(expression) => {
                            expressions.push(expression)
                        }
                        _ => {}
                    }
                }
                for expression in expressions {
                    let mut reads_pc = false;
                    let known = for_each_operator(expression, |_, register| {
                        reads_pc |= register == Some(cie.return_register);
                        register.into_iter().for_each(&mut rely_on);
                    });
                    movable &= known.is_some() && !reads_pc;
                }
            });
            if cie.is_signal_frame() {
                facts.stay = Some(Stay::SignalReturn);
            } else if read.is_none() || !movable {
                facts.stay = Some(Stay::UnwindRules);
            }
            match fde.lsda.map(|_| Lsda::read(image.elf, fde, image.fixed_address)) {
                Some(Some(lsda)) if lsda.may_be_repeated(image.elf, fde, sharers.len()) => {
                    facts.call_sites.extend(lsda.call_sites.iter().filter(|site| site.landing_pad.is_some()))
                }
                Some(_) => facts.stay = Some(Stay::ExceptionTable),
                None => {}
            }
        }
        facts
    }

    pub fn is_frameless_at(&self, address: u64) -> bool {
        let index = self.frameless.partition_point(|&(start, _)| start <= address);
        index.checked_sub(1).is_none_or(|index| self.frameless[index].1)
    }

    /// The landing pads of the instructions in `start..end`.
    pub fn pads_of(&self, start: u64, end: u64) -> impl Iterator<Item = u64> {
        let first = self.call_sites.partition_point(|site| site.end <= start);
        self.call_sites[first..].iter().take_while(move |site| site.start < end).filter_map(|site| site.landing_pad)
    }
}

pub(crate) fn is_frameless(cfa: Cfa<'_>, abi: &Abi) -> bool {
    cfa == Cfa::Offset(abi.dwarf_stack_pointer, abi.entry_frame_size)
}
