//! A throwaway Kubernetes control plane, and what tests need to drive schedulers on it.
//!
//! ```text
//! World ─ leases ─► ControlPlane ─ etcd, kube-apiserver ─┐
//!   │                    └─ Api: JSON in, JSON out       ├─ Sandbox: one folder, one process group
//!   └─ starts ────► Scheduler ─ berth or kube-scheduler ─┘
//! ```
//!
//! Everything listens on loopback. Unless a test starts [`Controllers`], no kubelet or controller
//! runs: a node is only an object, a bound pod never starts, and whoever creates an object also
//! writes its status.
//!
//! The interface blocks, so that a test reads from top to bottom. [`World`] is the tests' side of it
//! and panics when an expectation fails; the layers below return errors.

mod api;
mod control_plane;
mod controllers;
pub mod guard;
pub mod manifests;
pub mod objects;
mod port;
pub mod programs;
pub mod realistic;
mod sandbox;
mod scheduler;
pub mod wait;
mod watch;
mod world;

pub use api::{Api, runtime, status_code};
pub use control_plane::ControlPlane;
pub use controllers::Controllers;
pub use objects::Object;
pub use port::Port;
pub use sandbox::{Process, Sandbox, Signal};
pub use scheduler::{Berth, KubeScheduler, Metrics, Scheduler};
pub use watch::Watch;
pub use world::World;
