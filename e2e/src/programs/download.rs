//! Official downloads. Nothing is unpacked or run before it matches its published checksum.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ring::digest::{Algorithm, SHA256, SHA512, digest};
use semver::Version;
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::run;

pub(super) const ENVTEST_INDEX: &str =
    "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml";

pub(super) const RELEASES: &str = "https://dl.k8s.io/release";

#[derive(Deserialize)]
struct Index {
    /// By release, then by file name.
    releases: BTreeMap<String, BTreeMap<String, Archive>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Archive {
    hash: String,
    self_link: String,
}

/// Puts etcd, kube-apiserver and kubectl into `folder/bin`.
///
/// envtest is not built for every patch release, so the newest of the same minor may stand in.
pub(super) fn envtest(index: &str, version: &str, folder: &Path) -> Result<()> {
    let index: Index = serde_saphyr::from_str(&run(&mut curl(index))?)?;
    let minor: Vec<_> = version.split('.').take(2).collect();
    let (_, archive) = (index.releases.iter())
        .filter_map(|(tag, files)| {
            let release = Version::parse(tag.strip_prefix('v')?).ok()?;
            Some((release, files.get(&format!("envtest-{tag}-{}.tar.gz", platform("-")))?))
        })
        .filter(|(release, _)| minor == [release.major.to_string(), release.minor.to_string()])
        .max_by_key(|(release, _)| (release.to_string() == version, release.clone()))
        .with_context(|| format!("envtest has no Kubernetes {version} for {}", platform("-")))?;
    unpack(&verified(&archive.self_link, &SHA512, &archive.hash)?, 2, folder)
}

/// Puts a program that envtest lacks into `folder/bin`. A minor release stands for its newest patch.
pub(super) fn component(site: &str, name: &str, version: &str, folder: &Path) -> Result<()> {
    ensure!(OS == "linux", "Kubernetes publishes {name} for Linux only");
    let tag = match version.split('.').count() {
        2 => run(&mut curl(&format!("{site}/stable-{version}.txt")))?.trim().to_owned(),
        _ => format!("v{version}"),
    };
    let url = format!("{site}/{tag}/bin/{}/{name}", platform("/"));
    let file = verified(&url, &SHA256, &run(&mut curl(&format!("{url}.sha256")))?)?;
    let program = folder.join("bin").join(name);
    fs::create_dir_all(folder.join("bin"))?;
    fs::copy(file, &program)?;
    Ok(fs::set_permissions(program, Permissions::from_mode(0o755))?)
}

/// Puts helm into `folder/bin`.
pub(super) fn helm(version: &str, folder: &Path) -> Result<()> {
    let url = format!("https://get.helm.sh/helm-v{version}-{}.tar.gz", platform("-"));
    unpack(&verified(&url, &SHA256, &run(&mut curl(&format!("{url}.sha256sum")))?)?, 1, folder)
}

/// This machine, as Go names it.
fn platform(separator: &str) -> String {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    [os, arch].join(separator)
}

fn curl(url: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args([
        "--fail",
        "--silent",
        "--show-error",
        "--location",
        "--retry",
        "2",
        "--connect-timeout",
        "20",
    ]);
    curl.args(["--max-time", "900", "--url", url]);
    curl
}

/// Downloads a file. `checksum` is in hex, and may be followed by a file name.
fn verified(url: &str, algorithm: &'static Algorithm, checksum: &str) -> Result<NamedTempFile> {
    let file = NamedTempFile::new()?;
    run(curl(url).arg("--output").arg(file.path()))?;
    let found = hex::encode(digest(algorithm, &fs::read(&file)?));
    let published = checksum.split_whitespace().next().unwrap_or_default();
    ensure!(found == published, "{url} has the checksum {found}, not the published {published}");
    Ok(file)
}

fn unpack(archive: &NamedTempFile, depth: u8, folder: &Path) -> Result<()> {
    let bin = folder.join("bin");
    fs::create_dir_all(&bin)?;
    let strip = format!("--strip-components={depth}");
    run(Command::new("tar").arg("-xzf").arg(archive.path()).arg(strip).arg("-C").arg(bin)).map(drop)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tempfile::TempDir;

    use super::*;

    /// An index of local archives, in each of which `etcd` holds the name of its release.
    fn publish(releases: &[&str]) -> (TempDir, String) {
        let site = TempDir::new().unwrap();
        let contents = site.path().join("controller-tools/envtest");
        fs::create_dir_all(&contents).unwrap();
        let mut index = json!({});
        for tag in releases {
            fs::write(contents.join("etcd"), tag).unwrap();
            run(Command::new("tar").current_dir(&site).args(["-czf", tag, "controller-tools"]))
                .unwrap();
            let archive = site.path().join(tag);
            index["releases"][tag][format!("envtest-{tag}-{}.tar.gz", platform("-"))] = json!({
                "hash": hex::encode(digest(&SHA512, &fs::read(&archive).unwrap())),
                "selfLink": format!("file://{}", archive.display()),
            });
        }
        fs::write(site.path().join("index"), index.to_string()).unwrap();
        let url = format!("file://{}/index", site.path().display());
        (site, url)
    }

    #[test]
    fn the_exact_release_is_taken_or_else_the_newest_of_its_minor() {
        let (site, index) = publish(&["v1.31.0", "v1.34.2", "v1.34.10", "v1.35.0"]);
        for (wanted, taken) in [("1.34.2", "v1.34.2"), ("1.34.3", "v1.34.10"), ("1.31", "v1.31.0")]
        {
            let folder = site.path().join(wanted);
            envtest(&index, wanted, &folder).unwrap();
            assert_eq!(fs::read_to_string(folder.join("bin/etcd")).unwrap(), taken);
        }
        let error = envtest(&index, "1.3", &site.path().join("none")).unwrap_err();
        assert!(error.to_string().starts_with("envtest has no Kubernetes 1.3 for"), "{error}");
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn kube_scheduler_is_that_of_the_exact_release_or_of_a_minors_newest_patch() {
        let site = TempDir::new().unwrap();
        fs::write(site.path().join("stable-1.36.txt"), "v1.36.4\n").unwrap();
        for (wanted, tag) in [("1.36.2", "v1.36.2"), ("1.36", "v1.36.4")] {
            let published = site.path().join(tag).join("bin").join(platform("/"));
            fs::create_dir_all(&published).unwrap();
            fs::write(published.join("kube-scheduler"), tag).unwrap();
            let checksum = hex::encode(digest(&SHA256, tag.as_bytes()));
            fs::write(published.join("kube-scheduler.sha256"), checksum).unwrap();

            let folder = site.path().join(wanted);
            let site = format!("file://{}", site.path().display());
            component(&site, "kube-scheduler", wanted, &folder).unwrap();
            assert_eq!(fs::read_to_string(folder.join("bin/kube-scheduler")).unwrap(), tag);
        }
    }

    #[test]
    fn an_archive_that_differs_from_its_checksum_is_not_unpacked() {
        let (site, index) = publish(&["v1.34.0", "v1.34.1"]);
        fs::copy(site.path().join("v1.34.0"), site.path().join("v1.34.1")).unwrap();
        let folder = site.path().join("installed");
        let error = envtest(&index, "1.34.1", &folder).unwrap_err();
        assert!(error.to_string().contains("not the published"), "{error}");
        assert!(!folder.exists());
    }
}
