//! Recordings by perf: real ones held against `perf report`, and written ones for what this machine cannot record.

mod branches;
mod recorded;
mod writer;
mod written;

use std::collections::BTreeMap;

use serde_json::Value;

/// The samples of each of a report's `modules` or `functions` that has any, by name.
fn samples(report: &Value, list: &str) -> BTreeMap<String, u64> {
    let mut all = BTreeMap::new();
    for item in report[list].as_array().unwrap().iter().filter(|item| item["samples"] != 0) {
        let name = [&item["module"], &item["name"]].into_iter().filter_map(Value::as_str);
        *all.entry(Vec::from_iter(name).join(" ")).or_default() += item["samples"].as_u64().unwrap();
    }
    all
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part} is not in:\n{text}");
}
