//! The fixture, rewritten, with the means to find places in it and damage them.

use std::collections::HashMap;
use std::sync::LazyLock;

use bolt_web_elf::{Address, Elf};
use bolt_web_format::Mode;
use bolt_web_isa::aarch64::AArch64;
use bolt_web_isa::riscv64::RiscV64;
use bolt_web_isa::x86_64::X86_64;
use bolt_web_isa::{Branch, BranchKind, Environment, Flow, Instruction, Isa, Target};
use bolt_web_profile::{Sum, Weights};
use bolt_web_rewrite::{Error, Options, Outcome, Selection};
use bolt_web_tests::{Cpu, sandbox};
use bolt_web_verify::Problem;
use bolt_web_verify::witness::{Span, SpanKind, Unit};

pub const EDGES: Option<Mode> = Some(Mode::Edges);

/// Each has x86-64 first, then AArch64.
pub static COUNTED: LazyLock<[Specimen; 3]> = LazyLock::new(|| Cpu::ALL.map(|cpu| Specimen::new(cpu, "", EDGES)));
pub static OPTIMISED: LazyLock<[Specimen; 3]> = LazyLock::new(|| Cpu::ALL.map(|cpu| Specimen::new(cpu, "", None)));

pub struct Specimen {
    pub cpu: Cpu,
    pub original: Vec<u8>,
    pub outcome: Outcome,
    symbols: HashMap<String, u64>,
}

/// An instruction of a copy, as the rewriter's own decoder sees it.
#[derive(Clone)]
pub struct Placed {
    pub address: u64,
    pub instruction: Instruction,
    pub text: String,
    pub kind: SpanKind,
    /// The original instruction, if this is the first of those that stand in for it.
    pub stands_for: Option<Instruction>,
}

/// Bytes to write at an address of the output.
pub type Patch = (u64, Vec<u8>);

macro_rules! on_cpu {
    ($cpu:expr, $function:ident($($argument:expr),*)) => {
        match $cpu {
            Cpu::X86_64 => $function::<X86_64>($($argument),*),
            Cpu::AArch64 => $function::<AArch64>($($argument),*),
            Cpu::RiscV64 => $function::<RiscV64>($($argument),*),
        }
    };
}

impl Specimen {
    /// Instruments all but `stays` and `stays_too` in `mode`, or else optimises.
    pub fn new(cpu: Cpu, flags: &str, mode: Option<Mode>) -> Self {
        let (sandbox, compiler) = (sandbox!(), cpu.tool("g++"));
        let layout = "-fno-align-functions -fno-toplevel-reorder -fno-reorder-blocks-and-partition";
        sandbox.run(&format!("{compiler} -O2 {layout} {flags} $TESTS/suites/verify/specimen.cpp -o old"));
        let (original, symbols) = (sandbox.read("old"), sandbox.symbols("old"));
        let elf = Elf::parse(&original).unwrap();
        let outcome = if let Some(mode) = mode {
            let staying = [symbols["stays"], symbols["stays_too"]];
            let select = &|address, _| if staying.contains(&address) { Selection::Refused } else { Selection::Asked };
            let options = Options { mode, atomic: false, is_loaded_by_glibc: false, name: "old", select };
            bolt_web_rewrite::instrument(&elf, &options, &|_, _, _| ()).unwrap().outcome
        } else {
            sandbox
                .run(&format!("bolt-web-cli instrument old -o new; {} ./new; mv profiles/* profile", cpu.emulator()));
            let (mut sum, mut weights) = (Sum::default(), Weights::default());
            sum.add(&sandbox.read("profile")).unwrap();
            weights.add_profile(&sum.profile());
            bolt_web_rewrite::optimize(&elf, &weights, &|_, _| bolt_web_rewrite::Selection::Asked, &|_, _, _| ())
                .unwrap()
                .outcome
        };
        Self { cpu, original, outcome, symbols }
    }

    pub fn address(&self, symbol: &str) -> u64 {
        self.symbols[symbol]
    }

