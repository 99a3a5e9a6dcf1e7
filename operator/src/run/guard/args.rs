//! The guard's flags.

use std::net::{IpAddr, SocketAddr};

use berth_scheduler::GuardOptions;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Guard")]
pub(in crate::run) struct GuardArgs {
    /// Refuse other schedulers' bindings to nodes without room, through a webhook at --routing-listen
    #[arg(long)]
    pub(in crate::run) guard_bindings: bool,
    /// The name of the ValidatingWebhookConfiguration that calls it
    #[arg(long, value_name = "NAME", default_value = "berth")]
    pub(in crate::run) guard_webhook: String,
    /// Never refuse the pods that name this scheduler; may be repeated
    #[arg(long, value_name = "NAME")]
    guard_exempt_scheduler: Vec<String>,
    /// Refuse no pod for lack of this resource; may be repeated
    #[arg(long, value_name = "RESOURCE")]
    guard_ignore_resource: Vec<String>,
    /// Where standbys reach this replica while it leads [default: the IP of --routing-listen]
    #[arg(long, value_name = "IP", env = "BERTH_POD_IP")]
    guard_advertise_ip: Option<IpAddr>,
}

impl GuardArgs {
    pub(in crate::run) fn options(&self) -> GuardOptions {
        let mut options = GuardOptions::default();
        options.exempt_schedulers.clone_from(&self.guard_exempt_scheduler);
        options.ignored_resources.clone_from(&self.guard_ignore_resource);
        options
    }

    /// The address to put in the Lease, if the guard is on.
    pub(in crate::run) fn advertised(
        &self,
        listen: SocketAddr,
    ) -> Result<Option<SocketAddr>, String> {
        match self.guard_advertise_ip.unwrap_or(listen.ip()) {
            _ if !self.guard_bindings => Ok(None),
            ip if ip.is_unspecified() => Err(format!(
                "--guard-advertise-ip: a standby cannot reach this replica at {ip}; give the pod's \
                 IP address in this flag or in BERTH_POD_IP"
            )),
            ip => Ok(Some(SocketAddr::new(ip, listen.port()))),
        }
    }
}

#[test]
fn a_guarding_replica_needs_an_address_that_others_can_reach() {
    for (guard_bindings, ip, listen, expected) in [
        (false, None, "[::]:8443", Ok(None)),
        (true, None, "127.0.0.1:8443", Ok(Some("127.0.0.1:8443"))),
        (true, Some("::1"), "[::]:8443", Ok(Some("[::1]:8443"))),
        (true, None, "[::]:8443", Err(true)),
    ] {
        let args = GuardArgs {
            guard_bindings,
            guard_webhook: "berth".into(),
            guard_exempt_scheduler: Vec::new(),
            guard_ignore_resource: Vec::new(),
            guard_advertise_ip: ip.map(|ip| ip.parse().unwrap()),
        };
        let found = args.advertised(listen.parse().unwrap());
        assert_eq!(
            found.map_err(|error| error.starts_with("--guard-advertise-ip: ")),
            expected.map(|address| address.map(|it| it.parse().unwrap()))
        );
    }
}
