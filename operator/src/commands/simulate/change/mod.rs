//! `simulate --base`: makes a change to a cluster, and finds what it causes.
//!
//! The base is scheduled first, so that the pods which wait without the change are known. Then all
//! objects are applied at once, and the workloads' controllers take turns with the scheduler until
//! none has anything left to do.

mod controller;
mod findings;
mod profiles;
mod world;

use std::error::Error;

use berth_scheduler::{Registry, Simulation};

use self::{controller::Controller, findings::Intent, profiles::Profiles, world::World};
use super::{report::Report, summary::Action, trial::progress_bar};
use crate::{
    error::remark,
    files::cluster::{Change, Cluster, Plan},
};

/// If a profile in the change is invalid, this prints the errors and returns `None`.
pub(super) fn run(
    base: Cluster,
    change: Change,
    edits: Cluster,
    registry: &Registry,
    seed: u64,
) -> Result<Option<Report>, Box<dyn Error>> {
    let mut profiles = Profiles::of_base(&base.profiles, registry)?;
    let before = profiles.serving();
    let errors = profiles.edit(&edits.profiles, registry);
    if !errors.is_empty() {
        errors.into_iter().for_each(|error| remark!("{}", error.labelled("error")));
        return Ok(None);
    }
    let mut simulation = Simulation::new(registry.clone(), &profiles.defaults, seed)?;
    before.values().try_for_each(|profile| simulation.set_profile(profile))?;
    let mut world = World::new(simulation, &base, change);

    let World { change, simulation, .. } = &mut world;
    let plans = change.plans(&|key| Some(simulation.pod(key)?.node_name()?.to_owned()))?;
    let after = profiles.serving();
    before
        .keys()
        .filter(|name| !after.contains_key(*name))
        .for_each(|name| simulation.remove_profile(name));
    after.values().try_for_each(|profile| simulation.set_profile(profile))?;
    world.routes = profiles.routes();
    world.edit(&base, &edits);

    let (intents, controllers) = roll_out(plans, &mut world)?;
    let result = Cluster { release: base.release, pods: Vec::new(), ..edits };
    Ok(Some(findings::report(world, &intents, &controllers, profiles, result, seed)))
}

fn roll_out(
    mut plans: Vec<Plan>,
    world: &mut World,
) -> Result<(Vec<Intent>, Vec<Controller>), Box<dyn Error>> {
    // A new node gets its daemons before any other pod.
    plans.sort_by_key(|plan| plan.origin.kind != "DaemonSet");
    let (mut intents, mut rollouts) = (Vec::new(), Vec::new());
    for Plan { origin, is_new, rollouts: own } in plans {
        let cause = world.add_cause(origin);
        let action = match &own[..] {
            [] => Action::Unchanged,
            _ if is_new => Action::Create,
            _ if own.iter().any(|it| !it.outdated.is_empty()) => Action::RollOut,
            _ => Action::Scale,
        };
        let wanted =
            own.iter().map(|it| (it.missing.len() + it.outdated.len()) * it.recipe.size()).sum();
        let removed = own.iter().map(|it| it.surplus.len()).sum();
        intents.push(Intent { cause, action, wanted, removed });
        rollouts.extend(own.into_iter().map(|rollout| (cause, rollout)));
    }
    // All room that the change gives up is free before anything is scheduled.
    rollouts.sort_by_key(|(_, rollout)| rollout.old_recipe.is_some());
    let start = |(cause, rollout)| Controller::start(cause, rollout, world);
    let mut controllers = rollouts.into_iter().map(start).collect::<Result<Vec<_>, _>>()?;

    let bar = progress_bar("the change", intents.iter().map(|it| it.wanted as u64).sum());
    let mut is_moving = true;
    while std::mem::take(&mut is_moving) {
        for controller in &mut controllers {
            is_moving |= controller.create(world)?;
        }
        world.settle();
        for controller in &mut controllers {
            is_moving |= controller.delete(world);
        }
        // A pod that has been waiting gets the room before the controller can make a new one.
        world.settle();
        bar.set_position(controllers.iter().map(|it| it.created.len() as u64).sum());
    }
    for controller in &controllers {
        let mut excused = controller.waiting_as_before();
        excused.retain(|pod| world.node_of(pod).is_none());
        world.excuse(&excused);
        let own = intents.iter_mut().filter(|intent| intent.cause == controller.cause);
        own.for_each(|intent| intent.wanted = intent.wanted.saturating_sub(excused.len()));
    }
    Ok((intents, controllers))
}
