//! Slow connections, proxies, and credentials as kubeconfigs give them.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;
use berth_e2e::{
    Port, World,
    objects::{SCHEDULER, node, pod, profile},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    berth,
    proxy::{Fault, Proxy},
    tunnel::Tunnel,
};

fn world_with_a_node() -> World {
    let world = World::new();
    world.add_all([node("a"), profile(SCHEDULER, json!({}))]);
    world
}

fn kubeconfig_for(world: &World, user: Value) -> Result<PathBuf> {
    let path = world.operator_kubeconfig(world.url())?;
    edit(&path, |kubeconfig| kubeconfig["users"][0]["user"] = user)?;
    Ok(path)
}

fn edit(path: &Path, change: impl FnOnce(&mut Value)) -> Result<()> {
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(path)?)?;
    change(&mut kubeconfig);
    Ok(fs::write(path, kubeconfig.to_string())?)
}

/// A kubeconfig whose plugin gives a token that expires in 55 seconds. The plugin adds a byte to the
/// file `runs`, and then runs the shell command `before`.
fn with_plugin(world: &World, runs: &Path, before: &str) -> Result<PathBuf> {
    const VERSION: &str = "client.authentication.k8s.io/v1";
    let expiry = Timestamp::now() + Duration::from_secs(55);
    let status =
        json!({"token": world.operator_token()?, "expirationTimestamp": expiry.to_string()});
    let credential = json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": status});
    let script = format!(r#"echo >> "$0"; {before}; echo "$1""#);
    let arguments = json!(["-c", script, runs, credential.to_string()]);
    let plugin = json!({"apiVersion": VERSION, "command": "sh", "args": arguments, "interactiveMode": "Never"});
    kubeconfig_for(world, json!({"exec": plugin}))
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
fn http_2_is_spoken_through_each_kind_of_proxy() -> Result<()> {
    for (scheme, is_in_kubeconfig) in
        [("http", true), ("https", true), ("socks5", true), ("http", false)]
    {
        let world = world_with_a_node();
        // Nothing listens there, so the API server can be reached only through the tunnel.
        let server = Port::reserve()?;
        let tunnel = Tunnel::start(scheme, &server, &world)?;
        let path = world.operator_kubeconfig(&server.url("https"))?;
        let mut operator = berth().electing().flag("--lease-seconds=60").kubeconfig(&path);
        if is_in_kubeconfig {
            edit(&path, |it| it["clusters"][0]["cluster"]["proxy-url"] = json!(tunnel.url))?;
        } else {
            operator = operator.variable("HTTPS_PROXY", &tunnel.url);
        }
        let pods = world.add_all((0..30).map(|at| pod(&format!("p{at}"))));
        let _operator = operator.start(&world)?;
        pods.iter().for_each(|pod| drop(world.placed(pod)));
        world.event(&world.add(pod("last")), "Scheduled");
        // A slow or stalled connection is joined by another, but HTTP/1.1 would take over 40.
        assert!((4..12).contains(&tunnel.opened()), "{scheme}: {}", tunnel.opened());
    }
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
    let world = world_with_a_node();
    let runs = world.sandbox().write("plugin-runs", "")?;
    let kubeconfig = with_plugin(&world, &runs, "true")?;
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

#[test]
fn a_credential_plugin_that_hangs_after_a_401_does_not_stop_the_scheduling_loop() -> Result<()> {
    let world = world_with_a_node();
    let proxy = Proxy::start(&world)?;
    let runs = world.sandbox().write("hanging-plugin-runs", "")?;
    // It waits for as long as the file `<runs>.hang` exists, but for two minutes at most.
    let wait = r#"for _ in $(seq 120); do [ -e "$0.hang" ] && sleep 1; done"#;
    let kubeconfig = with_plugin(&world, &runs, wait)?;
    edit(&kubeconfig, |it| it["clusters"][0]["cluster"]["server"] = json!(proxy.url))?;
    let operator = berth().kubeconfig(kubeconfig).start(&world)?;
    world.placed(&world.add(pod("before")));

    let hang = world.sandbox().write("hanging-plugin-runs.hang", "")?;
    let before = fs::read(&runs)?.len();
    proxy.inject("POST /binding", usize::MAX, Fault::Refuse(401));
    let refused = world.add(pod("refused"));
    world.eventually("the plugin hangs", || fs::read(&runs).unwrap().len() > before);
    // Only the scheduling loop can give the engine's metrics.
    assert!(operator.metrics()?.sum("scheduler_pending_pods", &[]).is_some());

    fs::remove_file(hang)?;
    proxy.clear_faults();
    world.placed(&refused);
    Ok(())
}
