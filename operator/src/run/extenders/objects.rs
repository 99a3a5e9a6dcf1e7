//! Whole pods and nodes, as the API server gives them, of which the engine keeps only a part.
//!
//! A pod is read again for each call, since extenders may annotate it between calls. A node is
//! cached from the first call that needs it until the watch shows a change, so it is never older
//! than the engine's copy.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::{Duration, Instant},
};

use berth_scheduler::{Pod, Symbol, extender::Plan};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::run::api::{ApiError, Call, Connection};

const READS_AT_ONCE: usize = 8;
/// Up to this many uncached nodes, or a quarter of the cache if that is more, are read one by one.
/// Beyond that, all nodes are listed.
const NODES_READ_SINGLY: usize = 32;
const PAGE_SIZE: &str = "500";
/// How long after the last call nodes are kept.
const KEPT_FOR: Duration = Duration::from_secs(60);

/// An object's JSON.
pub(super) type RawObject = Rc<RawValue>;

/// A cache entry. A read fills the slot that existed when it began. If the node changes meanwhile,
/// that slot has left the cache, so the stale result is not cached.
type Slot = Rc<OnceCell<RawObject>>;

pub(super) struct Objects {
    api: Connection,
    nodes: RefCell<HashMap<String, Slot>>,
    last_used: Cell<Instant>,
}

#[derive(Deserialize)]
struct Head {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    uid: String,
    #[serde(rename = "continue")]
    next_page: String,
}

#[derive(Deserialize)]
struct Page {
    metadata: Metadata,
    items: Option<Vec<Box<RawValue>>>,
}

impl Objects {
    pub(super) fn new(api: Connection) -> Self {
        Self { api, nodes: RefCell::default(), last_used: Instant::now().into() }
    }

    /// Reads the pod from the API server. Returns `None` if it is gone, or if another pod now has
    /// its name.
    pub(super) async fn pod(&self, pod: &Pod) -> Result<Option<RawObject>, ApiError> {
        let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace(), pod.name());
        let Some(found) = self.api.find::<Box<RawValue>>(&path).await? else { return Ok(None) };
        Ok((Head::deserialize(&*found)?.metadata.uid == pod.uid()).then(|| found.into()))
    }

    /// By UID, the victims that still exist.
    pub(super) async fn victims<'a>(
        &self,
        plans: &'a [Plan],
    ) -> Result<HashMap<&'a str, RawObject>, ApiError> {
        stream::iter(plans.iter().flat_map(|plan| &plan.victims))
            .map(async |victim| Ok(self.pod(victim).await?.map(|raw| (victim.uid(), raw))))
            .buffer_unordered(READS_AT_ONCE)
            .try_filter_map(async |found| Ok(found))
            .try_collect()
            .await
    }

    /// Those of these nodes that still exist, in their order.
    pub(super) async fn nodes(&self, names: &[Symbol]) -> Result<Vec<RawObject>, ApiError> {
        self.last_used.set(Instant::now());
        let slot_of =
            |name: &Symbol| self.nodes.borrow_mut().entry(name.to_string()).or_default().clone();
        let slots: Vec<Slot> = names.iter().map(slot_of).collect();
        let missing: HashMap<&str, &Slot> = (names.iter().map(Symbol::as_str).zip(&slots))
            .filter(|(_, slot)| slot.get().is_none())
            .collect();
        if missing.len() > NODES_READ_SINGLY.max(self.nodes.borrow().len() / 4) {
            self.list_nodes(&missing).await?;
        } else {
            let read = async |(name, slot): (&str, &Slot)| {
                let path = format!("/api/v1/nodes/{name}");
                if let Some(node) = self.api.find::<Box<RawValue>>(&path).await? {
                    slot.get_or_init(|| node.into());
                }
                Ok::<_, ApiError>(())
            };
            stream::iter(missing)
                .map(read)
                .buffer_unordered(READS_AT_ONCE)
                .try_collect::<()>()
                .await?;
        }
        Ok(slots.iter().filter_map(|slot| slot.get().cloned()).collect())
    }

    async fn list_nodes(&self, missing: &HashMap<&str, &Slot>) -> Result<(), ApiError> {
        let mut next_page = String::new();
        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("limit", PAGE_SIZE), ("continue", &next_page)])
                .finish();
            let page: Page = self.api.fetch(&Call::get(format!("/api/v1/nodes?{query}"))).await?;
            for node in page.items.unwrap_or_default() {
                if let Some(slot) = missing.get(&*Head::deserialize(&*node)?.metadata.name) {
                    slot.get_or_init(|| node.into());
                }
            }
            next_page = page.metadata.next_page;
            if next_page.is_empty() {
                return Ok(());
            }
        }
    }

    pub(super) fn forget_node(&self, name: &str) {
        self.nodes.borrow_mut().remove(name);
    }

    pub(super) fn sweep(&self, now: Instant) {
        if now > self.last_used.get() + KEPT_FOR {
            self.nodes.take();
        }
    }
}
