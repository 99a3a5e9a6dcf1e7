//! Real etcd and kube-apiserver on loopback.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use rcgen::KeyPair;
use ring::rand::SystemRandom;
use serde_json::{Value, json};

use crate::manifests::{self, NAMESPACE, SERVICE_ACCOUNT};
use crate::objects::{PROFILES, object, pod, priority_classes};
use crate::programs::Program;
use crate::sandbox::isolate;
use crate::{Api, Port, Process, Sandbox, Signal, wait};

const STARTUP: Duration = Duration::from_secs(180);

/// A control plane. Dropping it ends every process that was started on it.
pub struct ControlPlane {
    version: String,
    url: String,
    certificate: Vec<u8>,
    api: Api,
    kubeconfig: PathBuf,
    apiserver: Process,
    apiserver_command: Command,
    etcd: Process,
    etcd_command: Command,
    sandbox: Sandbox,
    _ports: [Port; 3],
}

impl ControlPlane {
    /// Starts this release of Kubernetes, with the PriorityClasses that pods can be given.
    pub fn start(version: &str) -> Result<Self> {
        let sandbox = Sandbox::new()?;
        let token = hex::encode(
            ring::rand::generate::<[u8; 16]>(&SystemRandom::new())
                .ok()
                .context("no entropy")?
                .expose(),
        );
        let certificate = write_credentials(&sandbox, &token)?;

        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let (clients, peers, port) = (ports[0].url("http"), ports[1].url("http"), &ports[2]);
        let mut etcd_command = Command::new(Program::Etcd.locate(version)?);
        etcd_command
            .current_dir(sandbox.path(""))
            .args(["--data-dir=etcd", "--unsafe-no-fsync"])
            .args([
                format!("--listen-client-urls={clients}"),
                format!("--advertise-client-urls={clients}"),
            ])
            .args([
                format!("--listen-peer-urls={peers}"),
                format!("--initial-advertise-peer-urls={peers}"),
            ])
            .arg(format!("--initial-cluster=default={peers}"));
        let etcd = sandbox.spawn("etcd", &mut etcd_command)?;
        let mut apiserver_command = Command::new(Program::KubeApiserver.locate(version)?);
        apiserver_command
            .current_dir(sandbox.path(""))
            .args([format!("--etcd-servers={clients}"), format!("--secure-port={port}")])
            .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"])
            .args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"])
            .args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
            .args(["--service-account-issuer=berth-e2e", "--service-cluster-ip-range=10.0.0.0/24"])
            .args(["--service-account-key-file=signing.pub", "--service-account-signing-key-file=signing.key"])
            // These wait for a controller or a kubelet.
            .arg("--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection");

        let url = port.url("https");
        let mut plane = Self {
            version: version.to_owned(),
            api: Api::new(&url, &certificate, Some(&token))?,
            kubeconfig: write_kubeconfig(&sandbox, "admin", &url, &token, "default")?,
            apiserver: sandbox.spawn("kube-apiserver", &mut apiserver_command)?.quiet(),
            url,
            certificate,
            apiserver_command,
            etcd: etcd.quiet(),
            etcd_command,
            sandbox,
            _ports: ports,
        };
        plane.wait_ready()?;
        plane.create_priority_classes()?;
        Ok(plane)
    }

    /// Installs the CRD and the operator's account and roles, as they stand in the repository.
    pub fn install_berth(&self) -> Result<()> {
        for object in manifests::prerequisites()? {
            self.api.apply(&object)?;
        }
        // The authorizer reads roles from a cache. These need the ClusterRole and the Role.
        self.wait_authorized(json!({"verb": "list", "resource": "pods"}))?;
        self.wait_authorized(json!({
            "verb": "create", "group": "coordination.k8s.io", "resource": "leases", "namespace": NAMESPACE,
        }))?;
        wait::until("the CRD is served", || Ok(self.api.text(PROFILES).ok().map(drop)))
    }

    /// The release that was asked for.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The API server's address.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The API server, as an administrator.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Where the processes live. Its `tls.crt` and `tls.key` are what every client here trusts.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// A kubectl command, as the administrator.
    pub fn kubectl(&self) -> Result<Command> {
        let mut kubectl = Command::new(Program::Kubectl.locate(&self.version)?);
        self.configure(&mut kubectl);
        Ok(kubectl)
    }

