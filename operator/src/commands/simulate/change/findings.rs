//! Reads the result of a change off the cluster that it has left.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use berth_scheduler::{ObjectKey, Pod};

use super::{controller::Controller, profiles::Profiles, world::World};
use crate::{
    commands::simulate::{
        report::{Report, Run},
        summary::{Action, AdvisedGroup, Effect, Summary, reasons},
        trial::Outcome,
    },
    files::cluster::{Cluster, ClusterPod},
};

/// Advice costs several attempts, so only so many groups of pods get it.
const MAX_ADVISED: usize = 100;

/// What a workload's controller has set out to do.
pub(super) struct Intent {
    pub(super) cause: usize,
    pub(super) action: Action,
    pub(super) wanted: usize,
    pub(super) removed: usize,
}

/// Pods of one cause that wait for the same reasons.
struct Group {
    cause: usize,
    example: Arc<Pod>,
    advised: AdvisedGroup,
}

/// `result` has the nodes that are left.
pub(super) fn report(
    mut world: World,
    intents: &[Intent],
    controllers: &[Controller],
    mut profiles: Profiles,
    mut result: Cluster,
    seed: u64,
) -> Report {
    let (outcome, already_pending) = outcome(&world, &profiles, &mut result.pods);
    let mut run = Run::new("the change".to_owned(), &result, &outcome, None);
    let victims = world.causes.iter().flat_map(|cause| &cause.victims);
    run.preemptions = victims.map(|(pod, node)| (pod.to_string(), node.clone())).collect();
    run.preempted = run.preemptions.len();

    let mut objects = effects(&world, intents, controllers);
    let mut groups = groups(&world, &outcome);
    let used: BTreeSet<_> = (world.pods.iter().filter(|(_, it)| it.cause.is_some()))
        .filter_map(|(key, _)| Some(world.simulation.pod(key)?.scheduler_name()))
        .collect();
    profiles.warn_of_extenders(|name| used.contains(name));
    advise(&mut world, &mut groups, controllers, &profiles);
    groups.into_iter().for_each(|group| objects[group.cause].pending_groups.push(group.advised));
    objects.sort_by_key(|it| {
        (it.pending() == 0, it.preempted.is_empty(), it.action == Action::Unchanged)
    });

    let mut report = Report::new(&result, seed);
    report.runs.push(run);
    report.change = Some(Summary { objects, already_pending });
    world.change.into_warnings().chain(profiles.warnings).for_each(|it| report.warn(it));
    report
}

/// What has become of the pods that needed a node because of the change, and how many others wait.
/// `pods` gets those and all that run.
fn outcome(world: &World, profiles: &Profiles, pods: &mut Vec<ClusterPod>) -> (Outcome, usize) {
    let (mut outcome, mut already_pending) = (Outcome::default(), 0);
    for (key, tracked) in &world.pods {
        let Some(pod) = world.simulation.pod(key) else { continue };
        let mut member = tracked.member.clone();
        match (tracked.cause, pod.node_name()) {
            (None, None) => {
                already_pending += 1;
                continue;
            }
            (None, Some(_)) => member.pod = Arc::clone(pod),
            (Some(_), node) => {
                outcome.bound.extend(node.map(|node| (key.clone(), node.to_owned())))
            }
        }
        pods.push(member);
    }
    let serving = profiles.serving();
    for (pod, message) in world.simulation.pending() {
        let message = match pod.scheduler_name() {
            name if serving.contains_key(name) => {
                message.unwrap_or("held back at preEnqueue").to_owned()
            }
            name => format!("no profile serves the scheduler name {name:?}"),
        };
        outcome.messages.insert(pod.key().clone(), message);
    }
    (outcome, already_pending)
}

