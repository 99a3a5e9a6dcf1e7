//! What the engine asks extenders, and what they can reply.
//!
//! The engine knows neither HTTP nor whole objects. It emits
//! [`Effect::Consult`](crate::Effect::Consult), and its driver must answer each with
//! [`Input::Replied`](crate::Input::Replied), within the extender's timeout: other pods that need the
//! same extender wait for that. The engine checks a reply against what it offered.

use std::{collections::BTreeMap, sync::Arc};

pub use berth_crds::resolved::Extender;

use crate::{Pod, Symbol};

/// One call to an extender about one pod.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// Whom to ask. It has the verb for the question.
    pub extender: Arc<Extender>,
    /// The pod that is being scheduled.
    pub pod: Arc<Pod>,
    /// What to ask.
    pub question: Question,
}

/// What an extender is asked before a pod has a node.
#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    /// Which of these nodes take the pod?
    Filter(Vec<Symbol>),
    /// How good is each of these nodes?
    Prioritize(Vec<Symbol>),
    /// Which of these evictions may make room for it?
    Preempt(Vec<Plan>),
}

/// The pods whose eviction would make room on a node.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The node.
    pub node: Symbol,
    /// The victims, the most important first. There are none if only an extender rejects the node.
    pub victims: Vec<Arc<Pod>>,
    /// How many of them a disruption budget would rather keep.
    pub budget_violations: usize,
    /// The node's other pods that a reply may add to the victims.
    pub(crate) addable: Vec<Arc<Pod>>,
}

/// An extender's answer to the [`Question`] of the same name. Nodes are given by their names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// Only `kept` decides. The maps give reasons.
    Filter {
        /// The nodes that take the pod.
        kept: Vec<String>,
        /// Why other nodes do not.
        failed: BTreeMap<String, String>,
        /// As `failed`, for nodes that no eviction would open. It takes precedence.
        unresolvable: BTreeMap<String, String>,
    },
    /// Scores, which are meant to be from 0 to 10. A node that is left out gets 0.
    Prioritize(Vec<(String, i64)>),
    /// The nodes that are still candidates, each with its victims' UIDs and the number of budget
    /// violations. It may add pods of that node that the profile lets the pod evict.
    Preempt(BTreeMap<String, (Vec<String>, usize)>),
}
