//! The bolt-web core for browsers and Node.js.
