//! Writes recordings of `cycles`, with call chains and branch records.

pub const USER: u16 = 2;
pub const KERNEL: u16 = 1;

#[derive(Default)]
pub struct Writer {
    pub records: Vec<u8>,
    /// That of the next record.
    pub time: u64,
}

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

/// A process and its first thread.
fn ids(process: u64) -> u64 {
    process << 32 | process
}

impl Writer {
    pub fn record(&mut self, kind: u32, misc: u16, body: &[u8]) {
        let size = u16::try_from(8 + body.len()).unwrap();
        self.records.extend([&kind.to_le_bytes()[..], &misc.to_le_bytes(), &size.to_le_bytes(), body].concat());
        self.time += 1;
    }

    /// One of the kernel's, other than a sample.
    pub fn note(&mut self, kind: u32, misc: u16, process: u64, body: &[u8]) {
        self.record(kind, misc, &[body, &words(&[ids(process), self.time])].concat());
    }

    pub fn exec(&mut self, process: u64, name: &str) {
        self.note(3, 1 << 13, process, &[words(&[ids(process)]), padded(name)].concat());
    }

    pub fn fork(&mut self, parent: u64, child: u64) {
        self.note(7, 0, child, &words(&[parent << 32 | child, parent << 32 | child, self.time]));
    }

    pub fn map(&mut self, process: u64, [address, size, offset]: [u64; 3], path: &str) {
        let (read_and_execute, private) = (5, 2);
        let fields = words(&[ids(process), address, size, offset, 0, 1, 0, private << 32 | read_and_execute]);
        self.note(10, USER, process, &[fields, padded(path)].concat());
    }

    /// `stack` starts with the sampled address, and `branches` with the earliest.
    pub fn sample(&mut self, mode: u16, process: u64, stack: &[u64], branches: &[(u64, u64)]) {
        let mut fields = vec![stack[0], ids(process), self.time, 1, stack.len() as u64 + 1];
        fields.push(if mode == USER { -512i64 } else { -128 } as u64);
        fields.extend(stack.iter().chain([&(branches.len() as u64)]));
        fields.extend(branches.iter().rev().flat_map(|&(from, to)| [from, to, 0b10]));
        self.record(9, mode, &words(&fields));
    }

    pub fn end_round(&mut self) {
        self.record(68, 0, &[]);
    }

    pub fn file(&self) -> Vec<u8> {
        // The address, thread, time, call chain, period and branches; ids on all records; every branch in user mode.
        let (fields, flags, filter) = (0b1001_0010_0111, 1 << 18, 0b1001);
        let attributes = words(&[80 << 32, 0, 1, fields, 0, flags, 0, 0, 0, filter, 0, 0]);
        let header = words(&[104, 96, 104, 96, 200, self.records.len() as u64, 0, 0, 0, 0, 0, 0]);
        [b"PERFILE2", &header[..], &attributes, &self.records].concat()
    }
}

/// The address, size and offset with which the kernel maps the code of a program that has fixed addresses.
pub fn code_mapping(program: &[u8]) -> [u64; 3] {
    let elf = bolt_web_elf::Elf::parse(program).unwrap();
    let code = elf.loads().find(|segment| segment.is_executable()).unwrap();
    let start = code.address.0 & !0xfff;
    [start, code.end().0.next_multiple_of(0x1000) - start, code.offset.0 & !0xfff]
}

/// Builds `branchy`, and begins a recording in which process 1 runs it.
pub fn with_branchy(sandbox: &bolt_web_tests::Sandbox, cpu: bolt_web_tests::Cpu) -> Writer {
    let options = "-O1 -static -nostdlib -fasynchronous-unwind-tables -Wl,--emit-relocs,--no-relax";
    sandbox.run(&format!("{} {options} $TESTS/suites/samples/fixtures/branchy.c -o branchy", cpu.tool("gcc")));
    let mut writer = Writer::default();
    writer.exec(1, "branchy");
    writer.map(1, code_mapping(&sandbox.read("branchy")), sandbox.path("branchy").to_str().unwrap());
    writer
}
