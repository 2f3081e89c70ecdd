//! The bindings, run as wasm in a browser's worker: `scripts/test wasm`.
#![cfg(target_arch = "wasm32")]

use bolt_web_wasm::{Binary, Bytes, instrument};
use js_sys::{Array, Function, JSON, Reflect};
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use wasm_bindgen_test::*;

wasm_bindgen_test_configure!(run_in_dedicated_worker);

#[wasm_bindgen_test]
fn pieces_join_into_one_file() {
    let mut bytes = Bytes::reserve(5).unwrap();
    bytes.append(b"\x7fE");
    bytes.append(b"LF\x02");
    assert_eq!(bytes.view().to_vec(), b"\x7fELF\x02");
}

#[wasm_bindgen_test]
fn room_that_wasm_cannot_have_is_an_error() {
    assert!(Bytes::reserve(3 << 30).is_err());
}

const SAMPLES: [(&str, &[u8]); 3] = [
    ("x86-64", include_bytes!("../../../web/samples/calculator-x86_64")),
    ("AArch64", include_bytes!("../../../web/samples/calculator-aarch64")),
    ("RISC-V", include_bytes!("../../../web/samples/calculator-riscv64")),
];

fn from_json<T: Tsify>(json: &str) -> Ts<T> {
    Ts::new_unchecked(JSON::parse(json).unwrap())
}

fn field(value: impl Into<JsValue>, name: &str) -> JsValue {
    Reflect::get(&value.into(), &name.into()).unwrap()
}

#[wasm_bindgen_test]
fn each_cpus_sample_is_instrumented_into_a_file_that_passes_the_checks() {
    for (machine, sample) in SAMPLES {
        let done = instrument(Bytes::new(sample.to_vec()), from_json(r#"{"name": "sample"}"#), None, None).unwrap();
        assert!(field(field(done.summary().unwrap(), "totals"), "moved_functions").as_f64() > Some(10.0));

        let output = Binary::open(done.into_output()).unwrap();
        assert_eq!(field(output.summary().unwrap(), "machine"), machine);
        assert_eq!(field(output.summary().unwrap(), "rewritten"), true);
        assert!(output.check().unwrap().into_iter().all(|finding| field(finding, "severity") != "error"));
    }
}

#[wasm_bindgen_test]
fn progress_reaches_the_listener() {
    let reports = Array::new();
    let push = field(&reports, "push").unchecked_into::<Function>().bind0(&reports);
    instrument(Bytes::new(SAMPLES[0].1.to_vec()), from_json("{}"), Some(push), None).unwrap();
    assert!(reports.iter().any(|report| field(report, "stage") == "Copying code"));
}

#[wasm_bindgen_test]
fn addresses_are_hex_strings() {
    let (_, sample) = SAMPLES[0];
    let entry = u64::from_le_bytes(sample[24..32].try_into().unwrap());
    let binary = Binary::open(Bytes::new(sample.to_vec())).unwrap();
    assert_eq!(field(binary.summary().unwrap(), "entry"), format!("{entry:#x}"));
}

#[wasm_bindgen_test]
fn a_bad_request_is_an_error_and_the_file_stays_usable() {
    let (_, sample) = SAMPLES[0];
    let mut binary = Binary::open(Bytes::new(sample.to_vec())).unwrap();
    assert!(binary.relocations(from_json(r#"{"sort": "colour"}"#), 0, 1).is_err());
    assert!(binary.set_edits(vec![from_json(r#"{"op": "remove", "offset": "0x1"}"#)]).is_err());
    assert_eq!(binary.patched().unwrap().view().to_vec(), sample);
}
