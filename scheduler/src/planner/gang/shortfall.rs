//! Says what a gang lacks.

use super::{layout::Layout, members::Request};
use crate::{
    Pod, Symbol, cluster::Cluster, planner::trial::Obstacle, plugins::written, text::counted,
};

/// Further kinds of nodes are counted together, without what they must have.
const MAX_KINDS_OF_NODES: usize = 8;

pub(super) fn awaiting_victims(request: Request<'_>) -> String {
    format!("{0} of {0} fit once pods of lower priority have left.", request.spec.min_member)
}

/// `6 of 8 fit; 2 more nodes with 8 nvidia.com/gpu free are needed.`, and then the particulars.
pub(super) fn in_nodes(cluster: &Cluster, request: Request<'_>, layout: &Layout) -> String {
    let (min_member, missing) = (request.spec.min_member, request.needed - layout.placements.len());
    let mut wants: Vec<(String, usize)> = Vec::new();
    // The last are the easiest to place, and any members will do to reach the minimum.
    for (member, obstacle) in layout.unplaced.iter().rev().take(missing) {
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
    let mut text = format!(
        "{} of {min_member} fit; {} {} needed{}.",
        min_member - missing,
        wants.collect::<Vec<_>>().join(" and "),
        if missing == 1 { "is" } else { "are" },
        domain(cluster, request, layout).unwrap_or_default(),
    );

    let bound = min_member - request.needed;
    if bound > 0 {
        text += &format!(" It is partly placed, with {bound} of {min_member}.");
    }
    let victims = layout.victims().count();
    if victims > 0 {
        let victims = counted(victims, "pod");
        text += &format!(" That counts on evicting {victims}, which waits until all fit.");
    }
    if let Some((member, obstacle)) = layout.unplaced.last() {
        let why = match &**obstacle {
            Obstacle::Unschedulable(error) => error.message(cluster.node_count()),
            Obstacle::Error(error) => error.to_string(),
        };
        text += &format!(" For pod {}, {why}", member.pod.name());
    }
    text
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

fn domain(cluster: &Cluster, request: Request<'_>, layout: &Layout) -> Option<String> {
    let key = request.spec.required_topology.as_ref()?;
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
