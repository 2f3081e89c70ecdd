//! A damaged file opens as far as it can.

use bolt_web_tests::sandbox;

#[test]
fn a_truncated_file_opens_but_is_not_edited() {
    let sandbox = sandbox!();
    let count = |file: &str| sandbox.json(&format!("bolt-web-cli inspect {file} --json"))["relocation_count"].take();
    let listing = sandbox.json("head -c -100 /bin/ls > cut; bolt-web-cli inspect cut --json");
    assert!(listing["diagnostics"][0].as_str().unwrap().contains("truncated"));
    assert_eq!(count("cut"), count("/bin/ls"));
    sandbox.write("edits.json", r#"[{"op": "add-import", "symbol": "new"}]"#);
    assert!(sandbox.refusal("bolt-web-cli patch cut edits.json -o out").contains("damaged"));
}
