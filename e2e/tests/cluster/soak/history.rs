//! What has become of every pod, from one watch. All pods' changes come in one order, and a change's
//! place in it is its *moment*.

use std::collections::HashMap;
use std::path::Path;
use std::pin::pin;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::{fs, io};

use anyhow::{Context, Result, bail};
use berth_e2e::{Object, World, runtime};
use futures::TryStreamExt;
use http::{Method, Request};
use kube::Client;
use kube::core::WatchEvent;
use tokio::task::JoinHandle;

use super::resources::Resources;

/// The label that names a pod's gang.
pub(super) const GANG: &str = "scheduling.x-k8s.io/pod-group";
/// The label that repeats the `minMember` of a pod's gang.
pub(super) const MIN_MEMBER: &str = "soak/min-member";
/// The label of a pod that is created at rest, and after which nothing changes until the next rest.
pub(super) const ALONE: &str = "soak/alone";

pub(super) type Moment = usize;

#[derive(Debug)]
pub(super) struct Pod {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) priority: i64,
    pub(super) requests: Resources,
    /// The gang's name and `minMember`.
    pub(super) gang: Option<(String, usize)>,
    pub(super) is_alone: bool,
    pub(super) created: Moment,
    pub(super) bound: Option<(Moment, String)>,
    pub(super) is_nominated: bool,
    /// When it was deleted as a victim. A leader that is killed may only mark it, and leave the
    /// deletion to a later preemption.
    pub(super) evicted: Option<Moment>,
    /// The UID of the pod that its `Preempted` Event names. A leader that is killed loses Events.
    pub(super) preemptor: Option<String>,
    pub(super) uid: String,
    pub(super) deleted: Option<Moment>,
}

impl Pod {
    pub(super) fn node(&self) -> Option<&str> {
        self.bound.as_ref().map(|(_, node)| node.as_str())
    }

    /// Whether it was on `node` all the time from one moment to another.
    pub(super) fn stayed_on(&self, node: &str, from: Moment, to: Moment) -> bool {
        self.bound.as_ref().is_some_and(|(at, bound)| *at <= from && bound == node)
            && self.deleted.is_none_or(|at| to < at)
    }

    pub(super) fn is_pending(&self) -> bool {
        self.bound.is_none() && self.deleted.is_none()
    }
}

pub(super) struct History {
    /// In the order of their creation.
    pub(super) pods: Vec<Pod>,
    pub(super) now: Moment,
    by_uid: HashMap<String, usize>,
    changes: Receiver<Result<Change>>,
    watching: JoinHandle<()>,
}

struct Change {
    pod: Object,
    is_deletion: bool,
}

impl History {
    /// The cluster must have no pods yet.
    pub(super) fn record(world: &World) -> Result<Self> {
        let list = world.api().request(Method::GET, "/api/v1/pods", None)?;
        let (version, client) = (text(&list["metadata"]["resourceVersion"]), world.api().client());
        let (sender, changes) = channel();
        let watching = runtime().spawn(async move {
            if let Err(error) = watch(client, version, &sender).await {
                let _ = sender.send(Err(error));
            }
        });
        Ok(Self { pods: Vec::new(), now: 0, by_uid: HashMap::new(), changes, watching })
    }

    /// Takes in what the watch has given so far.
    pub(super) fn update(&mut self) -> Result<()> {
        while let Ok(change) = self.changes.try_recv() {
            self.apply(&change.context("cannot watch the pods")?)?;
        }
        Ok(())
    }

    /// Learns from the Events so far for whom each victim was evicted.
    pub(super) fn read_preemptors(&mut self, world: &World) -> Result<()> {
        let path = "/apis/events.k8s.io/v1/events?fieldSelector=reason%3DPreempted";
        for event in world.api().list(path)? {
            if let Some(&at) = self.by_uid.get(&text(&event["regarding"]["uid"])) {
                self.pods[at].preemptor = Some(text(&event["related"]["uid"]));
            }
        }
        Ok(())
    }

    /// The history of a pod that the server returned.
    pub(super) fn of(&self, pod: &Object) -> Option<&Pod> {
        self.by_uid.get(&text(&pod["metadata"]["uid"])).map(|&at| &self.pods[at])
    }

    /// Writes one line for each pod.
    pub(super) fn save(&self, path: &Path) -> io::Result<()> {
        fs::write(path, self.pods.iter().map(|pod| format!("{pod:?}\n")).collect::<String>())
    }

    fn apply(&mut self, Change { pod: object, is_deletion }: &Change) -> Result<()> {
        self.now += 1;
        let (now, uid) = (self.now, text(&object["metadata"]["uid"]));
        let at = *self.by_uid.entry(uid.clone()).or_insert(self.pods.len());
        if at == self.pods.len() {
            let label = |key: &str| object["metadata"]["labels"][key].as_str();
            let min_member = label(MIN_MEMBER).map(str::parse).transpose()?;
            self.pods.push(Pod {
                namespace: text(&object["metadata"]["namespace"]),
                name: object.name().to_owned(),
                priority: object["spec"]["priority"].as_i64().unwrap_or_default(),
                requests: Resources::requested_by(object)?,
                gang: label(GANG).map(str::to_owned).zip(min_member),
                is_alone: label(ALONE).is_some(),
                created: now,
                bound: None,
                is_nominated: false,
                evicted: None,
                preemptor: None,
                uid,
                deleted: None,
            });
        }
        let pod = &mut self.pods[at];
        pod.is_nominated = object.nomination().is_some();
        if let Some(node) = object.node_name() {
            pod.bound.get_or_insert_with(|| (now, node.to_owned()));
        }
        pod.deleted = is_deletion.then_some(now);
        pod.evicted = pod.deleted.filter(|_| object.condition("DisruptionTarget").is_some());
        Ok(())
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.watching.abort();
    }
}

/// The server ends a watch after a while, and the next one goes on from there.
async fn watch(client: Client, mut version: String, to: &Sender<Result<Change>>) -> Result<()> {
    loop {
        let path = format!("/api/v1/pods?watch=true&resourceVersion={version}");
        let events = client.request_events::<Object>(Request::get(path).body(Vec::new())?).await?;
        let mut events = pin!(events);
        while let Some(event) = events.try_next().await? {
            let (pod, is_deletion) = match event {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => (pod, false),
                WatchEvent::Deleted(pod) => (pod, true),
                other => bail!("the watch gave {other:?}"),
            };
            version = text(&pod["metadata"]["resourceVersion"]);
            to.send(Ok(Change { pod, is_deletion }))?;
        }
    }
}

fn text(value: &serde_json::Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
