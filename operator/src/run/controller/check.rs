//! Checks whether one spec may be served, without regard to other profiles.

use berth_crds::{
    Catalog, Origin, SchedulerProfileSpec, parse_spec, resolve_json, resolved::Profile,
    shared::DEFAULT_SCHEDULER, spec::ConsolidationMode,
};
use serde_json::Value;

/// The findings are limited in number and length, so that a status and an Event stay small whatever
/// a spec holds.
const FINDINGS_SHOWN: usize = 10;
const FINDING_LIMIT: usize = 400;

/// What the operator's flags allow a profile to do.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "What profiles may do")]
pub(in crate::run) struct Policy {
    /// Let profiles call extenders at this scheme, host and port; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    pub(super) allow_extender: Vec<Origin>,
    /// Let a profile serve the name default-scheduler, for clusters in which kube-scheduler does not run
    #[arg(long)]
    pub(super) allow_default_scheduler: bool,
    /// Serve the webhook that sends new pods to the profile whose spec.route selects them
    #[arg(long)]
    pub(in crate::run) allow_routing: bool,
    /// Let profiles move running pods, with spec.consolidation.mode Evict
    #[arg(long)]
    pub(super) allow_consolidation: bool,
}

/// A spec that may be served.
#[derive(Clone, Debug)]
pub(super) struct Accepted {
    pub(super) generation: i64,
    pub(super) spec: SchedulerProfileSpec,
    pub(super) profile: Profile,
}

/// Why a profile is not Ready.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct NotReady {
    pub(super) reason: &'static str,
    pub(super) message: String,
}

impl NotReady {
    pub(super) fn new(reason: &'static str, findings: &[impl ToString]) -> Self {
        Self { reason, message: abridge(findings).join("; ") }
    }
}

pub(super) struct CheckedSpec {
    pub(super) outcome: Result<Accepted, NotReady>,
    pub(super) warnings: Vec<String>,
}

pub(super) fn check_spec(
    object_name: &str,
    generation: i64,
    spec: &Value,
    catalog: &Catalog,
    policy: &Policy,
) -> CheckedSpec {
    let resolution = resolve_json(object_name, spec, catalog);
    let outcome = resolution
        .profile
        .map_err(|errors| NotReady::new("InvalidSpec", &errors))
        .and_then(|mut profile| {
            policy.permit(&profile)?;
            profile.consolidation.iter_mut().for_each(|it| it.evicts &= policy.allow_consolidation);
            // A profile that differs in any way is restarted, which only its records are worth.
            profile.source = profile.explain.placements.then(|| (object_name.into(), generation));
            Ok(Accepted { generation, spec: parse_spec(spec).0, profile })
        });
    CheckedSpec { outcome, warnings: abridge(&resolution.warnings) }
}

impl Policy {
    fn permit(&self, profile: &Profile) -> Result<(), NotReady> {
        if profile.scheduler_name == DEFAULT_SCHEDULER && !self.allow_default_scheduler {
            let finding = "spec.schedulerName: default-scheduler is served only with --allow-default-scheduler";
            return Err(NotReady::new("DefaultSchedulerNotAllowed", &[finding]));
        }
        let forbidden: Vec<_> = (profile.extenders.iter())
            .filter(|extender| !self.allow_extender.contains(&extender.origin))
            .map(|it| {
                format!(
                    "spec.extenders[{}].urlPrefix: is called only with --allow-extender={}",
                    it.index, it.origin
                )
            })
            .collect();
        if forbidden.is_empty() {
            Ok(())
        } else {
            Err(NotReady::new("ExtenderNotAllowed", &forbidden))
        }
    }

    /// Checks `spec.route` and `spec.consolidation`. This is apart from `permit` because neither must
    /// stop the scheduler when it is forbidden: pods that were routed earlier may still be waiting for it.
    pub(super) fn permit_extras(
        &self,
        Accepted { spec, profile, .. }: &Accepted,
    ) -> Result<(), NotReady> {
        if profile.route.is_some() && !self.allow_routing {
            return Err(NotReady::new(
                "RoutingNotAllowed",
                &["spec.route: is followed only with --allow-routing"],
            ));
        }
        let mode = spec.consolidation.as_ref().and_then(|it| it.mode);
        if mode == Some(ConsolidationMode::Evict) && !self.allow_consolidation {
            let finding =
                "spec.consolidation.mode: is Report unless berth runs with --allow-consolidation";
            return Err(NotReady::new("ConsolidationNotAllowed", &[finding]));
        }
        Ok(())
    }
}

fn abridge(findings: &[impl ToString]) -> Vec<String> {
    let shown =
        findings.iter().take(FINDINGS_SHOWN).map(ToString::to_string).map(|text| {
            match text.len() {
                ..=FINDING_LIMIT => text,
                _ => format!("{}...", &text[..text.floor_char_boundary(FINDING_LIMIT)]),
            }
        });
    let more = findings.len().saturating_sub(FINDINGS_SHOWN);
    shown
        .chain((more > 0).then(|| format!("and {more} more, which `berth validate` lists")))
        .collect()
}
