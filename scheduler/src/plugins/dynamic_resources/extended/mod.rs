//! Extended resources that devices back.
//!
//! On a node that does not offer such a resource itself, a pod gets devices of the class that backs
//! it, through a claim that the scheduler makes. That claim differs with what a node offers. It exists
//! only in memory until PreBind, and is deleted if the attempt fails.
//!
//! | File | Its part |
//! |---|---|
//! | `claim` | The claim, its name, and the nodes on which it is needed. |
//! | `requests` | The claim's requests, and which container uses which. |
//! | `publication` | Creates the claim, names it in the pod's status, and deletes it. |
//! | `counts` | How many of a class's devices each node has, for the scores of resources. |

mod claim;
mod counts;
mod publication;
mod requests;

pub(in crate::plugins) use self::counts::DeviceCounts;
pub(super) use self::{
    claim::{ExtendedClaim, TRIAL_NAME, backed, by_need, may_be_made_for, needed_on, unique_name},
    publication::{Publication, Step, check_need, deletion, leftover},
};
