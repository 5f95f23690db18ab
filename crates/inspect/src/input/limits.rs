//! What input may not exceed. Each limit is far above what the largest supported cluster needs.

/// The bytes of one dump. One of 5,000 nodes and 150,000 pods takes about 2 GiB.
pub const FILE_BYTES: u64 = 16 << 30;
/// The bytes of one object in a dump, and of a whole configuration file. etcd stores at most 1.5 MiB by default.
pub const OBJECT_BYTES: usize = 16 << 20;
/// How deeply YAML may nest.
pub const DEPTH: usize = 100;
/// The bytes that the anchors and aliases of one YAML dump may stand for.
pub const ALIAS_BYTES: usize = 128 << 20;
/// The pods that added manifests may make, together.
pub const ADDED_PODS: usize = 500_000;
