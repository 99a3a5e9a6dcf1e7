//! The points of the scheduling framework at which plugins run.

use std::fmt;

/// A place in the scheduling cycle at which plugins run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ExtensionPoint {
    /// Holds a pod back from the queue.
    PreEnqueue,
    /// Orders the queue.
    QueueSort,
    /// Looks at the pod once, before any node.
    PreFilter,
    /// Rejects nodes.
    Filter,
    /// Runs when no node is left.
    PostFilter,
    /// Looks at the pod once, before scoring.
    PreScore,
    /// Ranks the nodes that are left.
    Score,
    /// Sets aside what the pod needs on the chosen node.
    Reserve,
    /// Allows, delays or refuses the binding.
    Permit,
    /// Prepares what must exist before the binding.
    PreBind,
    /// Binds the pod.
    Bind,
    /// Learns that the pod is bound.
    PostBind,
}

impl ExtensionPoint {
    /// Every point, in the order in which a pod passes them.
    pub const ALL: &[Self] = &[
        Self::PreEnqueue,
        Self::QueueSort,
        Self::PreFilter,
        Self::Filter,
        Self::PostFilter,
        Self::PreScore,
        Self::Score,
        Self::Reserve,
        Self::Permit,
        Self::PreBind,
        Self::Bind,
        Self::PostBind,
    ];

    /// Its key under `spec.plugins`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::PreEnqueue => "preEnqueue",
            Self::QueueSort => "queueSort",
            Self::PreFilter => "preFilter",
            Self::Filter => "filter",
            Self::PostFilter => "postFilter",
            Self::PreScore => "preScore",
            Self::Score => "score",
            Self::Reserve => "reserve",
            Self::Permit => "permit",
            Self::PreBind => "preBind",
            Self::Bind => "bind",
            Self::PostBind => "postBind",
        }
    }
}

impl fmt::Display for ExtensionPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
