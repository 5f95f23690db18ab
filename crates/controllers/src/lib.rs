//! The control loops, and the HTTP endpoints and signal handling that they share.

pub mod federation;
pub mod http;
mod leading;
mod metrics;
pub mod nodes;
pub mod shutdown;
pub mod vertical;

fn now() -> core_types::Timestamp {
    std::time::SystemTime::now().into()
}
