//! The flags of `berth run`.

use std::{net::SocketAddr, num::NonZeroU32};

use clap::ArgAction;
use tracing_subscriber::filter::Targets;

use super::{controller::Policy, guard::GuardArgs, logging};
use crate::{cluster_args::ClusterArgs, release::ReleaseArgs};

#[derive(Debug, clap::Args)]
// The last value of a flag wins, so that flags appended to a Deployment's can override them.
#[command(args_override_self = true)]
pub(crate) struct Args {
    /// Where to serve /metrics, /healthz and /readyz; [::] is every address, IPv4 and IPv6
    #[arg(long, value_name = "ADDR", default_value = "[::]:8080")]
    pub(super) listen: SocketAddr,
    /// Send at most this many bindings, evictions, statuses and Events a second [default: no limit]
    #[arg(long, value_name = "N")]
    pub(super) max_writes_per_second: Option<NonZeroU32>,
    /// Name no pod, node or taint in a profile's status, for clusters whose tenants may read profiles
    #[arg(long)]
    pub(super) status_counts_only: bool,
    #[command(flatten)]
    pub(super) release: ReleaseArgs,
    /// What to log: a level, or a list such as info,berth=debug
    #[arg(long, value_name = "FILTER", env = "BERTH_LOG", default_value = "info")]
    pub(super) log_level: Targets,
    /// How to log [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT")]
    pub(super) log_format: Option<logging::Format>,

    /// Schedule only while holding the Lease; turn this off only if there is never a second replica
    #[arg(long, value_name = "BOOL", help_heading = "Leader election", action = ArgAction::Set)]
    #[arg(default_value_t = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) leader_elect: bool,
    /// The Lease's name, in the kubeconfig's or the pod's namespace
    #[arg(long, value_name = "NAME", help_heading = "Leader election", default_value = "berth")]
    pub(super) lease_name: String,
    /// How long pods may have to wait after the leader has crashed
    #[arg(long, value_name = "SECONDS", help_heading = "Leader election", default_value_t = 15)]
    #[arg(value_parser = clap::value_parser!(u64).range(3..=3600))]
    pub(super) lease_seconds: u64,

    /// Where to serve the routing webhook and the guard, over TLS
    #[arg(long, value_name = "ADDR", help_heading = "Routing", default_value = "[::]:8443")]
    pub(super) routing_listen: SocketAddr,
    /// The name of the MutatingWebhookConfiguration that calls the routing webhook
    #[arg(long, value_name = "NAME", help_heading = "Routing", default_value = "berth")]
    pub(super) routing_webhook: String,

    #[command(flatten)]
    pub(super) guard: GuardArgs,
    #[command(flatten)]
    pub(super) policy: Policy,
    #[command(flatten)]
    pub(super) cluster: ClusterArgs,
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    #[test]
    fn the_last_value_of_a_flag_wins_unless_the_flag_is_a_list() {
        let matches = Args::augment_args(Command::new("run"))
            .try_get_matches_from([
                "run",
                "--listen=[::]:8080",
                "--allow-routing",
                "--allow-extender=http://127.0.0.1:1",
                "--listen=127.0.0.1:9090",
                "--allow-routing",
                "--allow-extender=http://127.0.0.1:2",
            ])
            .unwrap();
        let args = Args::from_arg_matches(&matches).unwrap();
        assert_eq!(args.listen.to_string(), "127.0.0.1:9090");
        assert!(args.policy.allow_routing);
        assert_eq!(matches.get_raw("allow_extender").unwrap().len(), 2);
    }
}
