//! Workloads of every kind, read into one form: sets of replicas that are made from one template.

mod daemons;
mod likeness;
mod owners;
mod pods;
mod replicas;
mod set;

use std::{collections::BTreeMap, sync::Arc};

use berth_crds::{FieldError, Segment};
use berth_scheduler::{Kind, Node};
use serde_json::Value;

pub(crate) use self::replicas::Slot;
use self::set::Template;
pub(super) use self::{
    daemons::pin,
    likeness::could_have_made,
    owners::{Owners, controller},
    pods::{Allowance, NewPod, PodMaker},
    replicas::{Replica, Wanted},
    set::PodSet,
};
use super::{
    inventory::{Entry, Inventory},
    kinds::AUTOSCALER,
    workload_kinds::{self, Field, Identity, Replicas, Role, Source, WorkloadKind},
};
use crate::files::{Message, field};

/// What decides a workload's pods, besides the workload itself.
pub(super) struct Surroundings<'a> {
    inventory: &'a Inventory,
    nodes: Vec<Arc<Node>>,
    /// By the namespace, kind and name of their target.
    autoscalers: BTreeMap<[String; 3], Autoscaler<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Autoscaler<'a> {
    pub(super) entry: &'a Entry,
    least: u64,
    most: u64,
}

pub(crate) struct Workload<'a> {
    pub(super) entry: &'a Entry,
    pub(super) kind: &'static WorkloadKind,
    pub(super) sets: Vec<PodSet>,
    pub(super) autoscaler: Option<Autoscaler<'a>>,
    json: Value,
}

impl<'a> Surroundings<'a> {
    pub(super) fn new(inventory: &'a Inventory, nodes: Vec<Arc<Node>>) -> Result<Self, Message> {
        let mut autoscalers = BTreeMap::new();
        for entry in inventory.of(AUTOSCALER) {
            let json = entry.parse()?;
            let spec = Field::root(&json).at("spec");
            let read = || {
                let target = |name| {
                    spec.at("scaleTargetRef").at(name).parse().map(Option::unwrap_or_default)
                };
                let (least, most) = (
                    spec.at("minReplicas").count_or(1)?,
                    spec.at("maxReplicas").count_or(u64::MAX)?,
                );
                Ok((
                    [entry.namespace.clone(), target("kind")?, target("name")?],
                    Autoscaler { entry, least, most },
                ))
            };
            autoscalers.extend([read().map_err(|error| entry.locate(error))?]);
        }
        Ok(Self { inventory, nodes, autoscalers })
    }

    /// The workloads that no other one stands for.
    pub(super) fn workloads(&self) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let inventory = self.inventory;
        inventory.all().filter(move |entry| {
            let is_covered = |(kind, name): &(&str, String)| match *kind {
                "Deployment" => true,
                // It stands for its next Job, and not for those that it has started.
                "CronJob" => false,
                _ => inventory.get(kind, &entry.namespace, name).is_some(),
            };
            WorkloadKind::with_id(entry.kind).is_some()
                && !entry.controller.as_ref().is_some_and(is_covered)
        })
    }

    /// `running` is the count of replicas that the cluster has set for an earlier version.
    pub(super) fn read(
        &self,
        entry: &'a Entry,
        running: Option<u64>,
    ) -> Result<Workload<'a>, Message> {
        let kind = WorkloadKind::with_id(entry.kind)
            .ok_or_else(|| entry.place.message("is no workload"))?;
        let target = [entry.namespace.clone(), kind.name().to_owned(), entry.name.clone()];
        let autoscaler = self.autoscalers.get(&target).copied();
        let mut workload =
            Workload { entry, kind, sets: Vec::new(), autoscaler, json: entry.parse()? };
        let mut sets = Vec::new();
        for source in kind.sources {
            for within in Field::root(&workload.json).each(source.within) {
                sets.extend(self.read_set(&workload, source, &within, running)?);
            }
        }
        workload.sets = sets;
        Ok(workload)
    }

    fn read_set(
        &self,
        workload: &Workload,
        source: &Source,
        within: &Field,
        running: Option<u64>,
    ) -> Result<Option<PodSet>, Message> {
        let (Workload { entry, kind, .. }, root) = (workload, Field::root(&workload.json));
        let located = |error| entry.locate(error);
        let own = Template::read(&within.at(source.template), entry)?;
        let Some((template, mut digest)) =
            own.map_or_else(|| self.referred_template(workload), |it| Ok(Some(it)))?
        else {
            return Ok(None);
        };
        let mut templates = vec![(template.clone(), 1)];
        if let Some((leader, size)) = source.leader {
            let size = within.at(size).count_or(1).map_err(located)?;
            if let Some((leader, of_leader)) = Template::read(&within.at(leader), entry)? {
                (templates[0].0, digest) = (leader, digest + &of_leader);
            }
            digest += &format!("x{size}");
            templates.push((template.clone(), size.saturating_sub(1)));
        }

        let wanted =
            match (workload.count(source, within, running).map_err(located)?, kind.identity) {
                (None, _) => self.nodes_for(&template)?,
                (Some(count), Identity::None | Identity::Node) => Wanted::Count(count),
                (Some(count), Identity::Ordinal | Identity::Index(_)) => {
                    let start = within.at("ordinals.start").count_or(0).map_err(located)?;
                    Wanted::Ordinals(start..start.saturating_add(count))
                }
            };
        let role = match (&source.role, within.path.segments().last()) {
            (Role::Fixed(role), _) => (*role).to_owned(),
            (Role::Field(name), _) => within.at(name).parse().map_err(located)?.unwrap_or_default(),
            (Role::Key, Some(Segment::Field(key))) => key.clone(),
            (Role::Key, _) => String::new(),
        };
        let is_job = matches!(source.replicas, Replicas::OfJob);
        let count = if is_job { "parallelism" } else { "replicas" };
        Ok(Some(PodSet {
            role: role.to_lowercase(),
            strategy: (kind.strategy)(&root.at("spec"), wanted.len()).map_err(located)?,
            wanted,
            digest,
            templates,
            scheduling: if is_job {
                within.at("scheduling").parse().map_err(located)?
            } else {
                None
            },
            count: within.path.field(count),
        }))
    }

    /// An Argo Rollout may take its template from a Deployment.
    fn referred_template(
        &self,
        workload: &Workload,
    ) -> Result<Option<(Template, String)>, Message> {
        let name = workload.json["spec"]["workloadRef"]["name"].as_str();
        let find = |name| self.inventory.get("Deployment", &workload.entry.namespace, name);
        let Some(entry) = name.and_then(find) else { return Ok(None) };
        Template::read(&Field::root(&entry.parse()?).at("spec.template"), entry)
    }

    fn nodes_for(&self, template: &Template) -> Result<Wanted, Message> {
        // `explain -f` reads no nodes, and one pod that may go anywhere shows where the others fit.
        if self.inventory.of("Node").next().is_none() {
            return Ok(Wanted::Count(1));
        }
        let mut pod = template.parse()?;
        daemons::tolerate_conditions(pod.spec.get_or_insert_default());
        let object = super::contents::decode(&serde_json::json!(pod), &template.place)?;
        let pod = object.as_ref().and_then(|it| it.as_pod());
        Ok(pod.map_or(Wanted::Count(0), |pod| daemons::nodes_for(pod, &self.nodes)))
    }
}