    pub fn output(&self) -> Elf<'_> {
        Elf::parse(&self.outcome.bytes).unwrap()
    }

    pub fn bytes(&self, address: u64) -> &[u8] {
        self.output().bytes_at(Address(address)).unwrap()
    }

    pub fn old_bytes(&self, address: u64) -> &[u8] {
        Elf::parse(&self.original).unwrap().bytes_at(Address(address)).unwrap()
    }

    pub fn decode(&self, bytes: &[u8], address: u64) -> Option<Instruction> {
        fn decode<I: Isa>(bytes: &[u8], address: u64) -> Option<Instruction> {
            I::decode(bytes, address)
        }
        on_cpu!(self.cpu, decode(bytes, address))
    }

    pub fn text(&self, bytes: &[u8], address: u64) -> String {
        fn text<I: Isa>(bytes: &[u8], address: u64) -> String {
            I::disassemble(bytes, address).1
        }
        on_cpu!(self.cpu, text(bytes, address))
    }

    #[track_caller]
    pub fn unit(&self, function: &str) -> Unit<'_> {
        let witness = &self.outcome.witness;
        let mut units = (0..witness.unit_count()).map(|index| witness.unit(index));
        let found = units.find(|unit| unit.entries.iter().any(|entry| entry.original == self.address(function)));
        found.unwrap_or_else(|| panic!("{:?}: {function} has not moved", self.cpu))
    }

    /// Where direct calls to a function go now.
    pub fn copy_of(&self, function: &str) -> u64 {
        self.unit(function).entries[0].copy
    }

    pub fn instructions(&self, function: &str) -> Vec<Placed> {
        let (unit, mut all) = (self.unit(function), Vec::new());
        let mut spans = unit.span_reader();
        for mut address in unit.parts.iter().copied() {
            while let Some(Span { kind, size, original }) = spans.next_in_part() {
                let end = address + u64::from(size);
                let mut stands_for =
                    self.decode(self.old_bytes(original), original).filter(|_| kind == SpanKind::StandIn);
                while address < end {
                    let bytes = &self.bytes(address)[..(end - address) as usize];
                    let (instruction, text) = (self.decode(bytes, address).unwrap(), self.text(bytes, address));
                    all.push(Placed { address, instruction, text, kind, stands_for: stands_for.take() });
                    address += u64::from(instruction.length);
                }
            }
        }
        all
    }

    #[track_caller]
    pub fn find(&self, function: &str, is_wanted: impl Fn(&Placed) -> bool) -> Placed {
        let found = self.instructions(function).into_iter().find(is_wanted);
        found.unwrap_or_else(|| panic!("{:?}: {function} has no such instruction", self.cpu))
    }

    /// Each way to flip one bit of the instruction at `address` that leaves one of the same length and kind.
    pub fn variants(&self, address: u64) -> Vec<(Patch, Instruction)> {
        let old = self.decode(self.bytes(address), address).unwrap();
        let variants = (0..8 * usize::from(old.length)).filter_map(|bit| {
            let mut bytes = self.bytes(address)[..old.length.into()].to_vec();
            bytes[bit / 8] ^= 1 << (bit % 8);
            let new = self.decode(&bytes, address)?;
            let is_alike =
                new.length == old.length && std::mem::discriminant(&new.flow) == std::mem::discriminant(&old.flow);
            is_alike.then_some(((address, bytes), new))
        });
        variants.collect()
    }

    pub fn flipped(&self, address: u64, mask: u8) -> Patch {
        (address, vec![self.bytes(address)[0] ^ mask])
    }

    pub fn no_ops(&self, address: u64, length: u8) -> Patch {
        fn fill<I: Isa>(bytes: &mut [u8]) {
            I::write_nops(bytes);
        }
        let mut bytes = vec![0; length.into()];
        on_cpu!(self.cpu, fill(&mut bytes));
        (address, bytes)
    }

    /// The shortest jump that reaches.
    pub fn jump(&self, from: u64, to: u64) -> Patch {
        (from, on_cpu!(self.cpu, branch(BranchKind::Jump, from, to, 0)))
    }

    /// Sends the direct call or jump at `address` elsewhere.
    pub fn redirected(&self, address: u64, to: u64) -> Patch {
        let old = self.decode(self.bytes(address), address).unwrap();
        let kind = if matches!(old.flow, Flow::Call(_)) { BranchKind::Call(None) } else { BranchKind::Jump };
        (address, on_cpu!(self.cpu, branch(kind, address, to, old.length)))
    }

    pub fn verify(&self, patches: &[Patch]) -> Result<(), Error> {
        let mut bytes = self.outcome.bytes.clone();
        for (address, patch) in patches {
            let offset = self.output().offset_of(Address(*address)).unwrap().0 as usize;
            bytes[offset..][..patch.len()].copy_from_slice(patch);
        }
        let (functions, witness) = (self.outcome.functions.clone(), self.outcome.witness.clone());
        Outcome { bytes, debug_file: None, functions, warnings: Vec::new(), witness }
            .verify(&Elf::parse(&self.original).unwrap())
    }

    /// The refusal must name `function`, or none if that is empty. Gives its problem.
    #[track_caller]
    pub fn refusal(&self, patches: &[Patch], function: &str) -> Problem {
        let outcome = self.verify(patches);
        let Err(error @ Error::Unverified { fault, .. }) = &outcome else {
            panic!("{:?}: {patches:x?} in {function} gives {outcome:?}", self.cpu)
        };
        let subject = if function.is_empty() { "file".to_owned() } else { format!("function {function}") };
        let sentence = error.to_string();
        assert!(
            sentence.starts_with(&format!("the rewritten {subject} failed")),
            "{:?}: {patches:x?}: {sentence}",
            self.cpu
        );
        fault.problem
    }

    #[track_caller]
    pub fn assert_refused(&self, patch: Patch, function: &str, problem: Problem) {
        assert_eq!(self.refusal(std::slice::from_ref(&patch), function), problem, "{:?}: {patch:x?}", self.cpu);
    }
}

fn branch<I: Isa>(kind: BranchKind, from: u64, to: u64, least_size: u8) -> Vec<u8> {
    let forms = I::branch_forms(kind);
    let form = forms.iter().position(|it| it.size >= least_size && it.reaches(to.wrapping_sub(from) as i64)).unwrap();
    let (mut bytes, branch) =
        (vec![0; forms[form].size.into()], Branch { kind, target: Target::Old(to), scratch: None });
    I::write_branch(&mut bytes, &branch, from, to, Environment::default());
    bytes
}
