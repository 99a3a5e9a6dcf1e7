//! What a pod's claims ask for, worked out once for all nodes.

use std::sync::Arc;

use crate::{
    Kind, PluginError, Pod, Symbol, View,
    object::{
        PodClaim,
        devices::{DeviceClass, DeviceSelector, Request, ResourceClaim, Subrequest},
    },
};

/// Bounds the depth of the search.
const MAX_UNALLOCATED_CLAIMS: usize = 32;
/// For finding a subrequest's class, and comparing both with those of cached results.
const STEPS_PER_SUBREQUEST: usize = 20;

pub(super) struct ResolvedClaims {
    /// The claims that have an allocation, written or pending.
    pub(super) allocated: Vec<Arc<ResourceClaim>>,
    pub(super) unallocated: Vec<UnallocatedClaim>,
}

/// A claim that needs devices.
#[derive(Clone)]
pub(super) struct UnallocatedClaim {
    pub(super) claim: Arc<ResourceClaim>,
    /// For each request, the class of each subrequest.
    pub(super) classes: Vec<Vec<Arc<DeviceClass>>>,
}

/// Why no claim can be judged now. With a stale view of the others, a device could be allocated
/// twice.
pub(super) fn outage(view: View<'_>) -> Option<&str> {
    let kinds =
        [Kind::ResourceClaim, Kind::ResourceSlice, Kind::DeviceClass, Kind::DeviceTaintRule];
    kinds.into_iter().find_map(|kind| view.cluster.objects.outage(kind))
}

/// Each of a pod's claims once, or why the pod cannot use them as they are.
pub(super) fn claims_of<'a>(
    pod: &Pod,
    view: View<'a>,
) -> Result<Vec<&'a Arc<ResourceClaim>>, String> {
    let mut claims: Vec<&Arc<ResourceClaim>> = Vec::new();
    for reference in pod.claims.iter() {
        let Some(name) = reference.name() else {
            return Err(format!("pod \"{}\": ResourceClaim not created yet", pod.key));
        };
        let Some(claim) = view.cluster.objects.resource_claim(&pod.key.namespace, name) else {
            return Err(format!("could not find ResourceClaim \"{}/{name}\"", pod.namespace()));
        };
        if claim.terminating {
            return Err(format!("resourceclaim {name:?} is being deleted"));
        }
        let is_owned = claim.controller_uid.as_ref() == Some(&pod.uid);
        if matches!(reference, PodClaim::Generated(_)) && !is_owned {
            return Err(format!(
                "ResourceClaim {} was not created for pod {} (pod is not owner)",
                claim.key, pod.key
            ));
        }
        if !claims.iter().any(|earlier| Arc::ptr_eq(earlier, claim)) {
            claims.push(claim);
        }
    }
    Ok(claims)
}

impl ResolvedClaims {
    /// The inner error is the reason for which no node takes the pod.
    pub(super) fn of(pod: &Pod, view: View<'_>) -> Result<Result<Self, String>, PluginError> {
        view.charge(pod.claims.len() * (STEPS_PER_SUBREQUEST + pod.claims.len() / 16))?;
        let claims = match Self::find(pod, view) {
            Ok(claims) => claims,
            Err(reason) => return Ok(Err(reason)),
        };
        for claim in &claims.allocated {
            if let Some(field) = uses_node_resources(claim, view)? {
                return Ok(Err(unsupported(claim, &format!("a device with {field}"))));
            }
        }
        compile_taint_rules(view)?;
        for unallocated in &claims.unallocated {
            if let Some(reason) = unallocated.compile(view)? {
                return Ok(Err(reason));
            }
        }
        Ok(Ok(claims))
    }

    fn find(pod: &Pod, view: View<'_>) -> Result<Self, String> {
        if let Some(reason) = outage(view).filter(|_| !pod.claims.is_empty()) {
            return Err(reason.to_owned());
        }
        let mut claims = Self { allocated: Vec::new(), unallocated: Vec::new() };
        for claim in claims_of(pod, view)? {
            match view.devices().allocations.allocation(claim) {
                Some(_) => claims.allocated.push(claim.clone()),
                None if claims.unallocated.len() == MAX_UNALLOCATED_CLAIMS => {
                    let limit = MAX_UNALLOCATED_CLAIMS;
                    return Err(format!("berth allocates at most {limit} claims for one pod"));
                }
                None => claims.unallocated.push(UnallocatedClaim::of(claim, view)?),
            }
        }
        Ok(claims)
    }
}

