//! Tells a gang's verdict without acting on it.

use super::{
    search::{Request, Verdict},
    shortfall,
    turn::{awaiting_victims, to_members},
};
use crate::{
    Engine, Pod, Time,
    engine::explain::{Eviction, Explanation},
    framework::counted,
};

impl Engine {
    /// Adds a pod's gang to what was worked out for the pod alone, and lets it overrule that.
    pub(in crate::engine) fn explain_gang(
        &mut self,
        now: Time,
        pod: &Pod,
        about: &mut Explanation,
    ) {
        let Some((gang, _)) = self.gang_timeout(pod) else { return };
        self.now = now;
        let strength = self.cluster.gangs.roster(&gang).strength();
        if self.missing_members(&gang) == Some(0) {
            let members = counted(strength, "member");
            about.gang = Some(format!("gang {gang}: it has started, with {members}."));
            return;
        }

        let members = to_members(self.waiting_members(&gang));
        about.preemption = None;
        let (why, starts) = match self.muster(&gang) {
            Err(why) => (format!("{why} It has {}.", strength + members.len()), false),
            Ok((terms, needed)) => {
                let request = Request { gang: &gang, terms: &terms, members: &members, needed };
                match self.trial(0).judge(request) {
                    Verdict::Start(_) => (format!("{0} of {0} fit.", terms.quorum), true),
                    Verdict::MakeRoom(layout) => {
                        let own = layout.seats.iter().find(|seat| seat.pod.key == pod.key);
                        about.preemption = own.and_then(|seat| {
                            let victims = seat.eviction.as_ref()?.victims().iter();
                            let victims = victims.map(|victim| victim.key.to_string()).collect();
                            Some(Eviction { node: seat.node.to_string(), victims })
                        });
                        (awaiting_victims(request), false)
                    }
                    Verdict::Short(layout) => {
                        (shortfall::in_nodes(&self.cluster, request, &layout), false)
                    }
                    Verdict::ShortInTotal(why) => (why, false),
                }
            }
        };
        about.gang = Some(format!("gang {gang}: {why}"));
        if !starts {
            about.message.clone_from(&about.gang);
        }
    }
}
