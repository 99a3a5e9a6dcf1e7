//! An API server that refuses, stalls, loses answers and restarts.

use std::{fs, time::Duration};

use anyhow::Result;
use berth_e2e::{
    Object, Scheduler, Signal, World,
    objects::{SCHEDULER, node, pod, profile},
};
use serde_json::{Value, json};

use crate::berth;
use crate::proxy::{Fault, Proxy};

/// One node of 4 cpus, and a ready operator that reaches the cluster through a proxy.
fn behind_a_proxy(world: &World) -> Result<(Proxy, Scheduler)> {
    behind_a_proxy_speaking("h2", world)
}

fn behind_a_proxy_speaking(protocol: &str, world: &World) -> Result<(Proxy, Scheduler)> {
    world.add(node("a"));
    world.add(profile(SCHEDULER, json!({})));
    let proxy = Proxy::speaking(protocol, world)?;
    let operator = berth().kubeconfig(&proxy.kubeconfig).start(world)?;
    Ok((proxy, operator))
}

/// A pod that takes all the cpu of a node.
fn filling(name: &str) -> Object {
    pod(name).cpu("4")
}

#[test]
fn a_binding_whose_answer_is_lost_keeps_its_room_and_gets_its_event() -> Result<()> {
    let world = World::new();
    let (proxy, _operator) = behind_a_proxy(&world)?;
    proxy.inject("POST /binding", 1, Fault::LoseAnswer);
    let first = world.add(filling("first"));
    let second = world.add(filling("second"));
    world.pending(&second, "Insufficient cpu");
    world.event(&first, "Scheduled");
    world.stays_unbound(&second);
    assert_eq!(world.read(&first).condition("PodScheduled").unwrap()["status"], "True");
    Ok(())
}

#[test]
fn a_server_that_speaks_no_http_2_is_served_too() -> Result<()> {
    let world = World::new();
    let (proxy, _operator) = behind_a_proxy_speaking("http/1.1", &world)?;
    world.event(&world.add(pod("p")), "Scheduled");
    assert_eq!(proxy.seen("POST /binding").len(), 1);
    Ok(())
}

#[test]
fn a_connection_that_the_server_shuts_down_is_replaced_and_loses_no_answer() -> Result<()> {
    let world = World::new();
    let (proxy, _operator) = behind_a_proxy(&world)?;
    proxy.inject("POST /first/binding", 1, Fault::Hold);
    let first = world.add(pod("first"));
    world.eventually("the binding is on its way", || !proxy.seen("POST /binding").is_empty());
    proxy.send_goaway();
    world.event(&world.add(pod("second")), "Scheduled");
    proxy.release();
    world.event(&first, "Scheduled");
    assert_eq!(proxy.seen("POST /first/binding").len(), 1);
    Ok(())
}

#[test]
fn pod_groups_are_not_asked_for_until_a_profile_schedules_gangs() -> Result<()> {
    let world = World::new();
    let (proxy, _operator) = behind_a_proxy(&world)?;
    world.placed(&world.add(pod("before")));
    assert!(proxy.seen("/podgroups").is_empty());

    world.add(profile("gangs", crate::gangs::coscheduling()));
    world.eventually("PodGroups are asked for", || !proxy.seen("GET /podgroups").is_empty());
    world.placed(&world.add(pod("after")));
    Ok(())
}

#[test]
fn writes_wait_as_long_as_a_429_asks() -> Result<()> {
    let world = World::new();
    let (proxy, _operator) = behind_a_proxy(&world)?;
    proxy.inject("POST /binding", 2, Fault::Refuse(429));
    world.placed(&world.add(pod("p")));
    let attempts = proxy.seen("POST /binding");
    assert_eq!(attempts.len(), 3);
    assert!(attempts.is_sorted_by(|earlier, later| *later - *earlier >= Duration::from_secs(1)));
    Ok(())
}

