//! Where each kind of workload keeps its templates and counts, and how its pods can be told.

use berth_crds::FieldError;

use super::{
    field::Field,
    strategy::{self, Strategy},
};

type Count = fn(&Field) -> Result<u64, FieldError>;

pub(crate) struct WorkloadKind {
    /// The kind, followed by its group if another kind has the same name.
    pub(crate) id: &'static str,
    /// The preferred one first.
    pub(crate) api_versions: &'static [&'static str],
    pub(crate) plural: &'static str,
    pub(crate) sources: &'static [Source],
    /// The field that stops it from running pods, if it is true.
    pub(crate) suspend: Option<&'static str>,
    pub(crate) identity: Identity,
    /// Reads its `spec`, given how many replicas it has.
    pub(crate) strategy: fn(&Field, u64) -> Result<Strategy, FieldError>,
    /// The labels in which its pods have its name. The first one identifies them.
    pub(crate) name_labels: &'static [&'static str],
    /// The label in which its pods have their [`Source::role`].
    pub(crate) role_label: Option<&'static str>,
    /// The label that tells the pods of one template from those of another.
    pub(crate) hash_label: Option<&'static str>,
    /// Its pods belong to a ReplicaSet for each template.
    pub(crate) has_replica_sets: bool,
}

/// A place where a workload describes pods that are alike.
pub(crate) struct Source {
    /// From the object's root, with `*` for each item or value. The other paths begin here.
    pub(crate) within: &'static str,
    pub(crate) role: Role,
    pub(crate) template: &'static str,
    /// If a replica is several pods: the template of the first, and the field that counts all.
    pub(crate) leader: Option<(&'static str, &'static str)>,
    pub(crate) replicas: Replicas,
}

