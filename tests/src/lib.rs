//! Tests across crates that need no cluster.