#[test]
fn every_kind_of_write_outlasts_server_errors() -> Result<()> {
    let world = World::new();
    let (proxy, _operator) = behind_a_proxy(&world)?;
    for request in [
        "POST /binding",
        "PATCH /huge/status",
        "PATCH /victim/status",
        "DELETE",
        "POST /events",
        "PATCH /schedulerprofiles",
    ] {
        proxy.inject(request, 1, Fault::Refuse(503));
        proxy.inject(request, 1, Fault::Refuse(500));
    }
    let huge = world.add(pod("huge").cpu("5"));
    world.pending(&huge, "Insufficient cpu");
    world.event(&huge, "FailedScheduling");
    let victim = world.add(filling("victim"));
    world.placed(&victim);
    world.placed(&world.add(filling("urgent").priority(100)));
    world.event(&victim, "Preempted");
    world.wait_for(&profile(SCHEDULER, json!({})), "one pod is pending", |it| {
        it["status"]["pendingPods"] == 1
    });
    Ok(())
}

#[test]
fn a_binding_that_is_refused_shows_on_the_pod_and_is_tried_again() -> Result<()> {
    let world = World::new();
    let (proxy, _operator) = behind_a_proxy(&world)?;
    proxy.inject("POST /binding", usize::MAX, Fault::Refuse(403));
    let refused = world.add(filling("p"));
    world.wait_for(&refused, "the refusal is reported", |pod| {
        pod.condition("PodScheduled").is_some_and(|it| {
            it["reason"] == "SchedulerError" && it["message"].to_string().contains("injected")
        })
    });
    proxy.clear_faults();
    world.placed(&refused);
    Ok(())
}

#[test]
fn a_pod_recreated_in_mid_binding_is_judged_afresh_and_leaks_no_room() -> Result<()> {
    let world = World::new();
    let (proxy, _operator) = behind_a_proxy(&world)?;
    proxy.inject("POST /binding", 1, Fault::Hold);
    let original = world.add(filling("p"));
    world.eventually("the binding is on its way", || !proxy.seen("POST /binding").is_empty());
    world.delete(&original);
    let namesake = world.add(pod("p").cpu("5"));
    proxy.release();
    world.pending(&namesake, "Insufficient cpu");
    world.placed(&world.add(filling("next")));
    world.stays_unbound(&namesake);
    Ok(())
}

#[test]
fn a_victims_namesake_is_not_evicted() -> Result<()> {
    for held in ["PATCH /victim/status", "DELETE /victim"] {
        let world = World::new();
        let victim = world.add(filling("victim").on("a"));
        let (proxy, _operator) = behind_a_proxy(&world)?;
        proxy.inject(held, 1, Fault::Hold);
        let urgent = world.add(filling("urgent").priority(100));
        world.eventually("the eviction is on its way", || !proxy.seen(held).is_empty());
        world.delete(&victim);
        let namesake = world.add(pod("victim").on("a"));
        proxy.release();
        world.placed(&urgent);
        world.consistently("the namesake is left alone", || {
            !world.is_deleted(&namesake)
                && world.read(&namesake).condition("DisruptionTarget").is_none()
        });
    }
    Ok(())
}

#[test]
fn a_slow_status_patch_never_marks_a_bound_pod_unschedulable() -> Result<()> {
    let world = World::new();
    let (proxy, _operator) = behind_a_proxy(&world)?;
    proxy.inject("PATCH /p/status", 1, Fault::Hold);
    let waiting = world.add(pod("p").cpu("5"));
    world.eventually("the patch is on its way", || !proxy.seen("PATCH /p/status").is_empty());
    world.add(node("large").offering("cpu", "8"));
    world.stays_unbound(&waiting);
    proxy.release();
    world.placed(&waiting);
    assert_eq!(world.read(&waiting).condition("PodScheduled").unwrap()["status"], "True");
    Ok(())
}

