//! The `autoscaler` program.

fn main() -> std::process::ExitCode {
    autoscaler::Autoscaler::new().run()
}
