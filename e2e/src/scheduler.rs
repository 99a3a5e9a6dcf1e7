//! A scheduler's process: berth, or the kube-scheduler that it is compared with.

use std::ops::{Deref, DerefMut};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::programs::Program;
use crate::sandbox::isolate;
use crate::{Api, ControlPlane, Port, Process, wait};

/// How to run `berth run`. By default it is alone, and has only its ServiceAccount's permissions.
#[derive(Clone)]
pub struct Berth {
    program: PathBuf,
    flags: Vec<String>,
    variables: Vec<(String, String)>,
    elects: bool,
    kubeconfig: Option<PathBuf>,
}

impl Berth {
    /// `program` is a `berth` binary, or this package's own, which acts as one under that name.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            flags: Vec::new(),
            variables: Vec::new(),
            elects: false,
            kubeconfig: None,
        }
    }

    /// Adds a flag.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Sets an environment variable.
    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Makes it one of several replicas.
    pub fn electing(self) -> Self {
        Self { elects: true, ..self }
    }

    /// Makes it reach the cluster in another way.
    pub fn kubeconfig(self, path: impl Into<PathBuf>) -> Self {
        Self { kubeconfig: Some(path.into()), ..self }
    }

    /// The bare command, for the other subcommands. [`ControlPlane::configure`] gives it a cluster.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        isolate(&mut command).arg0("berth").env("KUBECONFIG", "/dev/null");
        command.envs(self.variables.clone());
        command
    }

    /// Starts it, without waiting for it to be ready.
    pub fn spawn(&self, plane: &ControlPlane) -> Result<Scheduler> {
        let kubeconfig =
            self.kubeconfig.clone().map_or_else(|| plane.operator_kubeconfig(plane.url()), Ok)?;
        let port = Port::reserve()?;
        let mut command = self.command();
        command.env("KUBECONFIG", kubeconfig).args(["run", &format!("--listen=127.0.0.1:{port}")]);
        command.arg(format!("--leader-elect={}", self.elects)).args(&self.flags);
        Ok(Scheduler {
            http: plane.connect(&port.url("http"))?,
            process: plane.sandbox().spawn(&format!("berth-{port}"), &mut command)?,
            _port: port,
        })
    }

    /// Starts it and waits until it is ready.
    pub fn start(&self, plane: &ControlPlane) -> Result<Scheduler> {
        self.spawn(plane)?.ready()
    }
}

/// How to run kube-scheduler with one profile. It has the API server's feature gates, its rate limit
/// is lifted, and it scores every node.
pub struct KubeScheduler {
    configuration: Value,
    flags: Vec<String>,
}

impl KubeScheduler {
    /// `spec` is the profile that serves the pods that name `name`.
    pub fn new(name: &str, spec: &Value) -> Self {
        let mut profile = spec.clone();
        profile["schedulerName"] = name.into();
        let configuration = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": false},
            "clientConnection": {"qps": 5000, "burst": 10_000},
            "percentageOfNodesToScore": 100,
            "profiles": [profile],
        });
        Self { configuration, flags: Vec::new() }
    }

    /// Adds a flag.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Makes it try each pod once, and finish a preemption before it writes the preemptor's status.
    ///
    /// A pod that failed then backs off for a day, even while the active queue is empty.
    pub fn attempting_once(mut self) -> Self {
        for field in ["podInitialBackoffSeconds", "podMaxBackoffSeconds"] {
            self.configuration[field] = 86_400.into();
        }
        self.flag("--feature-gates=SchedulerPopFromBackoffQ=false,SchedulerAsyncPreemption=false")
    }

    /// Starts it, without waiting for it to be ready.
    pub fn spawn(&self, plane: &ControlPlane) -> Result<Scheduler> {
        let mut configuration = self.configuration.clone();
        configuration["clientConnection"]["kubeconfig"] = json!(plane.kubeconfig());
        let (port, sandbox) = (Port::reserve()?, plane.sandbox());
        let name = format!("kube-scheduler-{port}");
        let mut command = Command::new(Program::KubeScheduler.locate(plane.version())?);
        command
            .current_dir(sandbox.path(""))
            .arg("--config")
            .arg(sandbox.write(&format!("{name}.json"), configuration.to_string())?)
            .args(["--bind-address=127.0.0.1", &format!("--secure-port={port}")])
            .args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"])
            .arg("--authorization-always-allow-paths=/metrics,/healthz,/readyz")
            .args(plane.feature_gates())
            .args(&self.flags);
        Ok(Scheduler {
            http: plane.connect(&port.url("https"))?,
            process: sandbox.spawn(&name, &mut command)?,
            _port: port,
        })
    }

    /// Starts it and waits until it is ready.
    pub fn start(&self, plane: &ControlPlane) -> Result<Scheduler> {
        self.spawn(plane)?.ready()
    }
}

/// A running scheduler. Dropping it kills it.
pub struct Scheduler {
    process: Process,
    http: Api,
    _port: Port,
}

impl Scheduler {
    /// Waits until `/readyz` passes.
    pub fn ready(mut self) -> Result<Self> {
        let ready = wait::until("/readyz passes", || {
            self.process.ensure_running()?;
            Ok(self.fetch("/readyz").ok())
        });
        ready.map_err(|error| error.context(format!("the scheduler's log:\n{}", self.log())))?;
        Ok(self)
    }

    /// The body that it serves at `path`. Any status but success is an error.
    pub fn fetch(&self, path: &str) -> Result<String> {
        self.http.text(path)
    }

    /// Scrapes `/metrics`.
    pub fn metrics(&self) -> Result<Metrics> {
        self.fetch("/metrics").map(Metrics)
    }
}

impl Deref for Scheduler {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Scheduler {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

/// One scrape, in Prometheus's text format.
#[derive(Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series of this name that have these labels, or `None` if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let wanted: Vec<_> =
            labels.iter().map(|(key, value)| format!("{key}=\"{value}\"")).collect();
        (self.0.lines())
            .filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '))
            .filter(|(labels, _)| labels.is_empty() || labels.starts_with('{'))
            .filter(|(labels, _)| {
                wanted.iter().all(|pair| labels.split(['{', ',', '}']).any(|found| found == pair))
            })
            .filter_map(|(_, value)| value.parse::<f64>().ok())
            .reduce(|sum, value| sum + value)
    }
}