impl UnallocatedClaim {
    fn of(claim: &Arc<ResourceClaim>, view: View<'_>) -> Result<Self, String> {
        if let Some(field) = &claim.unsupported {
            return Err(unsupported(claim, field));
        }
        let class_of = |subrequest: &Subrequest| {
            let Some(class) = view.cluster.objects.device_class(&subrequest.class) else {
                return Err(format!(
                    "request {}: device class {} does not exist",
                    subrequest.name, subrequest.class
                ));
            };
            match &class.unsupported {
                Some(field) => {
                    Err(format!("class {} uses {field}, which berth does not support", class.name))
                }
                None => Ok(class.clone()),
            }
        };
        let classes_of = |request: &Request| request.subrequests.iter().map(class_of).collect();
        let classes = claim.requests.iter().map(classes_of).collect::<Result<_, String>>()?;
        Ok(Self { claim: claim.clone(), classes })
    }

    /// For a claim that is not among the pod's own. The inner error is why it cannot be allocated.
    pub(super) fn prepare(
        claim: &Arc<ResourceClaim>,
        view: View<'_>,
    ) -> Result<Result<Self, String>, PluginError> {
        match outage(view).map_or_else(|| Self::of(claim, view), |reason| Err(reason.to_owned())) {
            Ok(found) => Ok(found.compile(view)?.map_or(Ok(found), Err)),
            refused => Ok(refused),
        }
    }

    /// Whether a search ends alike for both. A class that is edited becomes another record.
    pub(super) fn asks_as(&self, other: &Self) -> bool {
        let mut classes = self.classes.iter().flatten().zip(other.classes.iter().flatten());
        self.claim.requests == other.claim.requests
            && self.claim.constraints == other.claim.constraints
            && self.claim.made_for.is_some() == other.claim.made_for.is_some()
            && classes.all(|(own, other)| Arc::ptr_eq(own, other))
    }

    /// Compiles its selectors, and says why one of them cannot be compiled.
    fn compile(&self, view: View<'_>) -> Result<Option<String>, PluginError> {
        let subrequests = self.claim.requests.iter().flat_map(|request| &request.subrequests);
        for (subrequest, class) in subrequests.zip(self.classes.iter().flatten()) {
            view.charge(STEPS_PER_SUBREQUEST + class.selectors.len() + subrequest.selectors.len())?;
            if let Some(cause) = compile(&class.selectors, view)? {
                return Ok(Some(format!("class {}: {cause}", subrequest.class)));
            }
            if let Some(cause) = compile(&subrequest.selectors, view)? {
                return Ok(Some(format!("claim {}: {cause}", self.claim.key)));
            }
        }
        Ok(None)
    }
}

fn compile_taint_rules(view: View<'_>) -> Result<(), PluginError> {
    for rule in view.devices().taint_rules.with_selectors() {
        let class = rule.device_class_name.as_ref();
        let class = class.and_then(|name| view.cluster.objects.device_class(name));
        view.charge(STEPS_PER_SUBREQUEST)?;
        for selector in class.into_iter().flat_map(|it| &it.selectors).chain(&rule.selectors) {
            compile(std::slice::from_ref(selector), view)?;
        }
    }
    Ok(())
}

pub(super) fn compile(
    selectors: &[DeviceSelector],
    view: View<'_>,
) -> Result<Option<String>, PluginError> {
    for (at, selector) in selectors.iter().enumerate() {
        if let Some(steps) = selector.steps_to_compile() {
            view.charge(steps)?;
            view.note_progress();
        }
        match selector.compiled() {
            Ok(expression) => view.charge_saved(expression.compile_patterns())?,
            Err(error) => return Ok(Some(format!("selector #{at}: CEL compile error: {error}"))),
        }
    }
    Ok(None)
}

/// The field by which an allocated device takes CPU or memory from its node. The pod's requests
/// would not count that.
fn uses_node_resources<'a>(
    claim: &ResourceClaim,
    view: View<'a>,
) -> Result<Option<&'a Symbol>, PluginError> {
    for held in claim.allocation.iter().flat_map(|it| &it.held) {
        let slices = view.devices().slices.of_pool(&held.device.pool);
        view.charge(4 + slices.len())?;
        for slice in slices.iter().filter(|slice| slice.uses_node_resources) {
            view.charge(slice.devices.len())?;
            let device = slice.devices.iter().find(|device| device.id == held.device);
            if let Some(field) = device.and_then(|it| it.node_resources.as_ref()) {
                return Ok(Some(field));
            }
        }
    }
    Ok(None)
}

fn unsupported(claim: &ResourceClaim, field: &str) -> String {
    format!("claim {} uses {field}, which berth does not support", claim.key)
}
