//! Says when a ResourceQuota keeps a gang's other members from being created.

use crate::{
    Kind, ObjectKey, Symbol,
    cluster::Cluster,
    object::{GangApi, GangKey, Quota, Record},
};

/// A sentence that begins with a space, if the gang lacks members and a quota would refuse one.
pub(super) fn hint(gang: &GangKey, cluster: &Cluster) -> Option<String> {
    let records = cluster.objects.within(Kind::ResourceQuota, &gang.object.namespace);
    records.filter_map(as_quota).find_map(|quota| {
        let (name, entry) = (&quota.name, lacking(quota, gang, cluster)?);
        Some(format!(" ResourceQuota {name:?} has too little {entry} left for another member."))
    })
}

/// The gangs whose hint may change once the quota of this name is as `new` says.
pub(super) fn affected(key: &ObjectKey, new: Option<&Record>, cluster: &Cluster) -> Vec<GangKey> {
    let old = cluster.objects.get(Kind::ResourceQuota, &key.namespace, &key.name);
    let mut gangs = Vec::new();
    for api in [GangApi::Coscheduling, GangApi::Native] {
        let groups = cluster.objects.keys_within(api.kind(), &key.namespace);
        gangs.extend(groups.map(|object| GangKey { api, object }).filter(|gang| {
            let [old, new] = [old, new].map(|record| lacking(as_quota(record?)?, gang, cluster));
            old != new
        }));
    }
    gangs
}

/// The members that are missing are taken to be like the youngest.
fn lacking<'q>(quota: &'q Quota, gang: &GangKey, cluster: &Cluster) -> Option<&'q Symbol> {
    cluster.missing_members(gang).filter(|missing| *missing > 0)?;
    let members = cluster.gangs.members(gang);
    cluster.budget.record(members.pods.len());
    let live = members.pods.values().filter(|pod| !pod.finished && !pod.terminating);
    if live.clone().count() + members.succeeded() >= cluster.gang(gang)?.min_member {
        return None;
    }
    quota.lacks_for(live.max_by_key(|pod| pod.created).map(|pod| &**pod))
}

fn as_quota(record: &Record) -> Option<&Quota> {
    if let Record::ResourceQuota(quota) = record { Some(quota) } else { None }
}
