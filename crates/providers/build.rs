//! Compiles the gRPC protocols.

fn main() {}
