//! `berth run`: the operator.
//!
//! ```text
//! main thread   watches ──► driver ──► writer ──► API server
//!                           │  ▲  (controller, engine)
//!                   health, ▼  │ terms, scrapes
//! side thread   probes, metrics, the Lease, the routing webhook, the guard
//! ```
//!
//! Everything on a pod's path runs on the main thread, so it needs few wake-ups, and no lock but the
//! guard's. The side thread runs what must keep working while the main thread is busy or hung.
//! Watches, urgent writes, deferrable writes, the guard and the rest of the side thread each have
//! their own connection, so that none waits behind another's traffic.

mod api;
mod args;
mod backoff;
pub(crate) mod clock;
mod controller;
mod driver;
mod election;
mod extenders;
mod fenced_client;
pub(crate) mod follower;
mod guard;
mod health;
mod listener;
mod logging;
mod metrics;
pub(crate) mod routing;
mod server;
mod version;
mod watch;
mod webhooks;
mod writer;

use std::{error::Error, process::ExitCode, sync::Arc, time::Duration};

use berth_scheduler::{Engine, Kind, Options, Registry};
use tokio::{
    runtime::{self, Handle, LocalOptions},
    sync::{mpsc, oneshot, watch::channel as latest},
    task::{self, JoinSet},
    time::timeout,
};

pub(crate) use self::args::Args;
use self::{
    api::{Batching, Connection},
    controller::Controller,
    driver::{Context, Driver, Inbox},
    election::{Elector, GuardAddress, Term},
    guard::GuardWebhook,
    health::{Health, Part},
    listener::listen,
    metrics::Metrics,
    routing::Routing,
    watch::Watcher,
    webhooks::Certificates,
};
use crate::error::{Exit, describe};

/// How long handing back the Lease may delay the exit.
const RESIGN_DEADLINE: Duration = Duration::from_secs(1);