/// What tells a source's pods from the workload's others.
pub(crate) enum Role {
    Fixed(&'static str),
    Field(&'static str),
    /// The key that `*` stood for.
    Key,
}

pub(crate) enum Replicas {
    /// `replicas`, which an autoscaler may set.
    Scaled,
    /// As many as a Job with this spec runs at once.
    OfJob,
    Counted(Count),
    PerNode,
}

/// What a replica keeps when it is replaced.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Identity {
    None,
    /// The number at the end of its name.
    Ordinal,
    /// The number in this label.
    Index(&'static str),
    Node,
}

const SPEC: Source = Source {
    within: "spec",
    role: Role::Fixed(""),
    template: "template",
    leader: None,
    replicas: Replicas::Scaled,
};

const ONE: Replicas = Replicas::Counted(|_| Ok(1));

/// A kind whose pods are all deleted before new ones are created, as when it is applied afresh.
const fn kind(
    id: &'static str,
    plural: &'static str,
    api_versions: &'static [&'static str],
    sources: &'static [Source],
) -> WorkloadKind {
    WorkloadKind {
        id,
        api_versions,
        plural,
        sources,
        suspend: None,
        identity: Identity::None,
        strategy: |_, _| Ok(Strategy::RECREATE),
        name_labels: &[],
        role_label: None,
        hash_label: None,
        has_replica_sets: false,
    }
}

const fn kubeflow(
    id: &'static str,
    plural: &'static str,
    roles: &'static [Source],
) -> WorkloadKind {
    WorkloadKind {
        suspend: Some("spec.runPolicy.suspend"),
        name_labels: &["training.kubeflow.org/job-name"],
        role_label: Some("training.kubeflow.org/replica-type"),
        ..kind(id, plural, &["kubeflow.org/v1"], roles)
    }
}

const fn replica_specs(within: &'static str) -> Source {
    let replicas = Replicas::Counted(|role| role.at("replicas").count_or(1));
    Source { within, role: Role::Key, replicas, ..SPEC }
}

const fn ray(id: &'static str, plural: &'static str, groups: &'static [Source]) -> WorkloadKind {
    WorkloadKind {
        suspend: Some("spec.suspend"),
        role_label: Some("ray.io/group"),
        ..kind(id, plural, &["ray.io/v1"], groups)
    }
}

const fn ray_head(within: &'static str) -> Source {
    Source { within, role: Role::Fixed("headgroup"), replicas: ONE, ..SPEC }
}

const fn ray_workers(within: &'static str) -> Source {
    let replicas = Replicas::Counted(|group| {
        let least = group.at("minReplicas").count_or(0)?;
        let most = group.at("maxReplicas").count_or(u64::MAX)?;
        let replicas = group.at("replicas").count_or(0)?.max(least).min(most);
        let hosts = group.at("numOfHosts").count_or(1)?;
        Ok(if group.at("suspend").value == true { 0 } else { replicas.saturating_mul(hosts) })
    });
    Source { within, role: Role::Field("groupName"), replicas, ..SPEC }
}

const JOB_NAME: &[&str] = &["batch.kubernetes.io/job-name", "job-name"];
const REVISION: Option<&str> = Some("controller-revision-hash");

pub(crate) static WORKLOADS: [WorkloadKind; 20] = [
    WorkloadKind {
        strategy: strategy::of_deployment,
        hash_label: Some("pod-template-hash"),
        has_replica_sets: true,
        ..kind("Deployment", "deployments", &["apps/v1"], &[SPEC])
    },
    WorkloadKind {
        strategy: |_, _| Ok(Strategy::ON_DELETE),
        ..kind("ReplicaSet", "replicasets", &["apps/v1"], &[SPEC])
    },
    WorkloadKind {
        strategy: |_, _| Ok(Strategy::ON_DELETE),
        ..kind("ReplicationController", "replicationcontrollers", &["v1"], &[SPEC])
    },
    WorkloadKind {
        identity: Identity::Ordinal,
        strategy: strategy::of_stateful_set,
        hash_label: REVISION,
        ..kind("StatefulSet", "statefulsets", &["apps/v1"], &[SPEC])
    },
    WorkloadKind {
        identity: Identity::Node,
        strategy: strategy::of_daemon_set,
        hash_label: REVISION,
        ..kind(
            "DaemonSet",
            "daemonsets",
            &["apps/v1"],
            &[Source { replicas: Replicas::PerNode, ..SPEC }],
        )
    },
    WorkloadKind {
        suspend: Some("spec.suspend"),
        name_labels: JOB_NAME,
        ..kind("Job", "jobs", &["batch/v1"], &[Source { replicas: Replicas::OfJob, ..SPEC }])
    },
    WorkloadKind {
        suspend: Some("spec.suspend"),
        ..kind(
            "CronJob",
            "cronjobs",
            &["batch/v1"],
            &[Source { within: "spec.jobTemplate.spec", replicas: Replicas::OfJob, ..SPEC }],
        )
    },
    WorkloadKind {
        suspend: Some("spec.suspend"),
        name_labels: &["jobset.sigs.k8s.io/jobset-name"],
        role_label: Some("jobset.sigs.k8s.io/replicatedjob-name"),
        ..kind(
            "JobSet",
            "jobsets",
            &["jobset.x-k8s.io/v1alpha2"],
            &[Source {
                within: "spec.replicatedJobs.*",
                role: Role::Field("name"),
                template: "template.spec.template",
                leader: None,
                replicas: Replicas::Counted(|jobs| {
                    let pods = pods_of_job(&jobs.at("template.spec"), 0)?;
                    Ok(jobs.at("replicas").count_or(1)?.saturating_mul(pods))
                }),
            }],
        )
    },
    WorkloadKind {
        identity: Identity::Index("leaderworkerset.sigs.k8s.io/group-index"),
        strategy: strategy::of_leader_worker_set,
        name_labels: &["leaderworkerset.sigs.k8s.io/name"],
        ..kind(
            "LeaderWorkerSet",
            "leaderworkersets",
            &["leaderworkerset.x-k8s.io/v1"],
            &[Source {
                template: "leaderWorkerTemplate.workerTemplate",
                leader: Some(("leaderWorkerTemplate.leaderTemplate", "leaderWorkerTemplate.size")),
                ..SPEC
            }],
        )
    },
    kubeflow("PyTorchJob", "pytorchjobs", &[replica_specs("spec.pytorchReplicaSpecs.*")]),
    kubeflow("TFJob", "tfjobs", &[replica_specs("spec.tfReplicaSpecs.*")]),
    kubeflow("XGBoostJob", "xgboostjobs", &[replica_specs("spec.xgbReplicaSpecs.*")]),
    kubeflow("PaddleJob", "paddlejobs", &[replica_specs("spec.paddleReplicaSpecs.*")]),
    kubeflow("JAXJob", "jaxjobs", &[replica_specs("spec.jaxReplicaSpecs.*")]),
    kubeflow("MXJob", "mxjobs", &[replica_specs("spec.mxReplicaSpecs.*")]),
    WorkloadKind {
        api_versions: &["kubeflow.org/v2beta1", "kubeflow.org/v1"],
        ..kubeflow("MPIJob", "mpijobs", &[replica_specs("spec.mpiReplicaSpecs.*")])
    },
    WorkloadKind {
        name_labels: &["ray.io/cluster"],
        ..ray(
            "RayCluster",
            "rayclusters",
            &[ray_head("spec.headGroupSpec"), ray_workers("spec.workerGroupSpecs.*")],
        )
    },
    ray(
        "RayJob",
        "rayjobs",
        &[
            ray_head("spec.rayClusterSpec.headGroupSpec"),
            ray_workers("spec.rayClusterSpec.workerGroupSpecs.*"),
            Source {
                role: Role::Fixed("submitter"),
                template: "submitterPodTemplate",
                replicas: ONE,
                ..SPEC
            },
        ],
    ),
    WorkloadKind {
        strategy: strategy::of_argo_rollout,
        hash_label: Some("rollouts-pod-template-hash"),
        has_replica_sets: true,
        ..kind("Rollout", "rollouts", &["argoproj.io/v1alpha1"], &[SPEC])
    },
    WorkloadKind {
        name_labels: &["volcano.sh/job-name"],
        role_label: Some("volcano.sh/task-spec"),
        ..kind(
            "Job.batch.volcano.sh",
            "jobs",
            &["batch.volcano.sh/v1alpha1"],
            &[Source {
                within: "spec.tasks.*",
                role: Role::Field("name"),
                replicas: Replicas::Counted(|task| task.at("replicas").count_or(0)),
                ..SPEC
            }],
        )
    },
];

impl WorkloadKind {
    pub(crate) fn with_id(id: &str) -> Option<&'static Self> {
        WORKLOADS.iter().find(|kind| kind.id == id)
    }

