#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| lakereflex_fuzz::run(input));