    /// Points a program that reads `KUBECONFIG` at this control plane, as the administrator.
    pub fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        isolate(command)
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", self.sandbox.path("discovery"))
    }

    /// A new token of the operator's ServiceAccount.
    pub fn operator_token(&self) -> Result<String> {
        self.token(NAMESPACE, SERVICE_ACCOUNT)
    }

    /// A kubeconfig of any ServiceAccount, whose context has that account's namespace.
    pub fn kubeconfig_of(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        let (user, token) = (format!("{namespace}-{account}"), self.token(namespace, account)?);
        write_kubeconfig(&self.sandbox, &user, self.url(), &token, namespace)
    }

    fn token(&self, namespace: &str, account: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let granted = self.api.request(
            Method::POST,
            &path,
            Some(&json!({"spec": {"expirationSeconds": 7 * 86_400}})),
        )?;
        Ok(granted["status"]["token"].as_str().context("no token was granted")?.to_owned())
    }

    /// A kubeconfig of the operator's ServiceAccount. `server` is [`Self::url`], or a proxy before it.
    pub fn operator_kubeconfig(&self, server: &str) -> Result<PathBuf> {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let token = self.operator_token()?;
        write_kubeconfig(
            &self.sandbox,
            &format!("operator-{}", SERIAL.fetch_add(1, Ordering::Relaxed)),
            server,
            &token,
            NAMESPACE,
        )
    }

    /// The API server's process, to freeze or to kill.
    pub fn apiserver(&mut self) -> &mut Process {
        &mut self.apiserver
    }

    /// Kills the API server if it runs, and starts it again on the same port and data.
    pub fn restart_apiserver(&mut self) -> Result<()> {
        self.apiserver.kill();
        self.apiserver = self.sandbox.spawn("kube-apiserver", &mut self.apiserver_command)?.quiet();
        self.wait_ready()
    }

    /// As [`Self::restart_apiserver`], with these flags added for good.
    pub fn restart_apiserver_with(&mut self, flags: &[&str]) -> Result<()> {
        self.apiserver_command.args(flags);
        self.restart_apiserver()
    }

    /// The flags with which the API server was given feature gates.
    pub(crate) fn feature_gates(&self) -> impl Iterator<Item = &OsStr> {
        let flags = self.apiserver_command.get_args();
        flags.filter(|flag| flag.to_string_lossy().starts_with("--feature-gates="))
    }

    /// Stops the API server and etcd, gives etcd's data folder to `meanwhile`, and starts both again.
    pub fn restart_all(&mut self, meanwhile: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.apiserver.kill();
        self.etcd.signal(Signal::Terminate)?;
        self.etcd.wait()?;
        meanwhile(&self.sandbox.path("etcd"))?;
        self.etcd = self.sandbox.spawn("etcd", &mut self.etcd_command)?.quiet();
        self.restart_apiserver()
    }

    /// An anonymous client of another server in the sandbox.
    pub(crate) fn connect(&self, url: &str) -> Result<Api> {
        Api::new(url, &self.certificate, None)
    }

    /// Admission reads them from a cache, and refuses a pod whose class has not arrived there.
    fn create_priority_classes(&self) -> Result<()> {
        for class in priority_classes() {
            self.api.create(&class)?;
            let probe = pod("probe").spec(json!({"priorityClassName": class.name()}));
            wait::until("admission knows the PriorityClass", || Ok(self.api.dry_run(&probe).ok()))?;
        }
        Ok(())
    }

    fn wait_authorized(&self, request: Value) -> Result<()> {
        let user = format!("system:serviceaccount:{NAMESPACE}:{SERVICE_ACCOUNT}");
        let review = object("authorization.k8s.io/v1", "SubjectAccessReview", "")
            .spec(json!({"user": user, "resourceAttributes": request}));
        wait::until(&format!("the operator is allowed {request}"), || {
            Ok((self.api.create(&review)?["status"]["allowed"] == true).then_some(()))
        })
    }

    fn wait_ready(&mut self) -> Result<()> {
        wait::within(STARTUP, "kube-apiserver is ready", || {
            self.etcd.ensure_running()?;
            self.apiserver.ensure_running()?;
            Ok(["/readyz", "/api/v1/namespaces/default"]
                .iter()
                .all(|path| self.api.text(path).is_ok())
                .then_some(()))
        })
    }
}

/// Writes the files that kube-apiserver's flags name, and returns the serving certificate in DER.
fn write_credentials(sandbox: &Sandbox, admin_token: &str) -> Result<Vec<u8>> {
    let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    sandbox.write("tls.crt", serving.cert.pem())?;
    sandbox.write("tls.key", serving.signing_key.serialize_pem())?;
    let signing = KeyPair::generate()?;
    sandbox.write("signing.key", signing.serialize_pem())?;
    sandbox.write("signing.pub", signing.public_key_pem())?;
    sandbox.write("tokens.csv", format!("{admin_token},admin,admin,system:masters\n"))?;
    Ok(serving.cert.der().to_vec())
}

fn write_kubeconfig(
    sandbox: &Sandbox,
    user: &str,
    server: &str,
    token: &str,
    namespace: &str,
) -> Result<PathBuf> {
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "e2e",
        "clusters": [{"name": "e2e", "cluster": {"server": server, "certificate-authority": sandbox.path("tls.crt")}}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": user, "namespace": namespace}}],
    });
    sandbox.write(&format!("{user}.kubeconfig"), kubeconfig.to_string())
}
