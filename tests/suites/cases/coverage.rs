//! What coverage mode says ran is exactly what edges mode counted.

use std::collections::BTreeMap;

use bolt_web_tests::Sandbox;
use serde_json::Value;

/// Whether each function, block and branch ran, if that is known. A branch that is not listed was not taken.
fn facts(report: &Value) -> BTreeMap<String, Option<bool>> {
    let ran = |count: &Value, at_least: &Value| count.as_u64().or(at_least.as_u64()).map(|count| count > 0);
    let mut facts = BTreeMap::new();
    for function in report["functions"].as_array().unwrap() {
        if function["part_of"].is_null() {
            facts.insert(
                format!("function {}", function["address"]),
                ran(&function["calls"], &function["calls_at_least"]),
            );
        }
        for block in function["blocks"].as_array().unwrap() {
            facts.insert(format!("block {}", block["address"]), ran(&block["count"], &block["at_least"]));
        }
        for branch in function["branches"].as_array().unwrap() {
            let name = format!("{} {} to {}", branch["kind"], branch["from"], branch["to"]);
            facts.insert(name, ran(&branch["count"], &branch["at_least"]));
        }
    }
    facts
}

pub fn compare(sandbox: &Sandbox, module: &str) -> Result<(), String> {
    let [counted, flagged] = ["edges", "coverage"]
        .map(|mode| sandbox.json(&format!("bolt-web-cli report old/{module} {mode} --format json")));
    if flagged["warnings"] != serde_json::json!([]) {
        return Err(format!("coverage: {}", flagged["warnings"]));
    }
    let (counted, flagged) = (facts(&counted), facts(&flagged));
    let differences = counted.keys().chain(flagged.keys()).filter_map(|name| {
        let [expected, found] = [&counted, &flagged].map(|facts| facts.get(name).copied().unwrap_or(Some(false)));
        // Flags can show that what has no counter never ran.
        let is_right = found == expected || expected.is_none() && found == Some(false);
        (!is_right).then(|| format!("{name} of {module}: {found:?}, not {expected:?}"))
    });
    let differences: Vec<String> = differences.take(4).collect();
    if differences.is_empty() { Ok(()) } else { Err(format!("coverage: {}", differences.join("; "))) }
}
