//! A Kubernetes scheduling engine that decides as kube-scheduler does, and does no I/O.
//!
//! The [`Engine`] is a state machine. Its driver feeds it [`Input`]s, lets it
//! [`step`](Engine::step), and carries out the [`Effect`]s that it asks for. Time and randomness are
//! inputs too, so the same inputs always give the same decisions. The operator drives it from an API
//! server, and a [`Simulation`] from memory. A [`Shadow`] holds it against another scheduler.
//!
//! To add behaviour, implement [`Plugin`] and add it to a [`Registry`].

mod binding;
mod budget;
mod cluster;
mod commit;
mod diagnostics;
mod engine;
mod events;
mod evictions;
mod expression;
mod extenders;
mod framework;
mod guard;
mod intern;
mod io;
mod metrics;
mod object;
mod planner;
mod plugins;
pub mod preemption;
mod quantity;
mod queue;
mod recent;
mod release;
mod shadow;
mod shares;
mod simulation;
mod state;
mod text;
mod time;

pub use berth_crds::resolved::{ExtensionPoint, Profile};

pub use crate::{
    cluster::{NodeId, NodeSet, View},
    diagnostics::{Eviction, Explanation, RankedNode, RejectedNodes, Report},
    engine::{Engine, Options},
    framework::{
        Advice, Attempt, Change, Halt, Placement, Plugin, PluginError, PostFilter, PreFilter,
        PreScore, ProfileError, Progress, Reads, Registry, Rejection, Remedy, Resumed, Scores,
        Severity, Sieve,
    },
    guard::{Guard, GuardOptions, Refusal, Review},
    intern::Symbol,
    io::{ApiRequest, Effect, Input, Nomination, Note, Outcome, Ticket, extender},
    object::{
        Condition, Kind, KindVersion, Labels, MAX_ANNOTATION_BYTES, Node, Object, ObjectKey, Pod,
        Taint, TaintEffect, Toleration,
    },
    quantity::parse_millis,
    release::{Behavior, ParseReleaseError, Release},
    shadow::{Difference, DifferenceKind, Example, Shadow, ShadowSummary},
    simulation::{Consolidated, Simulation},
    text::listed,
    time::Time,
};
