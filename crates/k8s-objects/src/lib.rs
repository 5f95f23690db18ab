//! Slim Kubernetes wire types and their conversion to the model.
