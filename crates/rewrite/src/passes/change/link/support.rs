//! The pass's own code, as `crates/runtime/change/support/build.sh` leaves it: for each CPU, one object file.
//!
//! A *template* is a section of that which is linked anew for each use, with its own values for its undefined symbols.
//! So every thunk makes direct calls and has its unwind rules, and no instruction is encoded here.

use bolt_web_elf::abi;
use bolt_web_isa::Isa;

use super::{Area, Linker, Object, Placed, Value};
use crate::passes::change::Problem;

/// What a thunk reads. `support.h` explains the fields.
#[derive(Default)]
pub struct Constants {
    pub value: u64,
    pub window: u32,
    pub doubtful: u32,
    pub signature: Vec<u8>,
}

pub(super) fn object(machine: abi::Machine) -> Object<'static> {
    let bytes: &[u8] = match machine {
        abi::EM_X86_64 => include_bytes!("../blobs/x86_64.o"),
        abi::EM_AARCH64 => include_bytes!("../blobs/aarch64.o"),
        _ => include_bytes!("../blobs/riscv64.o"),
    };
    Object::parse(bytes).expect("the support code is an object file")
}

impl Linker {
    /// Adds a template that stands in front of a function, or is called by a probe.
    pub fn thunk<I: Isa>(
        &mut self,
        template: &str,
        name: &[&[u8]],
        target: Value,
        Constants { value, window, doubtful, signature }: Constants,
    ) -> Result<Value, Problem> {
        let bytes = [&value.to_le_bytes()[..], &window.to_le_bytes(), &doubtful.to_le_bytes(), &signature].concat();
        let constants = Value::Added(self.add_bytes(Area::Constants, 8, bytes), 0);
        self.template::<I>(template, Area::Thunks, name, &[("target", target), ("constants", constants)])
    }

    /// `name` is that of its symbol, in parts. Without any, it gets none.
    pub fn template<I: Isa>(
        &mut self,
        template: &str,
        area: Area,
        name: &[&[u8]],
        bindings: &[(&str, Value)],
    ) -> Result<Value, Problem> {
        let section = self.support.elf.section_named(&format!(".text.template.{template}"));
        let (index, size) = section.map(|it| (it.index, it.size)).expect("the support code has this template");
        let start = Value::Added(self.add_support::<I>(index, Some(area), bindings)?, 0);
        self.functions.extend((!name.is_empty()).then(|| (name.concat(), start, size)));
        Ok(start)
    }

    /// What stands in for one of libgcc's `__aarch64_ldadd8_relax` and its kin, if `name` is one.
    pub fn atomic_helper<I: Isa>(&mut self, name: &str) -> Option<Result<Value, Problem>> {
        let own = format!("bolt_web_{}", name.strip_prefix("__aarch64_")?.split('_').next()?);
        self.support.elf.symbols.named(own.as_bytes()).map(|_| self.support_function::<I>(&own))
    }

    pub fn support_function<I: Isa>(&mut self, name: &str) -> Result<Value, Problem> {
        let symbol = self.support.elf.symbols.named(name.as_bytes()).expect("the support code has this function");
        Ok(Value::Added(self.add_support::<I>(symbol.section.unwrap_or(0), None, &[])?, symbol.value))
    }

    /// Links a section and all that it refers to. Only a template has an area of its own; the rest is linked once.
    fn add_support<I: Isa>(
        &mut self,
        index: u32,
        area: Option<Area>,
        bindings: &[(&str, Value)],
    ) -> Result<usize, Problem> {
        if let Some(&piece) = self.shared.get(&index) {
            return Ok(piece);
        }
        let (support, mut placed) = (self.support.clone(), Placed::default());
        let section = &support.elf.sections[index as usize];
        let piece = self.place_section(&support, section, area.unwrap_or(Area::Code))?;
        placed.sections.insert(index, piece);
        if let Some(frames) = support.elf.section_named(".eh_frame").filter(|_| section.is_executable()) {
            placed.sections.insert(frames.index, self.place_section(&support, frames, Area::Frames)?);
        }
        if area.is_none() {
            self.shared.insert(index, piece);
            for function in support.elf.symbols.iter().filter(|it| it.is_function() && it.section == Some(index)) {
                let name = [b"bolt_web_", function.name.strip_prefix(b"bolt_web_").unwrap_or(function.name)].concat();
                self.functions.push((name, Value::Added(piece, function.value), function.size));
            }
        }
        self.resolve::<I>(&support, &placed, &mut |linker, symbol| match symbol.section {
            Some(other) => Ok(Some(Value::Added(linker.add_support::<I>(other, None, &[])?, symbol.value))),
            None => Ok(bindings.iter().find(|(name, _)| name.as_bytes() == symbol.name).map(|&(_, value)| value)),
        })?;
        Ok(piece)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn the_objects_are_built_from_the_present_sources() {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../runtime/change/support/build.sh");
        let hash = Command::new(script).arg("--hash").output().unwrap().stdout;
        assert_eq!(String::from_utf8(hash).unwrap(), include_str!("../blobs/sources.sha256"), "run {script}");
    }
}