pub(crate) fn run(args: Args, registry: Registry) -> Exit {
    logging::init(args.log_format, args.log_level.clone());
    let main =
        runtime::Builder::new_current_thread().enable_all().build_local(LocalOptions::default())?;
    let side = runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("berth-side")
        .enable_all()
        .build()?;
    // The work runs as a spawned task, because waking the future given to `block_on` costs a system
    // call and waking a task does not.
    let result = main.block_on(main.spawn_local(operate(args, registry, side.handle().clone())));
    // A name lookup that hangs must not hold up the exit.
    side.shutdown_background();
    main.shutdown_background();
    if let Err(error) = result? {
        tracing::error!("{}", describe(&*error));
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

async fn operate(args: Args, registry: Registry, side: Handle) -> Result<(), Box<dyn Error>> {
    let stop = stop_signal()?;
    let config = args.cluster.config().await?;
    let (health, metrics) = (Health::new(), Metrics::new(&args.lease_name));
    let host = hostname::get()
        .map_or_else(|_| "unknown".into(), |name| name.to_string_lossy().into_owned());
    let connect = async |batching: &Batching| {
        Connection::new(&config, batching, &metrics).await.map_err(|error| error as Box<dyn Error>)
    };
    let batching = Batching::default();
    let (reads, writes, deferrable_writes) =
        (connect(&batching).await?, connect(&batching).await?, connect(&batching).await?);
    // These tasks run for the life of the process, so it is an error if one ends.
    let mut services = JoinSet::new();

    let (catalog, mut options) = (registry.catalog(), Options::default());
    options.seed = backoff::random();
    options.stopwatch = Some(clock::stopwatch);
    let mut engine = Engine::new(registry, options);
    let guard = args.guard.guard_bindings.then(|| engine.guard(args.guard.options()));

    let (scrape, scrapes) = mpsc::channel(4);
    let (table, routes) = latest(Arc::default());
    let (orphans, orphaned) = latest(Default::default());
    let (term, terms) =
        latest(if args.leader_elect { Term::none() } else { Term::WITHOUT_ELECTION });
    let (resign, resigned) = oneshot::channel();
    let mut election = JoinSet::new();
    {
        // No burst of writes delays the Lease or the webhook.
        let connection = connect(&Batching::default()).await?;
        let for_guard = match &guard {
            Some(guard) => Some((guard.clone(), connect(&Batching::default()).await?)),
            None => None,
        };
        let _on_the_side = side.enter();
        services.spawn(server::serve(
            listen(args.listen)?,
            health.clone(),
            metrics.clone(),
            scrape,
        ));
        let (certificates, mut served) = (Arc::new(Certificates::default()), Vec::new());
        let (leader_address, leader) = latest(None);
        // The guard comes first, because the routing webhook takes any path.
        if let Some((guard, connection)) = for_guard {
            health.set(Part::Guard, Some("the guard is not registered yet".into()));
            let webhook = GuardWebhook {
                guard,
                connection,
                configuration: args.guard.guard_webhook.clone(),
                certificates: certificates.clone(),
                terms: terms.clone(),
                leader,
                health: health.clone(),
                metrics: metrics.clone(),
            };
            let (route, upkeep) = webhook.start();
            served.push(route);
            services.spawn(upkeep);
        }
        if args.policy.allow_routing {
            health.set(Part::Routing, Some("the routing webhook is not registered yet".into()));
            let routing = Routing {
                certificates: certificates.clone(),
                connection: connection.clone(),
                configuration: args.routing_webhook,
                own_namespace: config.default_namespace.clone(),
                table: routes,
                orphaned: orphans,
                health: health.clone(),
                metrics: metrics.clone(),
            };
            let (route, upkeep) = routing.start();
            served.push(route);
            services.spawn(upkeep);
        }
        if let Some(route) = webhooks::first_of(served) {
            services.spawn(webhooks::serve(listen(args.routing_listen)?, certificates, route));
        }
        if args.leader_elect {
            let lease = (config.default_namespace.as_str(), args.lease_name.as_str());
            let (identity, duration) = (
                format!("{host}_{:016x}", backoff::random()),
                Duration::from_secs(args.lease_seconds),
            );
            let own = args.guard.advertised(args.routing_listen)?;
            let address = GuardAddress { own, leader: leader_address };
            election.spawn(
                Elector::new(
                    connection,
                    lease,
                    identity,
                    duration,
                    term.clone(),
                    address,
                    health.clone(),
                )
                .run(resigned),
            );
        }
    }

    let (update, updates) = mpsc::channel(64);
    let needed = tokio::sync::watch::Sender::default();
    for &kind in Kind::ALL {
        services.spawn_local(
            Watcher::new(
                kind,
                reads.clone(),
                update.clone(),
                terms.clone(),
                needed.subscribe(),
                metrics.clone(),
            )
            .run(),
        );
    }
    let (profile, profiles) = mpsc::channel(16);
    let path = "/apis/scheduling.berth.dev/v1alpha1/schedulerprofiles";
    services.spawn_local(watch::custom::follow(reads.clone(), path, profile));
    services.spawn_local(version::follow(reads, args.release.kubernetes_version, update));

    let controller = Controller::new(catalog, args.policy);
    let context = Context {
        writes,
        deferrable_writes,
        writes_per_second: args.max_writes_per_second,
        status_counts_only: args.status_counts_only,
        host,
        table,
        needed,
        guard,
        batching,
        health,
        metrics,
    };
    let inbox = Inbox { updates, profiles, orphaned, terms, scrapes };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), server = %config.cluster_url, listen = %args.listen, "starting");
    let driver = task::spawn_local(Driver::new(engine, controller, inbox, context).run(stop));

    let settled = tokio::select! {
        settled = driver => settled?,
        Some(ended) = services.join_next() => return Err(format!("a watch or a server has ended: {ended:?}").into()),
        Some(ended) = election.join_next() => return Err(format!("the leader election has ended: {ended:?}").into()),
    };
    // If a binding is still unanswered, the Lease is not released. The next leader then waits for
    // it to expire, and does not schedule before that binding has taken effect.
    if settled && resign.send(()).is_ok() {
        let _ = timeout(RESIGN_DEADLINE, election.join_next()).await;
    }
    election.abort_all();
    tracing::info!("stopped");
    Ok(())
}

#[cfg(unix)]
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
