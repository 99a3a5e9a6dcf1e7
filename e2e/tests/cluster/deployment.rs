//! The Deployment's container, run as a kubelet would run it, as far as `unshare` can do that.
//!
//! The process has the pod's user and no capabilities. Its root folder holds only the binary, the
//! libraries that it links and the ServiceAccount's files. It shares the machine's network, so its
//! ports are exchanged for reserved ones.

use std::fs;
use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use berth_e2e::manifests::NAMESPACE;
use berth_e2e::objects::{SCHEDULER, node, object, pod, profile};
use berth_e2e::programs::run;
use berth_e2e::{Port, Process, Signal, World, wait};
use http::Uri;
use serde_json::{Value, json};

use crate::install::{find, kustomize};
use crate::routing;

const BINARY: &str = env!("CARGO_BIN_EXE_berth-e2e");

#[test]
fn the_container_passes_its_probes_leads_routes_and_places_a_pod() -> Result<()> {
    let (world, http, webhook) = (World::disposable(), Port::reserve()?, Port::reserve()?);
    let objects = kustomize("manifests/routing");
    for object in objects.iter().filter(|object| object["webhooks"].is_null()) {
        world.api().apply(object)?;
    }
    world.add(routing::configuration(&webhook)?);
    world.add_all([node("a"), profile(SCHEDULER, json!({"route": {}}))]);

    let spec = find(&objects, "Deployment")["spec"]["template"]["spec"].to_string();
    let spec: Value = serde_json::from_str(&spec.replace("8080", &http.to_string()))?;
    let mut process = start(&world, &spec, &format!("--routing-listen=127.0.0.1:{webhook}"))?;

    // A kubelet probes the pod's first address, which may be of either family.
    let loopback = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
    for ip in loopback.into_iter().filter(|&ip| UdpSocket::bind((ip, 0)).is_ok()) {
        for name in ["livenessProbe", "readinessProbe"] {
            wait::until(&format!("the {name} passes at {ip}"), || {
                process.ensure_running()?;
                Ok(passes(&spec["containers"][0], name, ip)?.then_some(()))
            })?;
        }
    }
    let routed = pod("p").scheduled_by("default-scheduler");
    world.eventually("pods are routed", || {
        world.api().dry_run(&routed).unwrap()["spec"]["schedulerName"] == SCHEDULER
    });
    assert_eq!(world.placed(&world.add(routed)), "a");
    let lease = world.read(&object("coordination.k8s.io/v1", "Lease", "berth").within(NAMESPACE));
    assert!(lease["spec"]["holderIdentity"].is_string(), "{lease}");

    process.signal(Signal::Terminate)?;
    assert_eq!(process.wait()?.code(), Some(0));
    Ok(())
}

/// Starts the first container of the pod's `spec`, with one more flag.
fn start(world: &World, spec: &Value, flag: &str) -> Result<Process> {
    let (server, user) = (world.url().parse::<Uri>()?, &spec["securityContext"]);
    let args: Vec<String> = serde_json::from_value(spec["containers"][0]["args"].clone())?;
    let mut command = Command::new("env");
    command
        .args(["-i", "PATH=/usr/local/bin:/usr/bin:/bin"])
        .arg(format!("KUBERNETES_SERVICE_HOST={}", server.host().context("no host")?))
        .arg(format!("KUBERNETES_SERVICE_PORT={}", server.port().context("no port")?))
        .arg("unshare")
        .arg(format!("--map-user={}", user["runAsUser"]))
        .arg(format!("--map-group={}", user["runAsGroup"]))
        .arg("--root")
        .arg(root_folder(world)?)
        .arg("berth")
        .args(args)
        .arg(flag);
    world.sandbox().spawn("container", &mut command)
}

/// Writes the files that the container sees.
fn root_folder(world: &World) -> Result<PathBuf> {
    let root = world.sandbox().path("root");
    let copy = |from: &str, to: &str| {
        let to = root.join(Path::new(to).strip_prefix("/")?);
        fs::create_dir_all(to.parent().context("the file has no folder")?)?;
        fs::copy(from, to).with_context(|| format!("cannot copy {from}"))
    };
    copy(BINARY, "/usr/local/bin/berth")?;
    let libraries = run(Command::new("ldd").arg(BINARY))?;
    for library in libraries.split_whitespace().filter(|word| word.starts_with('/')) {
        copy(library, library)?;
    }

    let account = root.join("var/run/secrets/kubernetes.io/serviceaccount");
    fs::create_dir_all(&account)?;
    fs::write(account.join("token"), world.operator_token()?)?;
    fs::write(account.join("namespace"), NAMESPACE)?;
    fs::copy(world.sandbox().path("tls.crt"), account.join("ca.crt"))?;
    Ok(root)
}

/// Whether the container's probe of this name passes at `ip`.
fn passes(container: &Value, name: &str, ip: IpAddr) -> Result<bool> {
    let probe = &container[name]["httpGet"];
    let path = probe["path"].as_str().context("the probe has no path")?;
    let mut ports = container["ports"].as_array().into_iter().flatten();
    let port = ports.find(|port| port["name"] == probe["port"]).context("no such port")?;
    let port: u16 = serde_json::from_value(port["containerPort"].clone())?;

    let Ok(mut connection) = TcpStream::connect((ip, port)) else { return Ok(false) };
    connection.set_read_timeout(Some(wait::TIMEOUT))?;
    write!(connection, "GET {path} HTTP/1.0\r\n\r\n")?;
    let mut answer = String::new();
    connection.read_to_string(&mut answer)?;
    Ok(answer.split(' ').nth(1) == Some("200"))
}
