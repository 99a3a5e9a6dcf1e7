//! Says what a gang lacks.

use std::rc::Rc;

use super::{
    layout::Layout,
    members::{Member, Request},
    ties::{affinity_terms, follows},
};
use crate::{
    Behavior, Pod, Symbol, cluster::Cluster, planner::trial::Obstacle, plugins::written,
    text::counted,
};

/// Further kinds of nodes are counted together, without what they must have.
const MAX_KINDS_OF_NODES: usize = 8;

pub(super) fn awaiting_victims(request: Request<'_>) -> String {
    format!("{0} of {0} fit once pods of lower priority have left.", request.spec.min_member)
}

/// `6 of 8 fit; 2 more nodes with 8 nvidia.com/gpu free are needed.`, and then the particulars.
pub(super) fn in_nodes(
    cluster: &Cluster,
    request: Request<'_>,
    layout: &Layout,
    holds_room: bool,
) -> String {
    let (min_member, missing) = (request.spec.min_member, request.needed - layout.placements.len());
    // The last are the easiest to place, and any members will do to reach the minimum.
    let (refused, without_node): (Vec<_>, Vec<_>) =
        layout.unplaced.iter().rev().take(missing).partition(|(_, it)| is_refusal(it));
    let mut text = format!("{} of {min_member} fit", min_member - missing);
    if !without_node.is_empty() {
        text += &format!(
            "; {} {} needed{}",
            more_nodes(&without_node),
            if without_node.len() == 1 { "is" } else { "are" },
            domain(cluster, request, layout).unwrap_or_default(),
        );
    }
    if !refused.is_empty() {
        let (members, verb) =
            (counted(refused.len(), "member"), if refused.len() == 1 { "is" } else { "are" });
        text += &format!("; {members} {verb} rejected for another reason than a lack of nodes");
    }
    text += ".";

    let bound = min_member - request.needed;
    if bound > 0 {
        text += &format!(" It is partly placed, with {bound} of {min_member}.");
    }
    if holds_room {
        text += " It has waited long, so room is held for it as it comes free.";
    }
    let victims = layout.victims().count();
    if victims > 0 {
        let victims = counted(victims, "pod");
        text += &format!(" That counts on evicting {victims}, which waits until all fit.");
    }
    if let Some((member, obstacle)) = refused.first().or(without_node.first()) {
        text.extend(limit_on_preemption(cluster, request, &member.pod));
        let why = match &**obstacle {
            Obstacle::Unschedulable(error) if error.is_at_reserve => {
                let rejections = error.diagnosis.rejections.keys();
                rejections
                    .map(|it| format!("Reserve plugin {:?} says: {}.", it.plugin(), it.reason()))
                    .collect()
            }
            Obstacle::Unschedulable(error) => error.message(cluster.node_count()),
            Obstacle::Error(error) => error.to_string(),
        };
        text += &format!(" For pod {}, {why}", member.pod.name());
    }
    text
}

/// Whether a member was rejected at PreFilter or at Reserve, which no further node would change.
fn is_refusal(obstacle: &Obstacle) -> bool {
    matches!(obstacle, Obstacle::Unschedulable(error)
        if error.is_at_reserve || error.diagnosis.pre_filter_message.is_some())
}

/// `2 more nodes with 4 cpu free and 1 more node`.
fn more_nodes(members: &[&(Member, Rc<Obstacle>)]) -> String {
    let mut wants: Vec<(String, usize)> = Vec::new();
    for (member, obstacle) in members {
        let mut want = lacking(&member.pod, obstacle);
        if wants.len() >= MAX_KINDS_OF_NODES && wants.iter().all(|(other, _)| *other != want) {
            want.clear();
        }
        match wants.iter_mut().find(|(other, _)| *other == want) {
            Some((_, count)) => *count += 1,
            None => wants.push((want, 1)),
        }
    }
    let wants = wants.iter().map(|(want, count)| format!("{}{want}", counted(*count, "more node")));
    wants.collect::<Vec<_>>().join(" and ")
}

