//! The gauges among the metrics. They are read off the queues when asked for, so they cannot drift.

use std::sync::atomic::AtomicU64;

use berth_crds::resolved::ExtensionPoint;
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{
    Symbol,
    extenders::Extenders,
    intern::Map,
    metrics::{Labels, labels, registered},
    object::CPU,
    queue::Queue,
    state::{Scheduler, State},
};

const QUEUES: [&str; 4] = ["active", "backoff", "unschedulable", "gated"];

pub(crate) fn gauges(state: &State, extenders: &Extenders) -> Registry {
    let mut registry = Registry::default();
    let mut gauge =
        |name, help| registered(&mut registry, name, help, Family::<Labels, Gauge>::default());
    let pending = gauge("scheduler_pending_pods", "Pending pods, by queue");
    let entities = gauge("scheduler_queued_entities", "What waits for a turn, by queue and type");
    let rejected =
        gauge("scheduler_unschedulable_pods", "Waiting pods, by each plugin that rejected them");
    let cached = gauge("scheduler_cache_size", "Nodes and placed pods that are known");
    let by_profile = gauge("berth_pending_pods", "Pending pods, by profile and queue");
    let blocked = gauge(
        "berth_unschedulable_pods",
        "Waiting pods, each under the one plugin that rejected the nodes which got furthest",
    );
    let deferred =
        gauge("berth_deferred_pods", "Pods that give way to others as their namespace is costly");

    for queue in QUEUES {
        let total = pending.get_or_create_owned(&labels([("queue", queue)]));
        for (profile, scheduler) in state.schedulers.iter() {
            let entries = scheduler.queue.entries().filter(|it| it.state().queue() == Some(queue));
            let in_line = if queue == "active" { extenders.in_line(profile) } else { 0 };
            let pods = (entries.count() + in_line) as i64;
            total.inc_by(pods);
            by_profile.get_or_create(&labels([("profile", profile), ("queue", queue)])).set(pods);
        }
        entities.get_or_create(&labels([("queue", queue), ("type", "pod")])).set(total.get());
    }
    for (profile, scheduler) in state.schedulers.iter() {
        for (plugin, pods) in pods_by_rejector(&scheduler.queue) {
            rejected.get_or_create(&labels([("plugin", plugin), ("profile", profile)])).set(pods);
        }
        for (plugin, pods) in pods_by_last_rejector(scheduler) {
            blocked.get_or_create(&labels([("plugin", plugin), ("profile", profile)])).set(pods);
        }
        for (line, pods) in scheduler.queue.deferred() {
            let series = labels([("namespace", &line.namespace)]);
            deferred.get_or_create(&series).inc_by(pods.len() as i64);
        }
    }
    let placed = || state.pods.iter().filter(|known| known.node.is_some());
    let assumed = placed().filter(|known| known.pod.node_name.is_none()).count();
    let nodes = state.cluster.node_count();
    for (kind, size) in [("nodes", nodes), ("pods", placed().count()), ("assumed_pods", assumed)] {
        cached.get_or_create(&labels([("type", kind)])).set(size as i64);
    }
    if !state.cluster.quotas.is_empty() {
        add_quotas(&mut registry, state);
    }
    registry
}

/// The earlier filters mostly rule out nodes that were never meant for the pod, so the last one to
/// reject any is the cause that matters. A plugin that is no filter, such as a gang's, counts as last.
fn pods_by_last_rejector(Scheduler { queue, framework, .. }: &Scheduler) -> Map<&Symbol, i64> {
    let plugins = &framework.plugins;
    let filters: Vec<_> = plugins.at(ExtensionPoint::Filter).map(|id| plugins.name(id)).collect();
    let place = |plugin: &&Symbol| filters.iter().position(|it| it == plugin).unwrap_or(usize::MAX);
    let mut counts = Map::default();
    let queued = queue.entries().filter(|entry| entry.state().queue().is_some());
    for cause in queued.filter_map(|entry| entry.cause.as_ref()) {
        let rejectors = cause.rejections.iter().map(|rejection| &rejection.plugin);
        if let Some(plugin) = rejectors.filter(|plugin| !plugin.is_empty()).max_by_key(place) {
            *counts.entry(plugin).or_default() += 1;
        }
    }
    counts
}

fn add_quotas(registry: &mut Registry, State { cluster, schedulers, .. }: &State) {
    let mut gauge = |name, help| {
        registered(registry, name, help, Family::<Labels, Gauge<f64, AtomicU64>>::default())
    };
    let used = gauge("berth_queue_used", "What a SchedulerQueue's pods on nodes request");
    let guaranteed = gauge("berth_queue_guaranteed", "What a SchedulerQueue is guaranteed");
    let limit = gauge("berth_queue_limit", "The most that a SchedulerQueue may use");
    let share = gauge("berth_queue_share", "The part of the cluster that it borrows, by weight");
    let pending = gauge("berth_queue_pending_pods", "A SchedulerQueue's pods that wait ungated");

    let mut waiting = Map::<_, u32>::default();
    let entries = schedulers.occupied().flat_map(|scheduler| scheduler.queue.entries());
    let entries = entries.filter(|entry| entry.state().queue().is_some_and(|it| it != "gated"));
    entries.for_each(|entry| *waiting.entry(entry.quota()).or_default() += 1);
    let quotas = &cluster.quotas;
    for (id, account) in quotas.iter() {
        let series = labels([("queue", &account.name)]);
        share.get_or_create(&series).set(quotas.share_with(id, account.used()).value());
        pending.get_or_create(&series).set(waiting.get(&Some(id)).copied().unwrap_or(0).into());
        for (at, resource) in quotas.counted.resources().iter().enumerate() {
            let series = labels([("queue", &account.name), ("resource", &resource.name)]);
            let unit = if resource.name == *CPU { 1000.0 } else { 1.0 };
            let amounts =
                [Some(account.used().get(at)), account.guaranteed.get(at), account.limit.get(at)];
            for (gauge, amount) in [&used, &guaranteed, &limit].into_iter().zip(amounts) {
                amount
                    .into_iter()
                    .for_each(|it| _ = gauge.get_or_create(&series).set(it as f64 / unit));
            }
        }
    }
}

fn pods_by_rejector(queue: &Queue) -> Map<&Symbol, i64> {
    let mut counts = Map::default();
    let queued = queue.entries().filter(|entry| entry.state().queue().is_some());
    for cause in queued.filter_map(|entry| entry.cause.as_ref()) {
        let by_plugin = cause.rejections.chunk_by(|first, second| first.plugin == second.plugin);
        for plugin in by_plugin.map(|same| &same[0].plugin).filter(|plugin| !plugin.is_empty()) {
            *counts.entry(plugin).or_default() += 1;
        }
    }
    counts
}