impl Workload<'_> {
    /// `None` for one on each node.
    fn count(
        &self,
        source: &Source,
        within: &Field,
        running: Option<u64>,
    ) -> Result<Option<u64>, FieldError> {
        let root = Field::root(&self.json);
        let is_job = match source.replicas {
            Replicas::PerNode => return Ok(None),
            Replicas::Scaled => false,
            Replicas::OfJob | Replicas::Counted(_) => true,
        };
        if self.is_suspended()
            || is_job && workload_kinds::has_ended(&root)
            || root.at("metadata.deletionTimestamp").is_given()
        {
            return Ok(Some(0));
        }
        Ok(Some(match source.replicas {
            Replicas::Counted(count) => count(within)?,
            Replicas::OfJob => {
                workload_kinds::pods_of_job(within, root.at("status.succeeded").count_or(0)?)?
            }
            _ => match (within.at("replicas").parse()?, self.autoscaler) {
                // An autoscaler leaves a workload without replicas alone.
                (given, _) if given.or(running) == Some(0) => 0,
                // The load that it has scaled for is still there after the manifest is applied.
                (given, Some(it)) => given.max(running).unwrap_or(1).max(it.least).min(it.most),
                (given, None) => given.or(running).unwrap_or(1),
            },
        }))
    }

    fn is_suspended(&self) -> bool {
        self.kind.suspend.is_some_and(|path| Field::root(&self.json).at(path).value == true)
    }

    pub(super) fn set(&self, role: &str) -> Option<&PodSet> {
        self.sets.iter().find(|set| set.role == role)
    }

    /// Why it runs no pod, if it runs none. A built-in kind without a template is an error.
    pub(super) fn why_idle(&self) -> Result<Option<&'static str>, Message> {
        if self.sets.iter().any(|set| set.wanted.len() > 0) {
            return Ok(None);
        }
        let is_followed = Kind::find(self.kind.api_versions[0], self.kind.name()).is_some();
        let cause = match self.sets.first().map(|set| &set.wanted) {
            // A snapshot of 0.1.0 keeps only a controller's selector.
            None if is_followed && self.json["spec"]["replicas"].is_null() => return Ok(None),
            None if self.kind.is_built_in() => {
                let Source { within, template, .. } = self.kind.sources[0];
                return Err(self
                    .entry
                    .place
                    .message_at(&field(within).field(template), "is required"));
            }
            None => "has no pod template where berth looks for one",
            Some(_) if self.entry.uid.is_some() && !self.is_suspended() => return Ok(None),
            Some(_) if self.is_suspended() => "is suspended",
            Some(Wanted::Nodes { .. }) => "selects and tolerates no node",
            Some(_) => "asks for no replicas",
        };
        Ok(Some(cause))
    }

    /// The replicas of one of its sets among the pods of the files.
    pub(super) fn replicas<'o>(&self, set: &PodSet, owners: &'o Owners) -> Vec<Replica<'o>> {
        let prefix = format!("{}-{}", self.entry.name, set.role);
        Replica::group(owners.of(self.entry).iter().filter(|member| match &member.role {
            Some(role) => *role == set.role,
            None => self.sets.len() == 1 || member.key.name().starts_with(&prefix),
        }))
    }
}
