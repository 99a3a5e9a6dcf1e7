//! What a snapshot keeps of a workload: its counts, its strategy, what scheduling reads of its
//! templates, and a digest of each.

use berth_crds::Segment;
use serde_json::{Value, json};

use super::{
    field::Field,
    revision::{DIGEST_ANNOTATION, digest_of},
    table::WorkloadKind,
};
use crate::files::keep::Keep;

/// Those of all kinds together, in the form that [`Keep`] takes.
const FIELDS: &[(&str, &str)] = &[
    (
        "spec",
        "selector suspend paused ordinals podManagementPolicy updateStrategy rolloutStrategy \
         schedulerName priorityClassName workloadRef",
    ),
    ("spec.runPolicy", "suspend"),
    ("spec.strategy", "type rollingUpdate"),
    ("spec.strategy.blueGreen", "previewReplicaCount"),
    ("spec.strategy.canary", "maxSurge maxUnavailable dynamicStableScale"),
    ("spec.strategy.canary.trafficRouting", "maxTrafficWeight"),
    ("spec.replicatedJobs.*.template.spec", "parallelism completions"),
    ("spec.leaderWorkerTemplate", "size"),
    ("spec.volumeClaimTemplates", "spec"),
    ("spec.volumeClaimTemplates.metadata", "name"),
    ("status", "succeeded jobDeploymentStatus"),
    ("status.conditions", "type status"),
    ("status.state", "phase"),
];

/// Those that stand beside a template.
const COUNTS: &str = "name groupName replicas minReplicas maxReplicas numOfHosts parallelism completions scheduling suspend";

impl WorkloadKind {
    /// Strips an object of this kind for a snapshot.
    pub(crate) fn strip(&self, object: &mut Value) {
        // The controller of another workload follows that one's templates, so its own are needed
        // only to tell which pods are outdated.
        let is_owned = Self::controller_of(object).is_some_and(|(kind, _)| kind != "CronJob");
        let strip = |Field { value, path }: Field| {
            let mut template = if is_owned { json!({}) } else { value.clone() };
            Keep::of("Pod").apply(&mut template);
            let digest = json!({"annotations": {DIGEST_ANNOTATION: digest_of(value)}});
            json_patch::merge(&mut template["metadata"], &digest);
            (path, template)
        };
        let templates: Vec<_> = self.templates(object).into_iter().map(strip).collect();

        let mut keep = Keep::of_fields(FIELDS);
        self.sources.iter().for_each(|source| keep.add(source.within, COUNTS));
        keep.apply(object);
        for (path, template) in templates {
            *path.segments().iter().fold(&mut *object, |parent, segment| match segment {
                Segment::Field(name) => &mut parent[name],
                Segment::Index(index) => &mut parent[index],
            }) = template;
        }
    }
}
