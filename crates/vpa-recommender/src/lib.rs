//! Recommends container resources from their usage, as Vertical Pod Autoscaler's recommender does.
//!
//! ```
//! use core_types::{GIB, Timestamp};
//! use vpa_priority::{Resource, Vpa, WorkloadRef};
//! use vpa_recommender::{Recommender, Sample, Source};
//!
//! let vpa: Vpa = serde_json::from_str(
//!     r#"{"metadata": {"namespace": "shop"}, "spec": {"targetRef": {"kind": "Deployment", "name": "web"}}}"#,
//! )?;
//! let workload = WorkloadRef::new("apps/v1", "Deployment", "web");
//! let source = Source { namespace: &"shop".into(), workload: &workload, pod: &"web-1".into() };
//!
//! let (mut recommender, at) = (Recommender::default(), "2026-01-31T08:00:00Z".parse::<Timestamp>()?);
//! recommender.add_sample(source, &"app".into(), &Sample { resource: Resource::Cpu, amount: 500, at }, at);
//! recommender.add_sample(source, &"app".into(), &Sample { resource: Resource::Memory, amount: GIB, at }, at);
//!
//! let recommendation = recommender.recommend(&vpa).ok_or("no usage")?;
//! assert_eq!(recommendation.containers[0].target.to_string(), "cpu=587m memory=1238659775");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Nothing here reads a clock or the network: each call is given the time.

mod checkpoint;
mod estimate;
mod histogram;
mod history;
mod kill;
mod recommender;
mod settings;
mod status;

pub use checkpoint::{Checkpoint, CheckpointError, CheckpointMetadata, CheckpointSpec, CheckpointStatus};
pub use kill::Kill;
pub use recommender::{Recommender, Sample, Source};
pub use settings::{RecommenderSettings, ResourceSettings};

/// The CustomResourceDefinition of VerticalPodAutoscalerCheckpoint, as YAML.
pub const CRD: &str = include_str!("crd.yaml");
