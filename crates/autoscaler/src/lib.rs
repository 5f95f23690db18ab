//! Kubernetes node, vertical and federated autoscaling.
