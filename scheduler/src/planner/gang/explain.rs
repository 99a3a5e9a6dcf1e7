//! Says what a gang's turn would come to.

use super::{
    agreement,
    members::{Request, check_ready, in_placement_order, pending},
    screening::Screenings,
    search::{GangFit, Search},
    shortfall,
    starvation::timeout_of,
};
use crate::{
    Pod,
    object::GangKey,
    planner::{
        contract::{Shortage, UnitForecast},
        turn::Context,
    },
    text::counted,
};

pub(super) fn forecast(
    gang: &GangKey,
    pod: &Pod,
    screenings: &Screenings,
    context: &mut Context<'_>,
) -> Option<UnitForecast> {
    let (cluster, schedulers) = (&*context.cluster, &*context.schedulers);
    let placed = cluster.gangs.members(gang).placed();
    let waits =
        |why: String, preemption| UnitForecast::Waits(format!("gang {gang}: {why}"), preemption);
    let has_started = cluster.missing_members(gang) == Some(0);
    let others = pending(gang, cluster, schedulers).filter(|_| !has_started).map(|it| &*it.pod);
    if let Err(error) = agreement::check(gang, others.chain([pod]), cluster) {
        return Some(waits(error, None));
    } else if has_started {
        let text = format!("gang {gang}: it has started, with {}.", counted(placed, "member"));
        return (cluster.gang(gang)?.min_member > 0).then_some(UnitForecast::Alone(text));
    }
    let entries = pending(gang, cluster, schedulers);
    let (spec, needed) = match check_ready(gang, cluster, schedulers) {
        Ok(ready) => ready,
        Err(why) => {
            return Some(waits(format!("{why} It has {}.", placed + entries.count()), None));
        }
    };
    let entries = in_placement_order(entries, needed);
    let members: Vec<_> = entries.into_iter().map(|entry| screenings.member(entry)).collect();

    let request = Request { gang, spec: &spec, members: &members, needed };
    let fit = Search::new(request, 0, context.cluster).run(request, None, context);
    Some(match fit.unwrap_or_else(|error| GangFit::Error(error.to_string())) {
        GangFit::Now(layout) => {
            let fit = format!("gang {gang}: {0} of {0} fit", spec.min_member);
            match layout.placements.iter().any(|it| it.member.pod.key == pod.key) {
                true => UnitForecast::Starts(format!("{fit}.")),
                false => UnitForecast::StartsWithout(format!("{fit} without this pod.")),
            }
        }
        GangFit::AfterEvictions(layout) => {
            let own = layout.placements.into_iter().find(|it| it.member.pod.key == pod.key);
            waits(shortfall::awaiting_victims(request), own.and_then(|it| it.preemption))
        }
        GangFit::TooFew { closest, .. } => {
            let holds_room = members.iter().any(|member| {
                member.pod.nominated_node.is_some()
                    && timeout_of(member, context.schedulers).is_some()
            });
            let why = shortfall::in_nodes(context.cluster, request, &closest, holds_room);
            let shortage = Shortage {
                missing: needed - closest.placements.len(),
                min_member: spec.min_member,
                placed: closest.placements.into_iter().map(|it| (it.member.pod, it.node)).collect(),
                unplaced: closest.unplaced.into_iter().map(|(member, _)| member.pod).collect(),
            };
            UnitForecast::TooFew(format!("gang {gang}: {why}"), shortage)
        }
        GangFit::LacksMinResources(why) | GangFit::Error(why) => waits(why, None),
    })
}
