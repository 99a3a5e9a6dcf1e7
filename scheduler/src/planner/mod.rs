//! Planners decide what a pod's turn comes to, and give that as a [`Plan`].
//!
//! A planner runs the scheduling cycle, once or in [`Trial`]s, and leaves the cluster and the queues
//! as it found them. Only the commit of its plan changes them.

mod consolidation;
mod contract;
mod gang;
mod plan;
mod planners;
mod pod;
mod quota;
mod trial;
mod turn;
mod unfinished;

pub(crate) use self::{
    consolidation::{Findings, survey_at_once},
    contract::{Planner, Shortage, UnitForecast},
    gang::gang_timeout,
    plan::{Move, Plan, Unit},
    planners::Planners,
    pod::failure_of,
    quota::describe_quota,
    trial::{Obstacle, Trial},
    turn::{Context, Resumption, Turn},
};
