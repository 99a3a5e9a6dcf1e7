//! The operator's watches alone, for a command that follows a cluster and writes nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    error::Error,
    time::{Duration, Instant},
};

use berth_scheduler::{Input, Kind, Release};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tracing::Level;
use tracing_subscriber::filter::Targets;

use super::{
    api::{Batching, Connection},
    election::Term,
    logging,
    metrics::Metrics,
    version,
    watch::{Update, Watcher},
};

const UPDATES_HELD: usize = 64;
/// How long reading may keep failing at the start. Later it is tried for ever.
const START_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) enum Event {
    Inputs(Vec<Input>),
    /// The inputs so far have come to show the whole cluster, or no longer do.
    Synced(bool),
}

pub(crate) struct Follower {
    updates: mpsc::Receiver<Update>,
    watches: JoinSet<()>,
    /// The kinds that are not up to date. An optional one is here only until its first answer.
    unsynced: BTreeSet<Kind>,
    release: Option<Release>,
    has_synced: bool,
    /// When each required kind that cannot be read began to fail.
    failing_since: BTreeMap<Kind, Instant>,
}

impl Follower {
    /// Starts the watches on this thread's local runtime. They log their warnings on standard error.
    pub(crate) async fn start(
        config: &kube::Config,
        release: Option<Release>,
        has_coscheduling: bool,
    ) -> Result<Self, Box<dyn Error>> {
        logging::init(Some(logging::Format::Text), Targets::new().with_default(Level::WARN));
        let metrics = Metrics::default();
        let connection = Connection::new(config, &Batching::default(), &metrics).await;
        let connection = connection.map_err(|error| error as Box<dyn Error>)?;
        let (update, updates) = mpsc::channel(UPDATES_HELD);
        // Another scheduler is not bound by queues, so they would only make false differences.
        let kinds = Kind::ALL.iter().copied().filter(|kind| match kind {
            Kind::PodGroup => has_coscheduling,
            kind => !matches!(kind, Kind::ResourceQuota | Kind::SchedulerQueue),
        });
        let (unsynced, mut watches) = (BTreeSet::from_iter(kinds), JoinSet::new());
        // Neither value ever changes, so the senders can go.
        let (_, terms) = watch::channel(Term::WITHOUT_ELECTION);
        let (_, needed) = watch::channel(unsynced.clone());
        for &kind in &unsynced {
            let (connection, update, terms) = (connection.clone(), update.clone(), terms.clone());
            let watcher =
                Watcher::new(kind, connection, update, terms, needed.clone(), metrics.clone());
            watches.spawn_local(watcher.run());
        }
        watches.spawn_local(version::follow(connection, release, update));
        let failing_since = BTreeMap::new();
        Ok(Self { updates, watches, unsynced, release: None, has_synced: false, failing_since })
    }

    /// The release whose rules hold, once it is known.
    pub(crate) fn release(&self) -> Option<Release> {
        self.release
    }

    /// Whether the whole cluster has been read once.
    pub(crate) fn has_synced(&self) -> bool {
        self.has_synced
    }

    /// Waits for what has happened since the last call. Cancelling that loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Vec<Event>, String> {
        let mut updates = Vec::new();
        tokio::select! {
            _ = self.updates.recv_many(&mut updates, UPDATES_HELD) => {}
            ended = self.watches.join_next() => return Err(format!("a watch has ended: {ended:?}")),
        }
        let mut events = Vec::new();
        for update in updates {
            let was_synced = self.is_synced();
            events.push(Event::Inputs(self.inputs_of(update)?));
            events.extend((self.is_synced() != was_synced).then_some(Event::Synced(!was_synced)));
            self.has_synced |= self.is_synced();
        }
        Ok(events)
    }

    fn is_synced(&self) -> bool {
        self.unsynced.is_empty() && self.release.is_some()
    }

    fn inputs_of(&mut self, update: Update) -> Result<Vec<Input>, String> {
        Ok(match update {
            Update::Inputs(inputs) => inputs,
            Update::Release(release) => vec![Input::Release(*self.release.insert(release))],
            Update::Synced(kind) => {
                self.unsynced.remove(&kind);
                self.failing_since.remove(&kind);
                kind.is_optional().then_some(Input::Available(kind)).into_iter().collect()
            }
            Update::Unsynced(kind, problem) if kind.is_optional() => {
                self.unsynced.remove(&kind);
                vec![Input::Unavailable(kind, problem)]
            }
            Update::Unsynced(kind, problem) => {
                self.unsynced.insert(kind);
                let since = self.failing_since.entry(kind).or_insert_with(Instant::now);
                if !self.has_synced && since.elapsed() >= START_PATIENCE {
                    return Err(problem);
                }
                Vec::new()
            }
            Update::Served(_) | Update::CaughtUp(..) => Vec::new(),
        })
    }
}
