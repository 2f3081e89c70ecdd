//! Inspects, edits, instruments and optimises Linux ELF files.

pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::SUCCESS
}
