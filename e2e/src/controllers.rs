//! The real kube-controller-manager, and a stand-in for the kubelets that its controllers wait for.

use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::programs::Program;
use crate::{Api, ControlPlane, Object, Port, Process, wait};

const KUBELET_PERIOD: Duration = Duration::from_millis(50);

/// While this lives, workloads get their pods, bound pods become ready, and terminating pods go.
///
/// Nothing deletes what the controllers create, so use it on a [disposable](crate::World::disposable)
/// cluster.
pub struct Controllers {
    _manager: Process,
    _port: Port,
    stop: mpsc::Sender<()>,
    kubelets: Option<JoinHandle<()>>,
}

impl Controllers {
    /// Starts the controllers with these names, as in `--controllers`. The manager has the API
    /// server's feature gates, and its rate limit is lifted.
    pub fn start(plane: &ControlPlane, names: &[&str]) -> Result<Self> {
        let (port, sandbox) = (Port::reserve()?, plane.sandbox());
        let mut command = Command::new(Program::KubeControllerManager.locate(plane.version())?);
        command
            .current_dir(sandbox.path(""))
            .arg("--kubeconfig")
            .arg(plane.kubeconfig())
            .arg(format!("--controllers={}", names.join(",")))
            .args(["--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000"])
            .args(["--bind-address=127.0.0.1", &format!("--secure-port={port}")])
            .args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"])
            .args(plane.feature_gates());
        let mut manager =
            sandbox.spawn(&format!("kube-controller-manager-{port}"), &mut command)?;
        let http = plane.connect(&port.url("https"))?;
        wait::until("kube-controller-manager is healthy", || {
            manager.ensure_running()?;
            Ok(http.text("/healthz").ok())
        })?;

        let (api, (stop, stopped)) = (plane.api().clone(), mpsc::channel());
        let kubelets = thread::spawn(move || {
            while stopped.recv_timeout(KUBELET_PERIOD) == Err(RecvTimeoutError::Timeout) {
                // A request fails when its pod has changed or gone, and the next pass sees that.
                api.pods().iter().flatten().for_each(|pod| drop(sync_pod(&api, pod)));
            }
        });
        Ok(Self { _manager: manager, _port: port, stop, kubelets: Some(kubelets) })
    }
}

impl Drop for Controllers {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.kubelets.take().map(JoinHandle::join);
    }
}

/// Both writes name the pod's UID, since a StatefulSet gives a new pod the name of the old one.
fn sync_pod(api: &Api, pod: &Object) -> Result<Object> {
    let uid = &pod["metadata"]["uid"];
    if pod.is_terminating() {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
        api.request(http::Method::DELETE, &pod.path(), Some(&options))
    } else if pod.node_name().is_some() && pod["status"]["phase"] == "Pending" {
        let now = Timestamp::now().to_string();
        let holds = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": now});
        let conditions = ["PodScheduled", "Ready"].map(holds);
        let status = json!({"phase": "Running", "startTime": now, "conditions": conditions});
        let patch = json!({"metadata": {"uid": uid}, "status": status});
        api.request(http::Method::PATCH, &format!("{}/status", pod.path()), Some(&patch))
    } else {
        Ok(pod.clone())
    }
}
