//! Two replicas of berth behind the guard's webhook, and bindings made by hand.

use anyhow::{Context, Result};
use http::Method;
use serde_json::json;

use crate::objects::{node, object, pod};
use crate::{Berth, ControlPlane, Object, Port, Scheduler, manifests, status_code, wait};

/// The API server asks the leader about a pod whose name starts with this.
pub const VIA_LEADER: &str = "via-leader";
/// It asks the standby about these. It asks nobody about other pods.
pub const VIA_STANDBY: &str = "via-standby";

/// The guard, installed. Its objects stay, so the control plane is of no use to others afterwards.
pub struct GuardedReplicas {
    /// The replica that led at the start.
    pub leader: Scheduler,
    /// The other one.
    pub standby: Scheduler,
    /// The ValidatingWebhookConfiguration, as it was created.
    pub configuration: Object,
    _ports: [Port; 2],
}

impl GuardedReplicas {
    /// Starts both, and waits until a binding is refused through either.
    pub fn start(plane: &ControlPlane, berth: Berth) -> Result<Self> {
        let (api, ports) = (plane.api(), [Port::reserve()?, Port::reserve()?]);
        let mut roles = manifests::read("manifests/guard/component/guard.yaml")?;
        let shipped = roles.remove(0);
        api.create_all(&roles)?;

        // A Service would pick a replica at random. Here each has a copy of the shipped webhook.
        let webhooks = [VIA_LEADER, VIA_STANDBY].into_iter().zip(&ports).map(|(prefix, port)| {
            let mut webhook = shipped["webhooks"][0].clone();
            let expression = format!("object.metadata.name.startsWith('{prefix}')");
            webhook["name"] = format!("{prefix}.scheduling.berth.dev").into();
            webhook["clientConfig"] = json!({"url": port.url("https")});
            webhook["matchConditions"] =
                json!([webhook["matchConditions"][0], {"name": prefix, "expression": expression}]);
            // The longest allowed. A call that times out on a busy machine lets its binding pass.
            webhook["timeoutSeconds"] = 30.into();
            webhook
        });
        let webhooks: Vec<_> = webhooks.collect();
        let configuration = api.create(&shipped.with(json!({"webhooks": webhooks})))?;

        let berth = berth.electing().flag("--guard-bindings");
        let start =
            |port| berth.clone().flag(format!("--routing-listen=127.0.0.1:{port}")).start(plane);
        // A replica is ready only once it has tried for the Lease.
        let (leader, standby) = (start(&ports[0])?, start(&ports[1])?);

        let tiny =
            api.create(&node("guard-probe").offering("cpu", "1m").taint("a", "b", "NoSchedule"))?;
        for prefix in [VIA_LEADER, VIA_STANDBY] {
            let probe =
                api.create(&pod(&format!("{prefix}-probe")).scheduled_by("none").cpu("1"))?;
            wait::until(&format!("a binding {prefix} is refused"), || {
                bind(plane, &probe, tiny.name(), Via::DryRun)
            })?;
            api.delete(&probe)?;
        }
        api.delete(&tiny)?;
        Ok(Self { leader, standby, configuration, _ports: ports })
    }
}

/// How a binding is sent.
#[derive(Clone, Copy, Debug)]
pub enum Via {
    /// To `pods/binding`, as kube-scheduler sends it.
    Subresource,
    /// To the older `bindings`.
    Collection,
    /// To `pods/binding`, as a dry run.
    DryRun,
}

/// Binds a pod as the administrator. Gives the message if an admission webhook refuses that.
pub fn bind(plane: &ControlPlane, pod: &Object, node: &str, via: Via) -> Result<Option<String>> {
    let namespace = pod["metadata"]["namespace"].as_str().context("the pod has no namespace")?;
    let fields = json!({"metadata": {"uid": pod["metadata"]["uid"]}, "target": {"name": node}});
    let binding = object("v1", "Binding", pod.name()).within(namespace).with(fields);
    let path = match via {
        Via::Subresource => format!("{}/binding", pod.path()),
        Via::Collection => binding.collection(),
        Via::DryRun => format!("{}/binding?dryRun=All", pod.path()),
    };
    match plane.api().request(Method::POST, &path, Some(&binding)) {
        Ok(_) => Ok(None),
        Err(error) => {
            let message = format!("{error:#}");
            let is_refusal =
                status_code(&error) == Some(409) && message.contains("admission webhook");
            if is_refusal { Ok(Some(message)) } else { Err(error) }
        }
    }
}