/// Why a member evicts less than its own spec would let it. Preemption's summary only says that it
/// found no victims.
fn limit_on_preemption(cluster: &Cluster, request: Request<'_>, pod: &Pod) -> Option<String> {
    let group = cluster.pod_group(request.gang).filter(|_| request.gang.is_native())?;
    let has_lower = |node| cluster.lowest_priority[node] < pod.priority();
    if !pod.shape.may_preempt || !cluster.nodes.iter().any(has_lower) {
        None
    } else if request.spec.has_topology()
        && !cluster.view().release().has(Behavior::PreemptsWithinTopology)
    {
        Some(" Before Kubernetes 1.37, a PodGroup with a topology does not preempt.".into())
    } else if group.preemption.may_preempt == Some(false) {
        Some(" Its PodGroup has preemptionPolicy=Never.".into())
    } else {
        let priority = group.preemption.priority.filter(|priority| *priority < pod.priority())?;
        Some(format!(" It preempts only below its PodGroup's priority, which is {priority}."))
    }
}

/// What sets apart a node that would take a pod: the requests that other nodes had no room for.
fn lacking(pod: &Pod, obstacle: &Obstacle) -> String {
    let Obstacle::Unschedulable(error) = obstacle else { return String::new() };
    let reasons = || error.diagnosis.rejections.keys();
    let is_short = |resource: &Symbol| {
        reasons().any(|it| it.reason().strip_prefix("Insufficient ") == Some(resource))
    };
    let short = pod.shape.requests.actual.iter().filter(|(resource, _)| is_short(resource));
    let short: Vec<_> = short.map(|(resource, amount)| quantity(resource, amount)).collect();
    if short.is_empty() { String::new() } else { format!(" with {} free", short.join(" and ")) }
}

/// Where the nodes are needed, if the gang or the affinity of the last member says so.
fn domain(cluster: &Cluster, request: Request<'_>, layout: &Layout) -> Option<String> {
    let Some(key) = &request.spec.required_topology else {
        let pod = &layout.unplaced.last()?.0.pod;
        // The layout may be of an earlier turn, and its nodes gone.
        let mut placements = layout.placements.iter().filter(|it| cluster.nodes.contains(it.node));
        let anchor = placements.find(|it| follows(pod, &it.member.pod, cluster))?;
        let key = &affinity_terms(pod).next()?.topology_key;
        return Some(format!(" in {key}={}", cluster.node(anchor.node).labels.value(key)?));
    };
    let node = layout.allowed_nodes.as_ref()?.iter().next();
    Some(match node.and_then(|node| cluster.node(node).labels.value(key)) {
        Some(value) => format!(" in {key}={value}"),
        None => format!(" with the label {key}, which no node has"),
    })
}

/// How all nodes together fall short of a gang's `minResources`, if they do. Room counts as free
/// when the gang holds it, or a pod whose priority is below `priority`.
pub(super) fn in_total(
    cluster: &Cluster,
    request: Request<'_>,
    priority: Option<i32>,
) -> Option<String> {
    // To hold back the rest of a gang that has begun would only waste what it holds.
    if cluster.gangs.members(request.gang).placed() > 0 {
        return None;
    }
    let view = cluster.view();
    let yields = |pod: &Pod| {
        pod.gang.as_deref() == Some(request.gang) || priority.is_some_and(|it| pod.priority() < it)
    };
    let mut gaps = Vec::new();
    for (resource, wanted) in request.spec.min_resources.iter() {
        let asks = |pod: &Pod| i128::from(pod.shape.requests.actual.get(resource));
        // Members that fit although no node offers what they ask for are exempt by their profile.
        if cluster.resources.column(resource).is_none()
            && request.members.iter().any(|it| asks(&it.pod) > 0)
        {
            continue;
        }
        // Devices are not counted in advance: the trial shows whether there are enough.
        if view.backing_class(resource).is_some() {
            continue;
        }
        let mut spare = 0;
        let is_enough = view.nodes().iter().any(|node| {
            if view.charge(2 + cluster.pods_on(node).len()).is_err() {
                return true;
            }
            let yielded: i128 = view.pods_on(node).filter(|it| yields(it)).map(|it| asks(it)).sum();
            spare += (i128::from(view.free(node, resource)) + yielded).max(0);
            spare >= wanted.into()
        });
        if !is_enough {
            gaps.push(quantity(resource, wanted - spare as i64));
        }
    }
    (!gaps.is_empty())
        .then(|| format!("the cluster is {} short of its minResources.", gaps.join(" and ")))
}

/// `500m cpu`, `16Gi memory`, `8 nvidia.com/gpu`.
fn quantity(resource: &Symbol, amount: i64) -> String {
    format!("{} {resource}", written(resource, amount))
}
