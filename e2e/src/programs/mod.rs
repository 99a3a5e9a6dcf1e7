//! Finds the programs that tests run, and installs those that are missing.
//!
//! The first source that has a program wins: the folder in `KUBEBUILDER_ASSETS` (for Helm, the
//! `PATH`), conda-forge if a conda client is installed, then the makers' own downloads. What is
//! installed stays in `berth-e2e` under the user's cache folder.

mod download;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The default release, which is the oldest whose kube-scheduler berth decides as.
pub const REFERENCE_VERSION: &str = "1.34.3";

const HELM_VERSION: &str = "4.2.0";

/// The release of Kubernetes to test on: `BERTH_E2E_KUBERNETES`, such as `1.31`, or the reference.
pub fn kubernetes_version() -> String {
    env::var("BERTH_E2E_KUBERNETES")
        .ok()
        .filter(|set| !set.is_empty())
        .unwrap_or_else(|| REFERENCE_VERSION.into())
}

/// The release on which berth is compared with kube-scheduler: that under test, unless it is older
/// than any that berth decides as.
pub fn reference_version() -> String {
    comparable(kubernetes_version())
}

fn comparable(version: String) -> String {
    let minor = |version: &str| version.split('.').nth(1)?.parse::<u32>().ok();
    if minor(&version) < minor(REFERENCE_VERSION) { REFERENCE_VERSION.into() } else { version }
}

/// A program that is not built from this repository.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Program {
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    Kubectl,
    KubeScheduler,
    Helm,
}

impl Program {
    fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::KubeScheduler => "kube-scheduler",
            Self::Helm => "helm",
        }
    }

    /// The path of the program that goes with this release of Kubernetes.
    pub fn locate(self, version: &str) -> Result<PathBuf> {
        let name = self.name();
        let (provided, by_hand) = match self {
            Self::Helm => (on_path(name), "on the PATH"),
            _ => (
                env::var_os("KUBEBUILDER_ASSETS").map(|folder| Path::new(&folder).join(name)),
                "in a folder and set KUBEBUILDER_ASSETS to it",
            ),
        };
        match provided.filter(|path| path.is_file()) {
            Some(path) => Ok(path),
            None => self.install(version).map(|folder| folder.join("bin").join(name)).with_context(|| {
                format!("{name} is missing. Install micromamba, mamba or conda and try again, or put {name} {by_hand}")
            }),
        }
    }

    fn install(self, version: &str) -> Result<PathBuf> {
        ensure!(
            matches!(version.split('.').count(), 2 | 3)
                && version.split('.').all(|part| part.parse::<u32>().is_ok()),
            "BERTH_E2E_KUBERNETES must look like 1.31 or 1.34.3, not {version:?}"
        );
        let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path) else {
            return self.download(version);
        };
        self.install_with(&conda, version).or_else(|failure| {
            self.download(version).with_context(|| format!("conda-forge failed too: {failure:#}"))
        })
    }

    fn install_with(self, conda: &Path, version: &str) -> Result<PathBuf> {
        let (bundle, packages) = match self {
            Self::Helm => {
                (format!("conda-helm-{HELM_VERSION}"), format!("kubernetes-helm={HELM_VERSION}"))
            }
            _ => (
                format!("conda-kubernetes-{version}"),
                format!("etcd kubernetes-server={version} kubernetes-client={version}"),
            ),
        };
        cached(&bundle, |folder| {
            run(Command::new(conda)
                .args([
                    "create",
                    "--yes",
                    "--quiet",
                    "--override-channels",
                    "--channel",
                    "conda-forge",
                    "--prefix",
                ])
                .arg(folder)
                .args(packages.split(' ')))
            .map(drop)
        })
    }

    fn download(self, version: &str) -> Result<PathBuf> {
        match self {
            Self::Helm => cached(&format!("helm-{HELM_VERSION}"), |folder| {
                download::helm(HELM_VERSION, folder)
            }),
            Self::KubeControllerManager | Self::KubeScheduler => {
                cached(&format!("{}-{version}", self.name()), |folder| {
                    download::component(download::RELEASES, self.name(), version, folder)
                })
            }
            _ => cached(&format!("envtest-{version}"), |folder| {
                download::envtest(download::ENVTEST_INDEX, version, folder)
            }),
        }
    }
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// The cache's folder of this name, which `fill` creates unless an earlier call finished doing so.
fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .filter(|set| !set.is_empty())
        .map(PathBuf::from)
        .or_else(|| env::home_dir().map(|home| home.join(".cache")))
        .context("neither XDG_CACHE_HOME nor HOME is set")?
        .join("berth-e2e");
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;

    let folder = cache.join(name);
    let finished = folder.join("finished");
    if !finished.exists() {
        eprintln!("Installing {} (only this once)", folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fill(&folder)?;
        File::create(finished)?;
    }
    Ok(folder)
}

/// Runs a command to its end and returns its standard output, or its standard error as the error.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
fn only_a_release_older_than_the_reference_is_compared_on_that() {
    for (tested, compared) in [("1.31", REFERENCE_VERSION), ("1.34.1", "1.34.1"), ("1.36", "1.36")]
    {
        assert_eq!(comparable(tested.into()), compared);
    }
}
