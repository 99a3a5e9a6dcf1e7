//! Turns the picked devices into a claim's `status.allocation`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{candidates::Alternative, claims::UnallocatedClaim, search::Pick};
use crate::{
    Behavior, Node, PluginError, Release, Symbol, Time,
    cluster::PendingAllocation,
    intern::hash_of,
    object::devices::{Allocation, Config, Reach, ResourceClaim},
};

/// Where and when devices are allocated.
#[derive(Clone, Copy)]
pub(super) struct Occasion<'a> {
    pub(super) node: &'a Node,
    pub(super) now: Time,
    pub(super) release: Release,
}

/// An allocation for each claim, in their order.
pub(super) fn for_each_claim(
    claims: &[UnallocatedClaim],
    picks: &[Pick<'_>],
    occasion: Occasion<'_>,
) -> Result<Vec<PendingAllocation>, PluginError> {
    let allocate = |claim: &ResourceClaim| {
        let own: Vec<_> = picks.iter().filter(|it| it.alternative.claim.key == claim.key).collect();
        let results: Vec<_> = own.iter().map(|pick| result(pick, occasion)).collect();
        let config = config(claim, &own, occasion.release);
        let mut json = json!({"devices": {"results": results, "config": config}});
        if let Some(term) = node_term(&own, occasion.node) {
            json["nodeSelector"] = json!({"nodeSelectorTerms": [term]});
        }
        let allocation = Allocation::deserialize(&json)
            .map_err(|error| PluginError::new(format!("claim {}: {error}", claim.key)))?;
        Ok(PendingAllocation { allocation, json })
    };
    claims.iter().map(|unallocated| allocate(&unallocated.claim)).collect()
}

fn result(Pick { alternative, candidate }: &Pick<'_>, occasion: Occasion<'_>) -> Value {
    let (device, subrequest) = (candidate.device, alternative.subrequest);
    let mut result = json!({
        "request": subrequest.name,
        "driver": device.id.pool.driver,
        "pool": device.id.pool.name,
        "device": device.id.name,
    });
    if subrequest.admin_access {
        result["adminAccess"] = true.into();
    }
    if !subrequest.tolerations.is_empty() && occasion.release.has(Behavior::CopiesDeviceTolerations)
    {
        result["tolerations"] = subrequest.tolerations.iter().map(|it| it.json.clone()).collect();
    }
    if let (Value::Object(fields), Value::Object(conditions)) =
        (&mut result, json!(device.conditions))
    {
        fields.extend(conditions);
    }
    if device.is_shared {
        // The engine has no source of randomness, and no two shares agree in all of these.
        let claim = alternative.claim;
        let seed = (&claim.key, &claim.uid, &subrequest.name, &device.id, occasion.now);
        let bits = u128::from(hash_of(&(0, seed))) << 64 | u128::from(hash_of(&(1, seed)));
        let id = uuid::Builder::from_random_bytes(bits.to_le_bytes()).into_uuid();
        result["shareID"] = id.to_string().into();
        for ((name, _), (_, amount)) in device.capacity.iter().zip(&candidate.capacity) {
            result["consumedCapacity"][name.as_str()] = json!(amount);
        }
    }
    result
}

/// The configuration of each class that was used, and then the claim's own. Drivers let later
/// entries take precedence.
fn config(claim: &ResourceClaim, picks: &[&Pick<'_>], release: Release) -> Vec<Value> {
    let mut alternatives: Vec<&Alternative<'_>> =
        picks.iter().map(|pick| pick.alternative).collect();
    alternatives.dedup_by_key(|alternative| alternative.subrequest.name.clone());
    let entry = |source: &str, config: &Config, requests: &[Symbol]| {
        let mut entry = Value::Object(config.content.clone());
        entry["source"] = source.into();
        let is_implied = release.has(Behavior::OmitsRequestsOfSharedConfig)
            && alternatives.iter().all(|it| it.request.is_among(it.subrequest, requests));
        if !requests.is_empty() && !is_implied {
            entry["requests"] = json!(requests);
        }
        entry
    };

    let mut entries = Vec::new();
    for (at, alternative) in alternatives.iter().enumerate() {
        let is_alike =
            |other: &&&Alternative<'_>| other.subrequest.class == alternative.subrequest.class;
        if !alternatives[..at].iter().any(|other| is_alike(&other)) {
            let users: Vec<_> =
                alternatives.iter().filter(is_alike).map(|it| it.subrequest.name.clone()).collect();
            entries
                .extend(alternative.class.config.iter().map(|it| entry("FromClass", it, &users)));
        }
    }
    let applies = |config: &&Config| {
        config.requests.is_empty()
            || alternatives.iter().any(|it| it.request.is_among(it.subrequest, &config.requests))
    };
    entries
        .extend(claim.config.iter().filter(applies).map(|it| entry("FromClaim", it, &it.requests)));
    entries
}

/// What a node must match to reach all of the devices, unless every node does.
fn node_term(picks: &[&Pick<'_>], node: &Node) -> Option<Value> {
    let mut terms = Vec::new();
    for pick in picks {
        let device = pick.candidate.device;
        match Some(pick.candidate.slice.reach_of(device)).filter(|_| !device.binds_to_node) {
            Some(Reach::Everywhere) => {}
            Some(Reach::Selected(selector, json)) if selector.terms.len() == 1 => {
                terms.push(&json["nodeSelectorTerms"][0]);
            }
            // A selector with several terms, which the API refuses, cannot be merged with others.
            // Naming the node is always safe, since it is known to reach the device.
            _ => {
                let named =
                    json!({"key": "metadata.name", "operator": "In", "values": [node.name]});
                return Some(json!({"matchFields": [named]}));
            }
        }
    }
    let merged = ["matchExpressions", "matchFields"].into_iter().filter_map(|field| {
        let mut all: Vec<Value> = Vec::new();
        for requirement in terms.iter().filter_map(|term| term[field].as_array()).flatten() {
            if !all.contains(requirement) {
                all.push(requirement.clone());
            }
        }
        (!all.is_empty()).then_some((field, all))
    });
    (!terms.is_empty()).then(|| merged.collect())
}
