fn main() -> std::process::ExitCode {
    runner::main(&runner::Registry::default())
}
