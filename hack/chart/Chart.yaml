apiVersion: v2
name: autoscaler
description: Kubernetes node, vertical and federated autoscaling
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
