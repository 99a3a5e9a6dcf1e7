//! When a replica may write the Lease, and what it writes.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};

pub(super) struct Candidate {
    lease_name: String,
    identity: String,
    duration: Duration,
    other_holder: Option<OtherHolder>,
}

/// Another replica's claim, and when it runs out by our own clock.
struct OtherHolder {
    claim: LeaseSpec,
    expires: Instant,
}

impl Candidate {
    pub(super) fn new(lease_name: &str, identity: String, duration: Duration) -> Self {
        Self { lease_name: lease_name.to_owned(), identity, duration, other_holder: None }
    }

    /// What to write in place of `current` so as to lead, unless another replica may still be
    /// leading.
    pub(super) fn claim(
        &mut self,
        current: Option<Lease>,
        now: Instant,
        wall: Timestamp,
    ) -> Option<Lease> {
        match current.as_ref().map(|lease| lease.spec.as_ref()) {
            // The holder of a deleted Lease may not have noticed and may still be writing, so its
            // last claim must still run out.
            None => {}
            Some(Some(spec)) if holder(spec).is_some_and(|holder| holder != self.identity) => {
                self.observe(spec, now)
            }
            Some(_) => self.other_holder = None,
        }
        if self.other_holder.as_ref().is_some_and(|other_holder| now < other_holder.expires) {
            return None;
        }

        let mut lease = current.unwrap_or_default();
        lease.metadata.name = Some(self.lease_name.clone());
        let spec = lease.spec.get_or_insert_default();
        if holder(spec) != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(MicroTime(wall));
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(MicroTime(wall));
        spec.lease_duration_seconds = self.duration.as_secs().try_into().ok();
        Some(lease)
    }

    /// `current` without a holder, if it is ours.
    pub(super) fn release(&self, mut current: Lease) -> Option<Lease> {
        current.spec.as_mut()?.holder_identity.take_if(|holder| *holder == self.identity)?;
        Some(current)
    }

    fn observe(&mut self, claim: &LeaseSpec, now: Instant) {
        if self.other_holder.as_ref().is_none_or(|other_holder| other_holder.claim != *claim) {
            let stated = claim.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
            let expires = now + stated.map_or(self.duration, Duration::from_secs) * 7 / 8;
            self.other_holder = Some(OtherHolder { claim: claim.clone(), expires });
        }
    }
}

fn holder(spec: &LeaseSpec) -> Option<&str> {
    spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidate(identity: &str) -> Candidate {
        Candidate::new("berth", identity.into(), Duration::from_secs(15))
    }

    /// A Lease of 10 seconds, renewed at `renewed` by its holder's clock.
    fn held(by: &str, renewed: i64) -> Option<Lease> {
        let spec = LeaseSpec {
            holder_identity: Some(by.into()),
            renew_time: Some(MicroTime(Timestamp::from_second(renewed).unwrap())),
            lease_duration_seconds: Some(10),
            ..LeaseSpec::default()
        };
        Some(Lease { spec: Some(spec), ..Lease::default() })
    }

    #[test]
    fn a_lease_is_claimed_only_when_no_other_replica_can_still_be_leading() {
        const FUTURE: i64 = 4_000_000_000;
        for (case, history) in [
            ("none exists", vec![(0, None, true)]),
            ("it was released", vec![(0, held("b", 0), false), (1, held("", 0), true)]),
            ("it is ours", vec![(0, held("a", 0), true)]),
            (
                "it went stale",
                vec![(0, held("b", 0), false), (8, held("b", 0), false), (10, held("b", 0), true)],
            ),
            (
                "it is renewed",
                vec![(0, held("b", 0), false), (9, held("b", 1), false), (17, held("b", 1), false)],
            ),
            (
                "its holder's clock is ahead",
                vec![(0, held("b", FUTURE), false), (10, held("b", FUTURE), true)],
            ),
            ("it was deleted", vec![(0, held("b", 0), false), (5, None, false), (10, None, true)]),
        ] {
            let (mut us, start) = (candidate("a"), Instant::now());
            for (second, lease, claims) in history {
                let claim = us.claim(lease, start + Duration::from_secs(second), Timestamp::now());
                assert_eq!(claim.is_some(), claims, "{case}, at {second} s");
            }
        }
    }

    #[test]
    fn only_a_change_of_holder_counts_as_a_transition() {
        let claim = |who: &str, lease| {
            candidate(who).claim(lease, Instant::now(), Timestamp::now()).unwrap()
        };
        let transitions = |lease: &Lease| lease.spec.as_ref().unwrap().lease_transitions;
        let renewed = claim("a", Some(claim("a", None)));
        assert_eq!(transitions(&renewed), Some(0));
        assert_eq!(transitions(&claim("b", candidate("a").release(renewed))), Some(1));
    }

    #[test]
    fn another_replicas_lease_is_never_released() {
        assert_eq!(candidate("a").release(held("b", 0).unwrap()), None);
    }
}
