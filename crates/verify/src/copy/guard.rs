//! What a path through added code has learnt of the target of an indirect call or jump.
//!
//! ```text
//!     call *16(%rax)      mov  16(%rax), %rcx     rcx holds the target
//!                         lea  f(%rip), %rdx      rdx holds f
//!                         cmp  %rdx, %rcx
//!                         jne  other              the target is f, so a call to its copy will do
//! ```

use crate::cpu::{Cpu, Effect, Flow, Located, Operand};
use crate::files::Files;
use crate::idle;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Guard {
    holder: Option<u8>,
    address: Option<(u8, u64)>,
    /// The flags say whether this is the target.
    compared: Option<u64>,
    pub known: Option<u64>,
}

/// The indirect call or jump that the original is about to make.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub operand: Operand,
    pub is_call: bool,
    /// It may land anywhere.
    pub is_unchecked: bool,
    /// Unless the target is known, it must be made by the PLT stub, which passes something on to the loader.
    pub needs_stub: bool,
}

impl Transfer {
    /// The one that comes next at `old`. A call or jump to a PLT stub is one through the stub's slot.
    pub fn at<C: Cpu>(files: &Files<'_>, old: u64) -> Option<Self> {
        let next = |from: u64| {
            let address = idle::end::<C>(files, from)?;
            Some((address, files.old.decode::<C>(address)?))
        };
        let (first, instruction) = next(old)?;
        let is_call = matches!(instruction.flow(), Flow::Call | Flow::IndirectCall);
        let start = if instruction.flow() == Flow::Call { next(instruction.target)?.0 } else { first };
        let address = start + C::stub_number_length(files.old.code(start));
        let indirect = files.old.decode::<C>(address)?;
        let bytes = &files.old.code(address)[..indirect.length().into()];
        let operand = C::operand(Located { address, bytes })?;
        let is_transfer = match (indirect.flow(), operand) {
            (Flow::IndirectJump, Operand::Slot(_)) => true,
            (flow, _) => matches!(flow, Flow::IndirectJump | Flow::IndirectCall) && address == first,
        };
        is_transfer.then(|| Self {
            operand,
            is_call,
            is_unchecked: C::is_unchecked(bytes),
            needs_stub: address != start,
        })
    }
}

impl Guard {
    /// Whether `operand` is the target, with the stack pointer lowered by `depth`.
    pub fn is_target(&self, operand: Operand, transfer: Transfer, depth: i16) -> bool {
        match operand {
            Operand::Register(register) if self.holder == Some(register) => true,
            Operand::Stack { form, displacement } => {
                transfer.operand == Operand::Stack { form, displacement: displacement - i64::from(depth) }
            }
            _ => transfer.operand == operand,
        }
    }

    /// A number is an address only if the file has a `fixed_address`.
    pub fn note(&mut self, effect: Effect, transfer: Transfer, depth: i16, fixed_address: bool) {
        // Inside a probe's frame, the holder may have been pushed, to be popped again.
        let holder_despite = |written: u8| self.holder.filter(|&holder| holder != written || depth != 0);
        match effect {
            Effect::Load { to, from } => {
                // A register that a probe has borrowed may be the one through which the original finds its target.
                let is_held = self.holder.is_some() && depth != 0;
                self.holder =
                    if !is_held && self.is_target(from, transfer, depth) { Some(to) } else { holder_despite(to) };
                self.address = self.address.filter(|address| address.0 != to);
            }
            Effect::Address { to, address } => (self.holder, self.address) = (holder_despite(to), Some((to, address))),
            Effect::Compare(left, right) => {
                let address_in = |operand| match (operand, self.address) {
                    (Operand::Register(register), Some((holder, address))) if register == holder => Some(address),
                    (Operand::Number(number), _) if fixed_address => Some(number),
                    _ => None,
                };
                let against = |one, other| address_in(other).filter(|_| self.is_target(one, transfer, depth));
                self.compared = against(left, right).or_else(|| against(right, left));
            }
            Effect::KeepsFlags => {}
            Effect::Other => self.compared = None,
        }
    }

    /// What is known where `condition` holds.
    pub fn given<C: Cpu>(self, condition: Option<u32>) -> Self {
        Self { known: self.compared.filter(|_| condition == C::EQUAL).or(self.known), ..self }
    }
}
