//! Follows the API server's version, so that an upgrade needs no restart.

use std::time::Duration;

use berth_scheduler::Release;
use tokio::{sync::mpsc, time::sleep};

use super::{
    api::{Call, Connection},
    backoff::Backoff,
    logging,
    watch::Update,
};
use crate::release::{ServerVersion, VERSION_PATH};

/// A version cannot be watched, so it is asked for this often.
const INTERVAL: Duration = Duration::from_secs(15);

/// Reports the release for ever, unless it is `fixed` by a flag.
pub(super) async fn follow(
    connection: Connection,
    fixed: Option<Release>,
    updates: mpsc::Sender<Update>,
) {
    // The scheduling loop only goes away with the process, so a failure to send needs no handling.
    if let Some(release) = fixed {
        let _ = updates.send(Update::Release(release)).await;
        return std::future::pending().await;
    }
    let mut release = Release::default();
    loop {
        // A server that will not tell its version must not stop all scheduling.
        release = ask(&connection).await.unwrap_or(release);
        let _ = updates.send(Update::Release(release)).await;
        sleep(INTERVAL).await;
    }
}

/// Asks until the server answers, and logs why if that gives no release.
async fn ask(connection: &Connection) -> Option<Release> {
    const TASK: &str = "read the API server's version, which --kubernetes-version can stand in for";
    let mut backoff = Backoff::default();
    let version = loop {
        match connection.fetch::<ServerVersion>(&Call::get(VERSION_PATH)).await {
            Ok(server) => break server.effective(),
            Err(error) if error.is_transient() => backoff.pause(&error).await,
            Err(error) => {
                error.log(TASK);
                return None;
            }
        }
    };
    let release = version.parse::<Release>();
    match &release {
        Ok(release) if is_past(&version, *release) && logging::should_log("newer cluster") => {
            tracing::warn!(version, "scheduling fields newer than {release} are not honoured");
        }
        Err(error) if logging::should_log(TASK) => tracing::warn!(%error, "cannot {TASK}"),
        _ => {}
    }
    release.ok()
}

/// Whether `version`, which stands for `release`, is a later one than that.
fn is_past(version: &str, release: Release) -> bool {
    release != Release::default()
        && !version.trim_start_matches('v').starts_with(&release.to_string())
}

#[test]
fn only_a_version_after_the_newest_known_release_is_past_it() {
    for (version, past) in [
        ("v1.4.0", false),
        ("v1.34.9", false),
        ("v1.37.0-eks-4f2d", false),
        ("1.38", true),
        ("v2.0.0", true),
    ] {
        assert_eq!(is_past(version, version.parse().unwrap()), past, "{version}");
    }
}
