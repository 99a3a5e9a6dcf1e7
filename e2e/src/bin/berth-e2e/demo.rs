//! A tour of berth. All that it prints is read back from the API server.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_e2e::objects::{namespace, node, pod, replica_set};
use berth_e2e::programs::{self, Program};
use berth_e2e::{Api, ControlPlane, Object, manifests, wait};
use serde_json::{Value, json};

const NODES: [&str; 4] = ["node-1", "node-2", "node-3", "gpu-1"];
const GPU: &str = "nvidia.com/gpu";

/// Show placements, a preemption, the diagnostics, and two teams that share GPUs
#[derive(clap::Args)]
pub(crate) struct Options {
    /// Keep the cluster up for kubectl, until Ctrl-C
    #[arg(long)]
    keep: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let version = programs::kubernetes_version();
    println!("Starting etcd, kube-apiserver and berth on this machine's loopback interface.");
    let plane = ControlPlane::start(&version)?;
    plane.install_berth()?;
    // Each kind reaches a scheduler on its own watch, so a pod could overtake a node created later.
    let owners = create_nodes_and_workloads(plane.api())?;
    let mut berth = crate::this_berth()?.start(&plane)?;

    let packing = apply_profiles(&plane)?;
    place(plane.api(), &owners)?;
    preempt(plane.api())?;
    diagnose(plane.api(), &packing)?;
    share(&plane)?;

    if !options.keep {
        println!("\nTo look around with kubectl, run `cargo demo --keep`.");
        return Ok(());
    }
    let kubectl = Program::Kubectl.locate(&version)?;
    println!("\nThe cluster stays up until Ctrl-C. In another terminal:\n");
    println!("  export KUBECONFIG='{}'", plane.kubeconfig().display());
    println!("  alias kubectl=\"'{}'\"", kubectl.display());
    println!("  kubectl describe schedulerprofile bin-packing");
    println!("  kubectl get pods -o wide\n\nberth's log is {}", berth.log_path().display());
    loop {
        berth.ensure_running()?;
        sleep(Duration::from_secs(1));
    }
}

/// Returns the ReplicaSets `batch` and `web`.
fn create_nodes_and_workloads(api: &Api) -> Result<[Object; 2]> {
    let [plain @ .., gpu] = NODES.map(node);
    api.create_all(&plain)?;
    api.create(&gpu.offering(GPU, "2").taint("dedicated", "training", "NoSchedule"))?;
    Ok([api.create(&replica_set("batch"))?, api.create(&replica_set("web"))?])
}

/// Returns the profile `bin-packing`.
fn apply_profiles(plane: &ControlPlane) -> Result<Object> {
    println!(
        "\n1. Each SchedulerProfile becomes a scheduler. These two are from manifests/examples.\n"
    );
    let apply = |name: &str| {
        let profile = manifests::read(&format!("manifests/examples/{name}.yaml"))?
            .pop()
            .context("an empty example")?;
        plane.api().apply(&profile)?;
        wait_for(plane.api(), &profile, "ready", |seen| {
            seen.condition("Ready").is_some_and(|it| it["status"] == "True")
        })
    };
    apply("spreading")?;
    let packing = apply("bin-packing")?;
    show(plane, "schedulerprofiles")?;
    Ok(packing)
}

fn place(api: &Api, [batch, web]: &[Object; 2]) -> Result<()> {
    println!("\n2. Three replicas of `batch` name bin-packing, and three of `web` name spreading.");
    println!("   Each asks for 1 cpu. Nodes have 4, and gpu-1 is tainted.\n");
    for (owner, profile) in [(batch, "bin-packing"), (web, "spreading")] {
        let app = owner.name();
        for index in 1..=3 {
            let replica = pod(&format!("{app}-{index}")).label("app", app).owned_by(owner).cpu("1");
            placed(api, &api.create(&replica.scheduled_by(profile))?)?;
        }
    }
    show_nodes(api)
}

fn preempt(api: &Api) -> Result<()> {
    println!(
        "\n3. `urgent` has a higher priority and asks for 4 cpus, which no node that it tolerates has free.\n"
    );
    let urgent = placed(
        api,
        &api.create(&pod("urgent").cpu("4").priority(1000).scheduled_by("bin-packing"))?,
    )?;
    let events = wait::until("the preemption is reported", || {
        let events = api.list("/apis/events.k8s.io/v1/events?fieldSelector=reason%3DPreempted")?;
        Ok((!events.is_empty()).then_some(events))
    })?;
    for event in events {
        let node = urgent.node_name().unwrap_or_default();
        println!(
            "  {} was preempted on {node}, the node with the fewest victims.\n",
            text(&event["regarding"]["name"])
        );
    }
    show_nodes(api)
}