#[test]
fn stalled_connections_are_replaced_and_the_log_stays_short() -> Result<()> {
    let world = World::new();
    let old = world.add(filling("old").on("a"));
    let (proxy, operator) = behind_a_proxy(&world)?;
    let lines_before = operator.log().lines().count();
    proxy.set_silent(true);
    world.eventually("/readyz fails", || operator.fetch("/readyz").is_err());
    world.delete(&old);
    let new = world.add(filling("new"));
    world.stays_unbound(&new);
    operator.fetch("/healthz")?;
    proxy.set_silent(false);
    world.placed(&new);
    assert!(operator.log().lines().count() <= lines_before + 5, "{}", operator.log());
    Ok(())
}

#[test]
fn a_missing_permission_or_crd_is_said_once_and_nothing_is_scheduled_meanwhile() -> Result<()> {
    for (request, code, said) in [
        ("GET /poddisruptionbudgets", 403, "cannot list and watch poddisruptionbudgets"),
        ("GET /schedulerprofiles", 404, "CustomResourceDefinition must be installed"),
        ("/leases", 403, "cannot read or write the Lease"),
    ] {
        let world = World::new();
        world.add_all([node("a"), profile(SCHEDULER, json!({}))]);
        let waiting = world.add(pod("p"));
        let proxy = Proxy::start(&world)?;
        proxy.inject(request, usize::MAX, Fault::Refuse(code));
        let operator = berth().electing().kubeconfig(&proxy.kubeconfig).spawn(&world)?;
        world.eventually("it has retried", || proxy.seen(request).len() >= 3);
        world.stays_unbound(&waiting);
        assert!(operator.fetch("/readyz").is_err() && operator.fetch("/healthz").is_ok());
        assert_eq!(
            operator.log().lines().filter(|line| line.contains(said)).count(),
            1,
            "{}",
            operator.log()
        );
        proxy.clear_faults();
        world.placed(&waiting);
        operator.ready()?;
    }
    Ok(())
}

#[test]
fn what_was_deleted_while_the_watches_expired_is_noticed() -> Result<()> {
    let mut world = World::disposable();
    world.add_all([node("a"), profile(SCHEDULER, json!({}))]);
    let old = world.add(filling("old").on("a"));
    let mut operator = berth().start(&world)?;
    let new = world.add(filling("new"));
    world.pending(&new, "Insufficient cpu");
    operator.signal(Signal::Freeze)?;
    world.restart_apiserver()?;
    world.delete(&old);
    world.restart_apiserver()?;
    operator.signal(Signal::Thaw)?;
    world.placed(&new);
    assert!(operator.metrics()?.sum("berth_lists_total", &[("resource", "pods")]) >= Some(2.0));
    Ok(())
}

#[test]
fn a_rate_limit_spaces_all_writes() -> Result<()> {
    let world = World::new();
    world.add_all([node("a"), profile(SCHEDULER, json!({}))]);
    let pods = world.add_all((0..21).map(|number| pod(&format!("p{number}"))));
    let proxy = Proxy::start(&world)?;
    let began = std::time::Instant::now();
    let _operator =
        berth().flag("--max-writes-per-second=10").kubeconfig(&proxy.kubeconfig).spawn(&world)?;
    for pod in &pods {
        world.placed(pod);
    }
    assert!(proxy.seen("POST /binding")[20] - began >= Duration::from_secs(2));
    Ok(())
}

#[test]
fn a_token_that_is_replaced_in_its_file_is_taken_up() -> Result<()> {
    let world = World::new();
    world.add_all([node("a"), profile(SCHEDULER, json!({}))]);
    let waiting = world.add(pod("p"));
    let token = world.sandbox().write("rotating-token", "expired")?;
    let mut kubeconfig: Value =
        serde_json::from_slice(&fs::read(world.operator_kubeconfig(world.url())?)?)?;
    kubeconfig["users"][0]["user"] = json!({"tokenFile": token});
    let operator = berth()
        .kubeconfig(world.sandbox().write("rotating", kubeconfig.to_string())?)
        .spawn(&world)?;
    world.eventually("the token is refused", || operator.log().contains("401 Unauthorized"));
    fs::write(token, world.operator_token()?)?;
    world.placed(&waiting);
    Ok(())
}