    /// The kind with this name in the group of `api_version`.
    pub(crate) fn find(api_version: &str, name: &str) -> Option<&'static Self> {
        let group = crate::files::manifest::group_of;
        WORKLOADS
            .iter()
            .find(|it| it.name() == name && group(it.api_versions[0]) == group(api_version))
    }

    /// As in an object's `kind`.
    pub(crate) fn name(&self) -> &'static str {
        self.id.split_once('.').map_or(self.id, |(name, _)| name)
    }

    /// The kind and name of the workload that controls an object, if one does.
    pub(crate) fn controller_of(object: &serde_json::Value) -> Option<(&'static str, String)> {
        let owners = object["metadata"]["ownerReferences"].as_array()?;
        let owner = owners.iter().find(|owner| owner["controller"] == true)?;
        let kind = Self::find(owner["apiVersion"].as_str()?, owner["kind"].as_str()?)?;
        Some((kind.id, owner["name"].as_str()?.to_owned()))
    }

    /// Each template that an object of this kind has.
    pub(crate) fn templates<'a>(&self, object: &'a serde_json::Value) -> Vec<Field<'a>> {
        let mut templates = Vec::new();
        for source in self.sources {
            let paths = [Some(source.template), source.leader.map(|(leader, _)| leader)];
            for within in Field::root(object).each(source.within) {
                templates.extend(paths.iter().flatten().map(|path| within.at(path)));
            }
        }
        templates.retain(|template| template.value.is_object());
        templates
    }

    /// Whether Kubernetes itself defines it.
    pub(crate) fn is_built_in(&self) -> bool {
        !self.api_versions[0].contains('.')
    }
}

/// How many pods a Job runs at once, after so many have succeeded.
pub(crate) fn pods_of_job(spec: &Field, succeeded: u64) -> Result<u64, FieldError> {
    let left = match (spec.at("completions").parse::<u64>()?, succeeded) {
        (Some(completions), _) => completions.saturating_sub(succeeded),
        (None, 0) => u64::MAX,
        (None, _) => 0,
    };
    Ok(spec.at("parallelism").count_or(1)?.min(left))
}

/// Whether the status of a job, of any of these kinds, says that it is over.
pub(crate) fn has_ended(object: &Field) -> bool {
    let is_end = |word: &Field| {
        let ends = ["Complete", "Completed", "Succeeded", "Failed", "Aborted", "Terminated"];
        ends.iter().any(|end| word.value == end)
    };
    let conditions = object.each("status.conditions.*");
    conditions.iter().any(|it| is_end(&it.at("type")) && it.at("status").value == "True")
        || ["status.state.phase", "status.jobDeploymentStatus"]
            .iter()
            .any(|it| is_end(&object.at(it)))
}
