//! A Kubernetes scheduling engine that decides as kube-scheduler does, and does no I/O.
//!
//! The [`Engine`] is a state machine. Its driver feeds it [`Input`]s, lets it
//! [`step`](Engine::step), and carries out the [`Effect`]s that it asks for. Time and randomness are
//! inputs too, so the same inputs always give the same decisions. The operator drives it from an API
//! server, and a [`Simulation`] from memory.
//!
//! To add behaviour, implement [`Plugin`] and add it to a [`Registry`].

mod cluster;
mod engine;
mod expression;
pub mod extender;
mod framework;
mod intern;
mod object;
mod plugins;
pub mod preemption;
mod simulated_claims;
mod simulated_volumes;
mod simulation;
mod time;

pub use berth_crds::resolved::{ExtensionPoint, Profile};

pub use crate::{
    cluster::{NodeId, NodeSet, View},
    engine::{
        ApiRequest, Condition, Effect, Engine, Eviction, Explanation, Input, Nomination, Note,
        Options, Outcome, RankedNode, RejectedNodes, Report, Ticket,
    },
    framework::{
        Advice, Attempt, Change, Halt, Placement, Plugin, PluginError, PostFilter, PreFilter,
        PreScore, ProfileError, Progress, Reads, Registry, Rejection, Resumed, Scores, Severity,
        Sieve,
    },
    intern::Symbol,
    object::{Kind, Labels, MAX_ANNOTATION_BYTES, Node, Object, ObjectKey, Pod},
    simulation::Simulation,
    time::Time,
};
