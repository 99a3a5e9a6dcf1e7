//! Slow connections, and credentials as kubeconfigs give them.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use berth_e2e::{
    World,
    objects::{SCHEDULER, node, pod, profile},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{berth, proxy::Proxy};

fn world_with_a_node() -> World {
    let world = World::new();
    world.add_all([node("a"), profile(SCHEDULER, json!({}))]);
    world
}

fn kubeconfig_for(world: &World, user: Value) -> Result<PathBuf> {
    let path = world.operator_kubeconfig(world.url())?;
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(&path)?)?;
    kubeconfig["users"][0]["user"] = user;
    fs::write(&path, kubeconfig.to_string())?;
    Ok(path)
}

/// A request for the Lease is given up after five seconds.
#[test]
fn a_connection_is_made_that_takes_longer_than_a_request_may() -> Result<()> {
    let world = world_with_a_node();
    let proxy = Proxy::start(&world)?;
    proxy.delay_handshakes(Duration::from_secs(6));
    let _operator = berth().electing().kubeconfig(&proxy.kubeconfig).spawn(&world)?;
    world.placed(&world.add(pod("p")));
    Ok(())
}

#[test]
fn a_token_file_may_end_in_a_newline() -> Result<()> {
    let world = world_with_a_node();
    let token = world.sandbox().write("token-line", world.operator_token()? + "\n")?;
    let kubeconfig = kubeconfig_for(&world, json!({"tokenFile": token}))?;
    let _operator = berth().kubeconfig(kubeconfig).start(&world)?;
    world.placed(&world.add(pod("p")));
    Ok(())
}

#[test]
fn a_credential_plugin_whose_token_is_about_to_expire_is_not_run_for_each_request() -> Result<()> {
    const VERSION: &str = "client.authentication.k8s.io/v1";
    let world = world_with_a_node();
    let expiry = Timestamp::now() + Duration::from_secs(55);
    let status =
        json!({"token": world.operator_token()?, "expirationTimestamp": expiry.to_string()});
    let credential = json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": status});
    let runs = world.sandbox().write("plugin-runs", "")?;
    let arguments = json!(["-c", r#"echo >> "$0"; echo "$1""#, runs, credential.to_string()]);
    let plugin = json!({"apiVersion": VERSION, "command": "sh", "args": arguments, "interactiveMode": "Never"});
    let kubeconfig = kubeconfig_for(&world, json!({"exec": plugin}))?;
    let _operator = berth().kubeconfig(kubeconfig).start(&world)?;

    let (before, began) = (fs::read(&runs)?.len(), Instant::now());
    let pods = world.add_all((0..50).map(|at| pod(&format!("p{at}"))));
    pods.iter().for_each(|pod| drop(world.placed(pod)));
    // Each of the four connections may run it once in 20 seconds.
    let (ran, allowed) =
        (fs::read(&runs)?.len() - before, 4 * (1 + began.elapsed().as_secs() / 20));
    assert!(ran as u64 <= allowed, "it ran {ran} times");
    Ok(())
}
