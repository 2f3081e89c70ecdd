fn main() -> std::process::ExitCode {
    bolt_web_cli::main()
}
