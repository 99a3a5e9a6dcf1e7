//! Who holds room on each node, with the bindings that have passed and that no watch has shown yet.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{
    GuardOptions, Refusal, Review,
    refusal::{Holder, IgnoredResources},
    room::Room,
};
use crate::{ObjectKey, Pod, Symbol, Time, intern::Map};

/// Nobody reports a binding that fails after its review. The API server abandons a write after 34
/// seconds, and the rest is for the watch to show one that succeeded at the last moment.
const ADMISSION_LIFETIME: Duration = Duration::from_secs(40);
/// How long room is held once a pod's binding seems to have failed. It is not freed at once, because
/// what failed may have been an earlier binding than the one that is admitted now.
const LIFETIME_AFTER_FAILURE: Duration = Duration::from_secs(3);
/// How long room is kept for a refused pod's next binding. kube-scheduler backs off for up to 10
/// seconds.
const RESERVATION_LIFETIME: Duration = Duration::from_secs(15);

pub(super) type Uid = Box<str>;

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) options: GuardOptions,
    pub(super) ignored: IgnoredResources,
    pub(super) judges_until: Time,
    /// The engine's view of each node that it knows.
    pub(super) rooms: Map<Symbol, Room>,
    pub(super) unbound: Map<ObjectKey, Arc<Pod>>,
    admissions: Map<Uid, Admission>,
    admitted_to: Map<Symbol, Vec<Arc<Pod>>>,
    expiries: BTreeSet<(Time, Uid)>,
    /// The pods whose admission has begun or ended since the engine last asked.
    changes: BTreeSet<Uid>,
    /// The pods that were refused since the engine last asked, each with the node.
    refused: BTreeMap<Uid, (Pod, Symbol)>,
}

/// A binding that has passed, or that will.
#[derive(Clone)]
pub(super) struct Admission {
    pub(super) pod: Arc<Pod>,
    pub(super) node: Symbol,
    expires: Time,
    /// The room is kept for a binding that has not been sent yet.
    is_reservation: bool,
}

impl Admission {
    fn new(pod: &Pod, node: Symbol, expires: Time) -> Self {
        // A gang's members are counted from the watch alone.
        let pod = Arc::new(Pod { gang: None, ..pod.clone() });
        Self { pod, node, expires, is_reservation: false }
    }
}

/// Room that a plan is about to take.
pub(super) struct Booking<'a> {
    pub(super) pod: &'a Arc<Pod>,
    pub(super) node: Symbol,
    pub(super) is_nomination: bool,
}

impl Ledger {
    pub(super) fn judge(&mut self, now: Time, pod: &Pod, node: &Symbol) -> Review {
        // The engine does this too, but takes no step while its writes are backed up.
        self.release_expired(now);
        if self.options.exempt_schedulers.iter().any(|name| name == pod.scheduler_name()) {
            return Review::Exempt;
        }
        let is_reserved = |it: &Admission| it.is_reservation && it.node == *node;
        match self.rooms.get(node).filter(|_| now < self.judges_until && can_be_bound(pod)) {
            None => Review::Unjudged,
            // The engine's own binding, which an extender may send under another user's name.
            Some(room) if room.holds(pod) => Review::Admitted,
            Some(_) if self.admissions.get(&pod.uid).is_some_and(is_reserved) => Review::Admitted,
            Some(room) => {
                self.refusal(pod, room, |_| true).map_or(Review::Admitted, Review::Refused)
            }
        }
    }

    pub(super) fn admit(&mut self, now: Time, pod: &Pod, node: Symbol) {
        if !can_be_bound(pod) || self.rooms.get(&node).is_some_and(|room| room.holds(pod)) {
            return;
        }
        // A scheduler binds a pod again only after it has failed to. If that keeps happening, as when
        // another webhook refuses the pod, its attempts must not hold the room for ever.
        let has_failed = self.admissions.get(&pod.uid).is_some_and(|it| !it.is_reservation);
        let lifetime = if has_failed { LIFETIME_AFTER_FAILURE } else { ADMISSION_LIFETIME };
        self.insert(Admission::new(pod, node, now + lifetime));
    }

    pub(super) fn note_refusal(&mut self, pod: &Pod, node: Symbol) {
        self.refused.insert(pod.uid.clone(), (pod.clone(), node));
    }

    /// Keeps room for each pod that was refused only for the sake of holders that give way to it.
    pub(super) fn reserve_for_refused(
        &mut self,
        now: Time,
        gives_way: impl Fn(&Pod, &Pod) -> bool,
    ) {
        while let Some((_, (pod, node))) = self.refused.pop_first() {
            let stays = |holder: &Pod| !gives_way(holder, &pod);
            let fits_instead = |room: &Room| {
                !room.placed.iter().all(|holder| stays(holder))
                    && self.refusal(&pod, room, stays).is_none()
            };
            if self.rooms.get(&node).is_some_and(fits_instead) {
                let admission = Admission::new(&pod, node, now + RESERVATION_LIFETIME);
                self.insert(Admission { is_reservation: true, ..admission });
            }
        }
    }

