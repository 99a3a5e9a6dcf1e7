//! How each kind of workload replaces its pods, in one form for all.

use berth_crds::FieldError;
use serde_json::Value;

use super::field::Field;

/// The limits within which a controller replaces outdated replicas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Strategy {
    /// How many replicas may be created before as many old ones are deleted.
    pub(crate) max_surge: u64,
    /// How many replicas may be deleted before as many new ones are ready.
    pub(crate) max_unavailable: u64,
    /// No old replica is deleted until all new ones are ready.
    pub(crate) is_blue_green: bool,
    /// Missing replicas are created one at a time, each once the one before is ready.
    pub(crate) is_ordered: bool,
    /// Replicas with a lower ordinal keep their template.
    pub(crate) partition: u64,
    /// The reason for which all replicas keep their template, if they do.
    pub(crate) held_by: Option<&'static str>,
}

impl Strategy {
    pub(crate) const RECREATE: Self = Self::rolling(0, u64::MAX);
    pub(crate) const ON_DELETE: Self =
        Self { held_by: Some("it replaces a pod only when that is deleted"), ..Self::RECREATE };

    const fn rolling(max_surge: u64, max_unavailable: u64) -> Self {
        Self {
            max_surge,
            // Percentages may both round to 0, and the controllers then allow one.
            max_unavailable: if max_surge == 0 && max_unavailable == 0 {
                1
            } else {
                max_unavailable
            },
            is_blue_green: false,
            is_ordered: false,
            partition: 0,
            held_by: None,
        }
    }

    fn unless_paused(self, spec: &Field) -> Result<Self, FieldError> {
        let is_paused = spec.at("paused").parse()? == Some(true);
        Ok(Self { held_by: is_paused.then_some("it is paused"), ..self })
    }
}

/// A number of replicas, or a percentage of them.
#[derive(Clone, Copy)]
enum Amount {
    Count(u64),
    Percent(u64),
}

impl Amount {
    fn read(field: &Field, default: Self) -> Result<Self, FieldError> {
        let amount = match field.value {
            Value::Null => Some(default),
            Value::String(text) => {
                text.strip_suffix('%').and_then(|it| it.parse().ok()).map(Self::Percent)
            }
            other => other.as_u64().map(Self::Count),
        };
        amount.ok_or_else(|| field.error("must be a count such as 2, or a percentage such as 25%"))
    }

    fn rounded_up(self, replicas: u64) -> u64 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => replicas.saturating_mul(percent).div_ceil(100),
        }
    }

    fn rounded_down(self, replicas: u64) -> u64 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => replicas.saturating_mul(percent) / 100,
        }
    }
}

/// `maxSurge` and `maxUnavailable`.
fn limits(parent: &Field, defaults: [Amount; 2]) -> Result<[Amount; 2], FieldError> {
    Ok([
        Amount::read(&parent.at("maxSurge"), defaults[0])?,
        Amount::read(&parent.at("maxUnavailable"), defaults[1])?,
    ])
}

const QUARTERS: [Amount; 2] = [Amount::Percent(25); 2];
const ONE_AT_A_TIME: [Amount; 2] = [Amount::Count(0), Amount::Count(1)];

fn rolling(parent: &Field, defaults: [Amount; 2], replicas: u64) -> Result<Strategy, FieldError> {
    let [surge, unavailable] = limits(parent, defaults)?;
    Ok(Strategy::rolling(surge.rounded_up(replicas), unavailable.rounded_down(replicas)))
}

/// Whether a field that has two values has the one that is not its default.
fn is_set_to(field: &Field, other: &str, default: &str) -> Result<bool, FieldError> {
    match field.parse::<String>()?.filter(|it| !it.is_empty()) {
        Some(value) if value != other && value != default => {
            Err(field.error(format!("must be {default} or {other}, not {value:?}")))
        }
        value => Ok(value.is_some_and(|it| it == other)),
    }
}

pub(crate) fn of_deployment(spec: &Field, replicas: u64) -> Result<Strategy, FieldError> {
    if is_set_to(&spec.at("strategy.type"), "Recreate", "RollingUpdate")? {
        return Strategy::RECREATE.unless_paused(spec);
    }
    rolling(&spec.at("strategy.rollingUpdate"), QUARTERS, replicas)?.unless_paused(spec)
}

pub(crate) fn of_stateful_set(spec: &Field, replicas: u64) -> Result<Strategy, FieldError> {
    let is_ordered = !is_set_to(&spec.at("podManagementPolicy"), "Parallel", "OrderedReady")?;
    if is_set_to(&spec.at("updateStrategy.type"), "OnDelete", "RollingUpdate")? {
        return Ok(Strategy { is_ordered, ..Strategy::ON_DELETE });
    }
    let update = spec.at("updateStrategy.rollingUpdate");
    let partition = update.at("partition").count_or(0)?;
    let unavailable = Amount::read(&update.at("maxUnavailable"), Amount::Count(1))?;
    Ok(Strategy {
        is_ordered,
        partition,
        ..Strategy::rolling(0, unavailable.rounded_down(replicas))
    })
}

pub(crate) fn of_daemon_set(spec: &Field, nodes: u64) -> Result<Strategy, FieldError> {
    if is_set_to(&spec.at("updateStrategy.type"), "OnDelete", "RollingUpdate")? {
        return Ok(Strategy::ON_DELETE);
    }
    let limits = limits(&spec.at("updateStrategy.rollingUpdate"), ONE_AT_A_TIME)?;
    Ok(match limits.map(|it| it.rounded_up(nodes)) {
        [0, unavailable] => Strategy::rolling(0, unavailable),
        [surge, _] => Strategy::rolling(surge, 0),
    })
}

pub(crate) fn of_leader_worker_set(spec: &Field, replicas: u64) -> Result<Strategy, FieldError> {
    let update = spec.at("rolloutStrategy.rollingUpdateConfiguration");
    let partition = update.at("partition").count_or(0)?;
    Ok(Strategy { partition, ..rolling(&update, ONE_AT_A_TIME, replicas)? })
}

/// Every pause is taken to end, and every analysis to pass.
pub(crate) fn of_argo_rollout(spec: &Field, replicas: u64) -> Result<Strategy, FieldError> {
    let canary = spec.at("strategy.canary");
    // Behind a traffic router, the stable version keeps all its replicas until the end.
    let keeps_stable =
        canary.at("trafficRouting").is_given() && canary.at("dynamicStableScale").value != true;
    if keeps_stable || spec.at("strategy.blueGreen").is_given() {
        return Strategy { is_blue_green: true, ..Strategy::rolling(u64::MAX, 0) }
            .unless_paused(spec);
    }
    rolling(&canary, QUARTERS, replicas)?.unless_paused(spec)
}
