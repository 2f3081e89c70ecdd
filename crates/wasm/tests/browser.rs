//! The bindings, run as wasm in a browser's worker: `scripts/test wasm`.
#![cfg(target_arch = "wasm32")]

use bolt_web_wasm::Bytes;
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