    /// Replaces the pod's earlier admission, if it has one.
    fn insert(&mut self, admission: Admission) {
        let uid = admission.pod.uid.clone();
        self.release(&uid);
        self.admitted_to.entry(admission.node.clone()).or_default().push(admission.pod.clone());
        self.expiries.insert((admission.expires, uid.clone()));
        self.changes.insert(uid.clone());
        self.admissions.insert(uid, admission);
    }

    /// Cuts a pod's admission short if its scheduler has reported an error since the review.
    pub(super) fn note_status(&mut self, now: Time, pod: &Pod) {
        let sent = self.admissions.get_mut(&pod.uid).filter(|it| !it.is_reservation);
        let Some(admission) = sent else { return };
        let is_error = pod.unscheduled.as_ref().is_some_and(|it| &*it.reason == "SchedulerError");
        if is_error && pod.unscheduled != admission.pod.unscheduled {
            self.expiries.remove(&(admission.expires, pod.uid.clone()));
            admission.expires = admission.expires.min(now + LIFETIME_AFTER_FAILURE);
            self.expiries.insert((admission.expires, pod.uid.clone()));
        }
    }

    /// Ends a pod's admission, if it has one.
    pub(super) fn release(&mut self, uid: &str) {
        self.refused.remove(uid);
        let Some((uid, Admission { node, expires, .. })) = self.admissions.remove_entry(uid) else {
            return;
        };
        if let Some(pods) = self.admitted_to.get_mut(&node) {
            pods.retain(|pod| pod.uid != uid);
            if pods.is_empty() {
                self.admitted_to.remove(&node);
            }
        }
        self.expiries.remove(&(expires, uid.clone()));
        self.changes.insert(uid);
    }

    pub(super) fn release_expired(&mut self, now: Time) {
        while self.next_expiry().is_some_and(|expires| expires <= now)
            && let Some((_, uid)) = self.expiries.pop_first()
        {
            self.release(&uid);
        }
    }

    pub(super) fn release_all(&mut self) {
        self.refused.clear();
        while let Some((_, uid)) = self.expiries.pop_first() {
            self.release(&uid);
        }
    }

    pub(super) fn next_expiry(&self) -> Option<Time> {
        self.expiries.first().map(|(expires, _)| *expires)
    }

    /// Each pod whose admission has changed since the last call, with the one that it has now.
    pub(super) fn take_changes(&mut self) -> BTreeMap<Uid, Option<Admission>> {
        let changes = std::mem::take(&mut self.changes).into_iter();
        changes.map(|uid| (uid.clone(), self.admissions.get(&uid).cloned())).collect()
    }

    /// Takes room for a plan, unless a pod that was admitted while it was made has taken that room.
    /// A failure may leave a part booked, until the nodes are copied again.
    pub(super) fn book(&mut self, bookings: &[Booking<'_>], victims: &BTreeSet<&str>) -> bool {
        // Other nodes are as the planner saw them, and its profile may overcommit them on purpose.
        let unforeseen = self.changes.iter().filter_map(|uid| self.admissions.get(uid));
        let contested: BTreeSet<_> = unforeseen.map(|it| it.node.clone()).collect();
        bookings.iter().all(|Booking { pod, node, is_nomination }| {
            let stays = |other: &Pod| !victims.contains(other.uid());
            let room = self.rooms.get(node).filter(|_| contested.contains(node));
            if room.is_some_and(|room| self.refusal(pod, room, stays).is_some()) {
                return false;
            }
            if let Some(room) = self.rooms.get_mut(node) {
                room.nominated.retain(|other| other.uid != pod.uid);
                let pods = if *is_nomination { &mut room.nominated } else { &mut room.placed };
                pods.push(Arc::clone(pod));
            }
            true
        })
    }

    fn refusal(&self, pod: &Pod, room: &Room, stays: impl Fn(&Pod) -> bool) -> Option<Refusal> {
        let admitted = self.admitted_to.get(&room.node.name).into_iter().flatten();
        let others: Vec<_> = (room.holders_before(pod))
            .chain(admitted.map(|other| (Holder::Admitted, &**other)))
            .filter(|(_, other)| other.uid != pod.uid && stays(other))
            .collect();
        Refusal::find(pod, &room.node, &others, &self.ignored)
    }
}

/// The API server refuses to bind any other pod, now and later.
pub(super) fn can_be_bound(pod: &Pod) -> bool {
    pod.node_name.is_none() && !pod.terminating && !pod.finished
}
