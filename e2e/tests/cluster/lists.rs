//! The ways in which a long list can come. Each must show every pod.

use anyhow::Result;
use berth_e2e::objects::{SCHEDULER, node, pod, profile};
use berth_e2e::{Scheduler, World};
use serde_json::json;

use crate::berth;
use crate::proxy::{Fault, Proxy};

const FROM_CACHE: &str = "GET /pods? resourceVersionMatch=NotOlderThan";
const LATER_PAGE: &str = "GET /pods? continue=";

fn first_pages(proxy: &Proxy) -> usize {
    proxy.seen("GET /pods? limit=").len() - proxy.seen(LATER_PAGE).len()
}

/// Starts berth on three pages of pods, which leave 400m of the only node's cpu.
fn start(world: &World, proxy: &Proxy, mut meanwhile: impl FnMut()) -> Result<Scheduler> {
    world.add_all([node("a").offering("pods", "500"), profile(SCHEDULER, json!({}))]);
    let pods = world.add_all((0..450).map(|at| pod(&format!("old{at}")).cpu("8m").on("a")));
    let operator = berth().kubeconfig(&proxy.kubeconfig).spawn(world)?;
    let mut writes = 0;
    world.eventually("berth is ready", || {
        // With an old etcd, only a write to a pod lets the watch cache know that it is fresh.
        writes += 1;
        world.patch(&pods[0], json!({"metadata": {"labels": {"writes": writes.to_string()}}}));
        meanwhile();
        operator.fetch("/readyz").is_ok()
    });
    Ok(operator)
}

fn assert_that_every_pod_counts(world: &World) {
    world.pending(&world.add(pod("too-large").cpu("401m")), "Insufficient cpu");
    assert_eq!(world.placed(&world.add(pod("fits").cpu("400m"))), "a");
}

#[test]
fn a_long_list_comes_from_the_watch_cache_or_in_pages_whichever_is_not_held_up() -> Result<()> {
    for (request, fault) in [
        (LATER_PAGE, Fault::Hold),
        (FROM_CACHE, Fault::Hold),
        (FROM_CACHE, Fault::Refuse(504)),
        ("GET /api/v1/", Fault::AskForJson),
    ] {
        let world = World::new();
        let proxy = Proxy::start(&world)?;
        proxy.inject(request, usize::MAX, fault);
        let operator = start(&world, &proxy, || ())?;
        assert_that_every_pod_counts(&world);
        let is_protobuf = !matches!(fault, Fault::AskForJson);
        assert_eq!(proxy.seen(FROM_CACHE).len(), usize::from(is_protobuf), "{request}");
        assert!(!operator.log().contains("WARN"), "{}", operator.log());
    }
    Ok(())
}

#[test]
fn a_list_from_the_watch_cache_that_breaks_off_is_read_again_in_pages() -> Result<()> {
    let world = World::new();
    let proxy = Proxy::start(&world)?;
    proxy.inject(LATER_PAGE, usize::MAX, Fault::Hold);
    proxy.inject(FROM_CACHE, usize::MAX, Fault::CutShort(100_000));
    let _operator = start(&world, &proxy, || {
        if first_pages(&proxy) > 1 {
            proxy.release();
        }
    })?;
    assert_that_every_pod_counts(&world);
    assert_eq!(proxy.seen(FROM_CACHE).len(), 1);
    Ok(())
}

#[test]
fn a_pod_of_the_first_page_that_is_gone_from_the_caches_answer_holds_no_room() -> Result<()> {
    let world = World::new();
    let proxy = Proxy::start(&world)?;
    let mut doomed = Some(world.add(pod("a-first").cpu("400m").on("a")));
    proxy.inject(FROM_CACHE, 1, Fault::Hold);
    proxy.inject(LATER_PAGE, usize::MAX, Fault::Hang);
    let _operator = start(&world, &proxy, || {
        if let Some(pod) = doomed.take_if(|_| !proxy.seen(FROM_CACHE).is_empty()) {
            world.delete(&pod);
            // Only a list from the cache tells what the cache has.
            let cached = || world.api().text("/api/v1/pods?resourceVersion=0").unwrap();
            world.eventually("the cache has dropped it", || !cached().contains("a-first"));
            proxy.release();
        }
    })?;
    assert_that_every_pod_counts(&world);
    assert_eq!(first_pages(&proxy), 1);
    Ok(())
}
