//! Watches that are open and silent, although the cluster is not as they last showed it.

use std::{fs, process::Command};

use anyhow::Result;
use berth_e2e::{
    Signal, World,
    objects::{SCHEDULER, node, pod, profile},
    programs,
};
use serde_json::json;

use crate::devices::{DRIVER, claiming, class, one_gpu, slice};
use crate::proxy::{Fault, Proxy};
use crate::{berth, leadership::leads};

/// Adds more pods than one page holds, so that the operator prefers its watch to a new list.
fn lengthen_the_list(world: &World) {
    world.add_all((0..210).map(|at| pod(&format!("other{at}")).scheduled_by("nobody")));
}

#[test]
fn a_new_leader_sees_what_the_last_one_handed_out_though_its_watch_lags() -> Result<()> {
    for (lagging, rivals, refusal) in [
        ("/pods?", ["1", "2"].map(|it| pod(&format!("p{it}")).cpu("4")), "Insufficient cpu"),
        (
            "/resourceclaims?",
            ["1", "2"].map(|it| claiming(&format!("p{it}"), &format!("c{it}"))),
            "cannot allocate all claims",
        ),
    ] {
        let world = World::reference();
        let only = world.add(node("a"));
        world.add_all([class("gpu", DRIVER), slice("a", vec![json!({"name": "g0"})])]);
        world.add_all([one_gpu("c1"), one_gpu("c2"), profile(SCHEDULER, json!({}))]);
        lengthen_the_list(&world);
        let [first, second] = rivals.map(|pod| {
            let selector = json!({"nodeSelector": {"open-to": pod.name()}});
            world.add(pod.spec(selector))
        });
        let open_to = |name| world.patch(&only, json!({"metadata": {"labels": {"open-to": name}}}));

        let replica = berth().electing().flag("--lease-seconds=3600");
        let mut leader = replica.clone().start(&world)?;
        world.eventually("the first replica leads", || leads(&leader));
        let proxy = Proxy::start(&world)?;
        proxy.inject(&format!("{lagging} watch=true"), usize::MAX, Fault::HideEvents);
        let _standby = replica.kubeconfig(&proxy.kubeconfig).start(&world)?;

        open_to(first.name());
        world.placed(&first);
        leader.signal(Signal::Terminate)?;
        leader.wait()?;
        open_to(second.name());
        world.pending(&second, refusal);
    }
    Ok(())
}

#[test]
fn a_restore_of_etcd_is_noticed() -> Result<()> {
    let mut world = World::disposable();
    world.add_all([node("a"), profile(SCHEDULER, json!({}))]);
    lengthen_the_list(&world);
    let backup = world.sandbox().path("backup");
    world.restart_all(|data| {
        programs::run(Command::new("cp").arg("-R").arg(data).arg(&backup)).map(drop)
    })?;

    let operator = berth().start(&world)?;
    let lost = world.add_all((0..100).map(|at| pod(&format!("lost{at}")).cpu("40m")));
    lost.iter().for_each(|pod| drop(world.placed(pod)));
    world.restart_all(|data| {
        fs::remove_dir_all(data)?;
        Ok(fs::rename(&backup, data)?)
    })?;

    world.placed(&world.add(pod("whole-node").cpu("4")));
    assert!(operator.log().contains("resource versions went back"), "{}", operator.log());
    Ok(())
}
