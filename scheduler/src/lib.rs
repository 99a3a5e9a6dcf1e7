//! A Kubernetes scheduling engine that does no I/O.