fn diagnose(api: &Api, profile: &Object) -> Result<()> {
    println!(
        "\n4. Five `train` pods ask for a GPU and `huge` for 6 cpus. The profile's status says why they wait."
    );
    let mut stuck: Vec<_> =
        (1..=5).map(|index| pod(&format!("train-{index}")).requesting(GPU, "1")).collect();
    stuck.push(pod("huge").cpu("6"));
    for pod in stuck.iter().cloned() {
        api.create(&pod.scheduled_by(profile.name()))?;
    }
    let groups = |profile: &Object| items(&profile["status"]["diagnostics"]).to_vec();
    let profile = wait_for(api, profile, "advising on every pod", |profile| {
        let advised =
            groups(profile).into_iter().filter(|group| !items(&group["advice"]).is_empty());
        advised.filter_map(|group| group["count"].as_u64()).sum::<u64>() == stuck.len() as u64
    })?;
    for group in groups(&profile) {
        let examples: Vec<_> = items(&group["examplePods"]).iter().map(text).collect();
        println!("\n  {} waiting: {}", group["count"], examples.join(", "));
        for cause in items(&group["causes"]) {
            println!(
                "    {} of {} nodes: {} ({})",
                cause["nodes"],
                NODES.len(),
                text(&cause["reason"]),
                text(&cause["plugin"])
            );
        }
        for advice in items(&group["advice"]) {
            println!("    Advice: {}", text(advice));
        }
    }
    Ok(())
}

fn share(plane: &ControlPlane) -> Result<()> {
    println!(
        "\n5. A node with 8 GPUs joins, and the queues vision and speech are each guaranteed 4."
    );
    println!("   speech is idle, so vision borrows its part.\n");
    let api = plane.api();
    api.create(&node("pool-1").offering(GPU, "8").taint("pool", "shared", "NoSchedule"))?;
    api.create_all(&["vision", "speech"].map(|team| namespace(team).label("team", team)))?;
    let queues = manifests::read("manifests/queues/example.yaml")?;
    api.create_all(&queues)?;
    let run_jobs = |team: &str, count| {
        let tolerations = json!({"tolerations": [{"key": "pool", "operator": "Exists"}]});
        (1..=count).try_for_each(|index| {
            let job = pod(&format!("{team}-{index}")).within(team).requesting(GPU, "1");
            placed(api, &api.create(&job.spec(tolerations.clone()).scheduled_by("bin-packing"))?)
                .map(drop)
        })
    };
    let await_use = |used: [&str; 2]| {
        queues.iter().zip(used).try_for_each(|(queue, used)| {
            wait_for(api, queue, "up to date", |it| it["status"]["used"][GPU] == used).map(drop)
        })
    };
    await_use(["0", "0"])?;
    run_jobs("vision", 8)?;
    await_use(["8", "0"])?;
    show(plane, "schedulerqueues")?;

    println!("\n   speech starts three pods, and takes back what it lent.\n");
    run_jobs("speech", 3)?;
    let events = wait::until("the victims are told", || {
        let events = api.list("/apis/events.k8s.io/v1/events?fieldSelector=reason%3DReclaimed")?;
        Ok((events.len() == 3).then_some(events))
    })?;
    for event in events {
        println!("  {}: {}", text(&event["regarding"]["name"]), text(&event["note"]));
    }
    println!();
    await_use(["5", "3"])?;
    show(plane, "schedulerqueues")
}

fn show(plane: &ControlPlane, resource: &str) -> Result<()> {
    for line in programs::run(plane.kubectl()?.args(["get", resource]))?.lines() {
        println!("  {line}");
    }
    Ok(())
}

fn show_nodes(api: &Api) -> Result<()> {
    let pods = api.list("/api/v1/pods")?;
    for node in NODES {
        let there: Vec<_> =
            pods.iter().filter(|pod| pod.node_name() == Some(node)).map(Object::name).collect();
        println!("  {node:8}{}", if there.is_empty() { "-".to_owned() } else { there.join(" ") });
    }
    Ok(())
}

fn placed(api: &Api, pod: &Object) -> Result<Object> {
    wait_for(api, pod, "bound", |pod| pod.node_name().is_some())
}

fn wait_for(
    api: &Api,
    object: &Object,
    state: &str,
    holds: impl Fn(&Object) -> bool,
) -> Result<Object> {
    wait::until(&format!("{} is {state}", object.name()), || Ok(api.get(object)?.filter(&holds)))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
