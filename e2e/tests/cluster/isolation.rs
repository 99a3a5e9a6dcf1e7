//! Writes that hang or fail hold up only the pods that depend on them.

use anyhow::Result;
use berth_e2e::{
    Object, World,
    objects::{SCHEDULER, namespace, node, pod, profile},
};
use serde_json::json;

use crate::berth;
use crate::proxy::{Fault, Proxy};

/// More than one namespace may have in flight, and more than the engine decides ahead.
const MANY: usize = 140;

fn crowd(world: &World, cpu: &str) -> Vec<Object> {
    world.add(namespace("slow"));
    world.add_all((0..MANY).map(|at| pod(&format!("p{at}")).within("slow").cpu(cpu)))
}

#[test]
fn writes_that_hang_in_one_namespace_hold_up_no_other() -> Result<()> {
    for (held, cpu) in [
        ("POST /namespaces/slow/ /binding", "1m"),
        ("PATCH /namespaces/slow/ /status", "5"),
        ("POST /namespaces/slow/events", "1m"),
    ] {
        let world = World::new();
        world.add_all([node("a"), node("b"), profile(SCHEDULER, json!({}))]);
        let slow = crowd(&world, cpu);
        let proxy = Proxy::start(&world)?;
        proxy.inject(held, usize::MAX, Fault::Hold);
        let _operator = berth().kubeconfig(&proxy.kubeconfig).start(&world)?;
        world.eventually("the namespace has its share in flight", || proxy.seen(held).len() >= 32);

        let (small, large) = (world.add(pod("small")), world.add(pod("large").cpu("5")));
        world.event(&small, "Scheduled");
        world.pending(&large, "Insufficient cpu");

        proxy.clear_faults();
        proxy.release();
        for pod in &slow {
            world.wait_for(pod, "it has been attempted", Object::was_attempted);
        }
    }
    Ok(())
}

/// They are more than two connections can carry.
#[test]
fn bindings_that_hang_in_many_namespaces_hold_up_no_other() -> Result<()> {
    const HELD: &str = "POST /namespaces/slow- /binding";
    let world = World::new();
    world.add_all([node("a").offering("pods", "1000"), profile(SCHEDULER, json!({}))]);
    for name in (0..210).map(|at| format!("slow-{at}")) {
        world.add(namespace(&name));
        world.add(pod("p").within(&name));
    }
    let proxy = Proxy::start(&world)?;
    proxy.inject(HELD, usize::MAX, Fault::Hold);
    let _operator = berth().kubeconfig(&proxy.kubeconfig).start(&world)?;
    world.eventually("each namespace's binding has come", || {
        (0..210).all(|at| !proxy.seen(&format!("POST /slow-{at}/ /binding")).is_empty())
    });
    world.placed(&world.add(pod("other")));
    Ok(())
}

#[test]
fn failing_events_hold_up_no_status() -> Result<()> {
    let world = World::new();
    world.add_all([node("a"), node("b"), profile(SCHEDULER, json!({}))]);
    let placed = crowd(&world, "1m");
    let proxy = Proxy::start(&world)?;
    proxy.inject("POST /events", usize::MAX, Fault::Refuse(500));
    let _operator = berth().kubeconfig(&proxy.kubeconfig).start(&world)?;
    placed.iter().for_each(|pod| drop(world.placed(pod)));
    world.pending(&world.add(pod("large").within("slow").cpu("5")), "Insufficient cpu");
    Ok(())
}

#[test]
fn a_refused_status_is_written_once_it_is_allowed() -> Result<()> {
    const STATUS: &str = "PATCH /large/status";
    let world = World::new();
    world.add_all([node("a"), profile(SCHEDULER, json!({}))]);
    let proxy = Proxy::start(&world)?;
    proxy.inject(STATUS, 2, Fault::Refuse(403));
    let _operator = berth().kubeconfig(&proxy.kubeconfig).start(&world)?;
    world.pending(&world.add(pod("large").cpu("5")), "Insufficient cpu");
    assert_eq!(proxy.seen(STATUS).len(), 3);
    Ok(())
}
