//! The `autoscaler` program.

/// Reading a cluster makes many small allocations, at which this is faster than the system's, in as much memory.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    autoscaler::Autoscaler::new().run()
}