/// One for each cause, in their order.
fn effects(world: &World, intents: &[Intent], controllers: &[Controller]) -> Vec<Effect> {
    let placed =
        |pods: &[ObjectKey]| pods.iter().filter(|pod| world.node_of(pod).is_some()).count();
    let mut effects = Vec::new();
    for cause in &world.causes {
        let (origin, place) =
            (&cause.origin, cause.origin.place.as_ref().map(|it| it.file_and_line()));
        // A pod that a rollout has replaced meanwhile is that rollout's to count.
        let is_own = |pod: &&ObjectKey| {
            world.pods.get(pod).is_some_and(|it| it.cause == Some(effects.len()))
        };
        let drained: Vec<_> = cause.drained.iter().filter(is_own).cloned().collect();
        effects.push(Effect {
            kind: origin.kind,
            namespace: origin.key.namespace().to_owned(),
            name: origin.key.name().to_owned(),
            file: place.map(|(file, _)| file.to_owned()),
            line: place.map(|(_, line)| line),
            action: if origin.kind == "Node" { Action::Drain } else { Action::Schedule },
            wanted: drained.len(),
            placed: placed(&drained),
            removed: cause.lost,
            pending_groups: Vec::new(),
            preempted: cause.victims.keys().map(ToString::to_string).collect(),
        });
    }
    for &Intent { cause, action, wanted, removed } in intents {
        let effect = &mut effects[cause];
        (effect.action, effect.wanted, effect.removed) = (action, wanted, removed);
    }
    controllers.iter().for_each(|it| effects[it.cause].placed += placed(&it.created));
    effects
}

/// The largest first.
fn groups(world: &World, outcome: &Outcome) -> Vec<Group> {
    let mut groups = BTreeMap::new();
    for (pod, _) in world.simulation.pending() {
        let Some(cause) = world.pods.get(pod.key()).and_then(|it| it.cause) else { continue };
        let message = outcome.messages.get(pod.key()).map_or("", String::as_str);
        let are_victims = world.causes[cause].victims.contains_key(pod.key());
        // The message of a gang names the member that it is given to.
        let likeness = pod.pod_group_name().map_or_else(|| reasons(message), |it| [it].into());
        let group = groups.entry((cause, are_victims, likeness)).or_insert_with(|| Group {
            cause,
            example: Arc::clone(pod),
            advised: AdvisedGroup {
                pods: Vec::new(),
                are_victims,
                scheduler_name: pod.scheduler_name().to_owned(),
                message: message.to_owned(),
                advice: Vec::new(),
            },
        });
        group.advised.pods.push(pod.key().to_string());
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.advised.pods.len()));
    groups
}

fn advise(
    world: &mut World,
    groups: &mut [Group],
    controllers: &[Controller],
    profiles: &Profiles,
) {
    for Group { example, advised, .. } in groups.iter_mut().take(MAX_ADVISED) {
        advised.advice = match world.simulation.explain(example) {
            Some(it) if it.advice.is_empty() => {
                Vec::from_iter(it.gated.map(|why| format!("It is held back: {why}.")))
            }
            Some(explanation) => explanation.advice,
            None => vec![profiles.advice_on(example.scheduler_name())],
        };
    }
    // This frees devices for good, so it comes after all else.
    for Group { cause, example, advised } in groups.iter_mut().take(MAX_ADVISED) {
        let mut own =
            controllers.iter().filter(|it| it.cause == *cause && it.strategy.max_surge > 0);
        let Some(controller) = own.find(|it| it.created.contains(example.key())) else { continue };
        if controller.next_to_delete().is_some_and(|old| fits_in_place_of(world, example, old)) {
            let remedy = match controller.strategy.is_blue_green {
                true => "this strategy keeps all old pods until the end",
                false => "raising the rollout's maxUnavailable would let that one go first",
            };
            advised.advice.insert(
                0,
                format!("The new pod fits in place of an old one, but not beside it: {remedy}."),
            );
        }
    }
}

fn fits_in_place_of(world: &mut World, pod: &Arc<Pod>, old: &[ObjectKey]) -> bool {
    let old: Vec<_> = old.iter().filter_map(|key| world.simulation.pod(key).cloned()).collect();
    old.iter().for_each(|it| world.simulation.remove_pod(it));
    let fits =
        world.simulation.explain(pod).is_some_and(|it| it.message.is_none() && it.gated.is_none());
    old.into_iter().for_each(|it| world.simulation.add(it.into()));
    fits
}
