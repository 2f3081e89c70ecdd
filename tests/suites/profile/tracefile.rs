//! Reads an lcov tracefile, and holds it to the rules by which genhtml 2 refuses one.

use std::collections::{BTreeMap, BTreeSet};

use bolt_web_tests::Sandbox;

#[derive(Debug, Default)]
pub struct Record {
    pub lines: BTreeMap<u64, u64>,
    /// By name: the line, and the calls.
    pub functions: BTreeMap<String, (u64, u64)>,
    /// By line, how often any of its branches was taken.
    pub branches: BTreeMap<u64, u64>,
}

#[derive(Debug)]
pub struct Tracefile(pub BTreeMap<String, Record>);

impl Tracefile {
    /// That of the sandbox's `prog`, which is also left in `prog.info`.
    #[track_caller]
    pub fn of(sandbox: &Sandbox, options: &str) -> Self {
        let export = format!("bolt-web-cli report prog profiles --format lcov -o prog.info {options}");
        let text = sandbox.run(&format!("{export}; cat prog.info"));
        Self::parse(&sandbox.run("c++filt < prog.info")).0.iter().for_each(|(path, it)| it.check(path, true));
        let tracefile = Self::parse(&text);
        tracefile.0.iter().for_each(|(path, record)| record.check(path, false));
        tracefile
    }

    fn parse(text: &str) -> Self {
        let (mut records, mut path, mut record) = (BTreeMap::new(), "", Record::default());
        for line in text.lines() {
            let (kind, fields) = line.split_once(':').unwrap_or((line, ""));
            let (first, rest) = fields.split_once(',').unwrap_or_default();
            let number = |text: &str| text.parse::<u64>().unwrap();
            match kind {
                "SF" => path = fields,
                "DA" => assert!(record.lines.insert(number(first), number(rest)).is_none(), "{line}"),
                "FN" => {
                    let (start, _) = record.functions.entry(rest.to_owned()).or_insert((number(first), 0));
                    assert_eq!(*start, number(first), "{path}: {rest} starts on two lines");
                }
                "FNDA" => record.functions.get_mut(rest).unwrap().1 += number(first),
                "BRDA" => {
                    let taken = rest.rsplit(',').next().unwrap();
                    *record.branches.entry(number(first)).or_default() += if taken == "-" { 0 } else { number(taken) };
                }
                "end_of_record" => assert!(records.insert(path.to_owned(), std::mem::take(&mut record)).is_none()),
                _ => {}
            }
        }
        Self(records)
    }

    /// The record of the one file with that name.
    #[track_caller]
    pub fn file(&self, name: &str) -> &Record {
        let found = Vec::from_iter(self.0.iter().filter(|(path, _)| path.rsplit('/').next() == Some(name)));
        assert_eq!(found.len(), 1, "{name} in {:?}", self.0.keys());
        found[0].1
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.keys().filter_map(|path| path.rsplit('/').next()).collect()
    }
}

impl Record {
    #[track_caller]
    pub fn calls(&self, function: &str) -> u64 {
        self.functions.get(function).unwrap_or_else(|| panic!("no {function} in {:?}", self.functions)).1
    }

    /// A function reaches to the next one. With names demangled, genhtml passes over lambdas.
    fn check(&self, path: &str, is_demangled: bool) {
        let functions = self.functions.iter().filter(|(name, _)| !is_demangled || !name.contains("{lambda("));
        let starts: BTreeSet<u64> = functions.map(|(_, &(line, _))| line).collect();
        for (&start, &end) in starts.iter().zip(starts.iter().skip(1).chain([&u64::MAX])) {
            let is_called = self.functions.values().any(|&(line, calls)| line == start && calls > 0);
            assert!(self.lines.range(start..end).next().is_some(), "{path}:{start}: a function has no line");
            let has_hit = self.lines.range(start..end).any(|(_, &count)| count > 0);
            assert_eq!(is_called, has_hit, "{path}:{start}: a function and its lines disagree");
        }
        for (line, &taken) in &self.branches {
            let is_hit = self.lines.get(line).map(|&count| count > 0);
            assert_eq!(is_hit, Some(taken > 0), "{path}:{line}: a line and its branches disagree");
        }
    }
}
