//! Trace mode: XRay's interface, and the built-in tracer.

mod api;
mod log;
mod reading;
mod sleep;
