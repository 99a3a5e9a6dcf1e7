//! The harness gives each test an empty cluster, misses no state of an object, and leaves nothing behind.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use berth_e2e::objects::{SCHEDULER, node, pod, replica_set};
use berth_e2e::{Controllers, KubeScheduler, Sandbox, Signal, World, programs, wait};
use serde_json::json;

#[test]
fn a_world_is_empty_whatever_ran_in_it_before() {
    for _ in 0..2 {
        let world = World::reference();
        assert_eq!(world.api().list("/api/v1/nodes").unwrap(), []);
        assert_eq!(world.api().list("/api/v1/pods").unwrap(), []);

        world.add(node("a"));
        let _scheduler = KubeScheduler::new(SCHEDULER, &json!({})).start(&world).unwrap();
        let pod = world.add(
            pod("p").priority(10).with(json!({"metadata": {"finalizers": ["example.com/hold"]}})),
        );
        assert_eq!(world.placed(&pod), "a");
    }
}

#[test]
fn the_first_state_is_found_after_the_object_has_changed_again() {
    let world = World::new();
    let stored = world.add(node("a"));
    for step in ["1", "2"] {
        world.patch(&stored, json!({"metadata": {"labels": {"step": step}}}));
    }
    let first = world.first_state(&stored, "it has changed", |_| true);
    assert_eq!(first["metadata"]["labels"]["step"], "1");
}

#[test]
fn with_controllers_a_deleted_pod_ends_and_its_replacement_becomes_ready() {
    let world = World::disposable();
    world.add(node("a"));
    let _controllers = Controllers::start(&world, &["replicaset"]).unwrap();
    let set = world.add(replica_set("web").spec(json!({"template": {"spec": {"nodeName": "a"}}})));
    world.wait_for(&set, "its pod is ready", |set| set["status"]["readyReplicas"] == 1);

    let first = world.api().pods().unwrap().remove(0);
    world.api().terminate(&first).unwrap();
    world.eventually("only another pod is left, and is ready", || {
        matches!(&world.api().pods().unwrap()[..], [pod] if pod.name() != first.name() && pod.is_ready())
    });
}

/// The test that ends in these ways is this one, run again in a child process.
#[test]
fn nothing_outlives_a_test_that_panics_or_is_interrupted_or_killed() {
    const NAME: &str = "harness::nothing_outlives_a_test_that_panics_or_is_interrupted_or_killed";
    if let Ok(report) = env::var("FAILING_TEST_REPORT") {
        failing_test(Path::new(&report));
    }
    for ending in ["panic", "interrupt", "kill"] {
        let sandbox = Sandbox::new().unwrap();
        let report = sandbox.path(ending);
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(["--exact", NAME])
            .env("FAILING_TEST_REPORT", &report)
            .env_remove("BERTH_E2E_KEEP");
        let mut test = sandbox.spawn("test", &mut command).unwrap();
        let (pids, folder): ([u32; 2], String) = wait::until("the test has started", || {
            Ok(serde_json::from_slice(&fs::read(&report).unwrap_or_default()).ok())
        })
        .unwrap();
        assert!(pids.into_iter().all(is_alive) && Path::new(&folder).exists());

        match ending {
            "panic" => fs::remove_file(&report).unwrap(),
            // A shell starts background jobs with SIGINT ignored, and their children inherit that.
            "interrupt" => [Signal::Interrupt, Signal::Terminate]
                .into_iter()
                .for_each(|signal| drop(test.signal(signal))),
            _ => test.kill(),
        }
        let gone = || !pids.into_iter().any(is_alive) && !Path::new(&folder).exists();
        wait::until(&format!("all is gone after the {ending}"), || Ok(gone().then_some(())))
            .unwrap();
    }
}

/// Starts two processes, freezes one, names them in `report`, and panics once that is removed.
fn failing_test(report: &Path) -> ! {
    // Like those of the pooled control planes, these destructors never run.
    let sandbox = Box::leak(Box::new(Sandbox::new().unwrap()));
    let [running, frozen] = ["running", "frozen"].map(|name| {
        Box::leak(Box::new(sandbox.spawn(name, Command::new("sleep").arg("300")).unwrap()))
    });
    frozen.signal(Signal::Freeze).unwrap();
    fs::write(report, json!([[running.id(), frozen.id()], sandbox.path("")]).to_string()).unwrap();
    while report.exists() {
        thread::sleep(Duration::from_millis(20));
    }
    panic!("as planned");
}

/// A zombie has ended; only its new parent has not noticed.
fn is_alive(pid: u32) -> bool {
    let state = Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .expect("ps is installed");
    state.stdout.trim_ascii().first().is_some_and(|&state| state != b'Z')
}

#[test]
fn the_binary_under_test_is_this_workspaces_operator() {
    let version = programs::run(crate::berth().command().arg("--version")).unwrap();
    assert_eq!(version, concat!("berth ", env!("CARGO_PKG_VERSION"), "\n"));
}
