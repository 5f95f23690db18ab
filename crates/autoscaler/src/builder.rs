//! The builder through which the program, or an embedder, puts an autoscaler together.

use std::process::ExitCode;

/// The whole program, with every flag and subcommand.
#[derive(Default)]
pub struct Autoscaler {
    pub(crate) federation_allocator: Option<Box<dyn federation_hpa::Allocator>>,
}

impl Autoscaler {
    /// The autoscaler as it ships.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shares the bounds of every federated HPA whose spec names no allocator, in place of `Demand`.
    pub fn federation_allocator(mut self, allocator: impl federation_hpa::Allocator + 'static) -> Self {
        self.federation_allocator = Some(Box::new(allocator));
        self
    }

    /// Reads the process's command line and does what it says.
    pub fn run(self) -> ExitCode {
        // rustls panics if an embedder's dependencies bring a second provider and none is chosen. Their choice stands.
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is the provider that kube uses")]
        rustls::crypto::ring::default_provider().install_default().ok();
        crate::commands::run(self, std::env::args_os())
    }
}
