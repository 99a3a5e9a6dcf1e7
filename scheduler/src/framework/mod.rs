//! The contract between the engine and its plugins, and the scheduling cycle that runs them.
//!
//! | File | Its part |
//! |---|---|
//! | `plugin`, `registry`, `plugin_set` | What a plugin is, which exist, and those of one profile. |
//! | `cycle` | The one scheduling cycle. Its stages are in `filtering`, `scoring` and `post_filter`. |
//! | `replies` | What extenders have said, from which a suspended cycle is resumed. |
//! | `observer` | Reads a cycle for `explain`, advice and planners. |
//! | `work`, `surveys` | How plugins count their steps, and what preemption keeps between turns. |
//! | `reserve` | Reserve, Unreserve and PostBind. |

mod advice;
mod attempt;
mod block_max;
mod cache;
mod candidate;
mod change;
mod cycle;
mod decision;
mod diagnosis;
mod error;
mod filtering;
mod input;
mod observer;
mod plugin;
mod plugin_set;
mod post_filter;
mod registry;
mod replies;
mod reserve;
mod sampling;
mod scores;
mod scoring;
mod sieve;
mod surveys;
mod timer;
mod work;

use std::sync::Arc;

use berth_crds::resolved::{Extender, GangArgs, Profile};

pub use self::{
    advice::{Advice, Remedy},
    attempt::Attempt,
    candidate::Candidate,
    change::Change,
    diagnosis::{Rejection, Severity},
    error::PluginError,
    plugin::{Halt, Placement, Plugin, PostFilter, PreFilter, PreScore, Progress, Reads, Resumed},
    registry::{ProfileError, Registry},
    scores::Scores,
    sieve::Sieve,
    surveys::NodeStatus,
};
pub(crate) use self::{
    advice::{Audience, Extent},
    block_max::pick,
    cycle::Cycle,
    decision::{Decision, FitError, Record},
    diagnosis::Diagnosis,
    error::CycleError,
    input::{AllowedNodes, CycleInput, PostFilterFn},
    observer::Observer,
    plugin::{DeviceWait, PluginOutput},
    plugin_set::{MANDATORY_FILTER, PluginId, PluginSet, QUOTA_PLUGIN},
    replies::{Ask, ExtenderError, Replies},
    reserve::Halted,
    sampling::sample_size,
    scores::{Tier, bounds, whole},
    surveys::{Examined, SavedSurveys},
    timer::{PluginTimer, Timing},
};
use self::{cache::ShapeCache, replies::is_interested, scoring::Buffers};
use crate::Pod;

/// One profile's plugins and extenders, and what its cycles keep from one pod to the next.
pub(crate) struct Framework {
    pub(crate) profile: Profile,
    pub(crate) plugins: PluginSet,
    /// The profile's, if it enables Coscheduling. A gang's turn asks for them for each member.
    pub(crate) gangs: Option<GangArgs>,
    extenders: Vec<Arc<Extender>>,
    cache: ShapeCache,
    buffers: Buffers,
    /// Where the next search begins when not all nodes are scored.
    search_start: usize,
}

impl Framework {
    pub(crate) fn new(registry: &Registry, profile: &Profile) -> Result<Self, ProfileError> {
        Ok(Self {
            profile: profile.clone(),
            plugins: PluginSet::new(registry, profile)?,
            gangs: profile.gangs(),
            extenders: profile.extenders.iter().cloned().map(Arc::new).collect(),
            cache: ShapeCache::default(),
            buffers: Buffers::default(),
            search_start: 0,
        })
    }

    /// The replies with which an attempt begins: none yet, from each extender that manages the pod.
    pub(crate) fn extenders_for(&self, pod: &Pod) -> Replies {
        Replies::new(self.extenders.iter().filter(|it| is_interested(it, pod)).cloned().collect())
    }

    /// The extender that binds the pod in the plugins' place.
    pub(crate) fn binder_for(&self, pod: &Pod) -> Option<&Arc<Extender>> {
        self.extenders.iter().find(|it| it.bind_verb.is_some() && is_interested(it, pod))
    }
}

impl Registry {
    /// Whether every plugin of `profile` can be built, without starting a scheduler.
    pub fn check(&self, profile: &Profile) -> Result<(), ProfileError> {
        PluginSet::new(self, profile).map(drop)
    }
}
