#![no_main]

bolt_web_fuzz::target!(TRACE);
