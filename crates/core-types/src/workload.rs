//! The objects that own and protect pods.

use std::sync::Arc;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::{Kind, Name, NamespacedName, Node, ObjectKey, Pod, PodShape, Selector};

/// A DaemonSet, whose pods take room on every new node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DaemonSet {
    /// Its namespace and name.
    pub name: NamespacedName,
    /// What its pods' owner references hold.
    pub uid: Name,
    /// The node that its template names, if any.
    pub only_node: Option<Name>,
    /// Its pods, with the tolerations that the DaemonSet controller adds and the requests that limits imply.
    pub shape: Arc<PodShape>,
}

impl DaemonSet {
    /// Whether its controller would put a pod on `node`, whatever room there is.
    pub fn should_run_on(&self, node: &Node) -> bool {
        self.only_node.as_ref().is_none_or(|only| *only == node.name)
            && self.shape.selects(node)
            && self.shape.untolerated(node).is_none()
    }

    /// One of its pods, on no node.
    pub fn pod(&self) -> Pod {
        let owner = crate::Owner { kind: "DaemonSet".into(), name: self.name.name.clone(), uid: self.uid.clone() };
        Pod { owner: Some(Arc::new(owner)), ..Pod::pending(&self.name.name, self.shape.clone()) }
    }
}

/// A ReplicaSet, ReplicationController, StatefulSet or Job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Controller {
    /// Which of those it is.
    pub kind: Kind,
    /// Its namespace and name.
    pub name: NamespacedName,
    /// `spec.replicas`; absent for a Job.
    pub replicas: Option<u32>,
}

/// The controllers that exist, DaemonSets included, with their replica counts.
pub type Controllers = HashMap<ObjectKey, Option<u32>>;

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DisruptionBudget {
    /// Its namespace and name.
    pub name: NamespacedName,
    /// Selects its pods within the namespace.
    pub selector: Selector,
    /// `status.disruptionsAllowed`; 0 while the status lags behind the spec.
    pub disruptions_allowed: u32,
    /// Whether `unhealthyPodEvictionPolicy` is `AlwaysAllow`.
    pub always_allows_unready: bool,
}

impl DisruptionBudget {
    /// Whether `pod` is one of its pods.
    pub fn covers(&self, pod: &Pod) -> bool {
        self.name.namespace == *pod.namespace() && self.selector.matches(pod)
    }
}
