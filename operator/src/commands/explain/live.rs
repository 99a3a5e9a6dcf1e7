//! Judges pods in the cluster as it is now.
//!
//! The cluster is listed once into an engine that never takes a step, so nothing is written and no
//! operator is needed.

use std::{
    collections::BTreeSet,
    error::Error,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use berth_crds::{DecisionRecord, shared::DEFAULT_SCHEDULER};
use berth_scheduler::{
    Engine, Input, Kind, KindVersion, Object, ObjectKey, Options, Pod, Registry, Release, Time,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{profiles::Profiles, records, report::Explained};
use crate::{commands::listing, run::routing::ROUTED_LABEL, stored};

pub(super) struct LiveCluster {
    engine: Engine,
    profiles: Profiles,
    now: Time,
    /// The pods of files that a route has given their scheduler name.
    routed: BTreeSet<ObjectKey>,
    /// That of the pod which was asked about by name.
    decision: Option<DecisionRecord>,
}

impl LiveCluster {
    pub(super) fn new(
        registry: &Registry,
        profiles: Profiles,
        release: Release,
    ) -> Result<Self, Box<dyn Error>> {
        let now = Time::from_unix(SystemTime::now().duration_since(UNIX_EPOCH)?);
        let mut engine = Engine::new(registry.clone(), Options::default());
        engine.handle(now, Input::Release(release));
        Ok(Self { engine, profiles, now, routed: BTreeSet::new(), decision: None })
    }

    pub(super) fn apply(&mut self, object: Object) {
        self.engine.handle(self.now, Input::Applied(object));
    }

    /// Lists the cluster. The engine keeps no annotation of a bound pod, so the record of the `named`
    /// pod's decision is picked up on the way.
    pub(super) async fn load(
        &mut self,
        client: &Client,
        named: Option<&ObjectKey>,
    ) -> Result<(), Box<dyn Error>> {
        #[derive(Deserialize)]
        struct Annotated {
            metadata: ObjectMeta,
        }

        for kind in Kind::ALL {
            let apply = |api_version: &str, json: &RawValue| {
                let version = KindVersion::find(api_version, kind.name()).unwrap_or((*kind).into());
                let object =
                    stored::object(version, json).map(Some).unwrap_or_else(|undecodable| {
                        listing::warn(kind.name(), &undecodable);
                        undecodable.stand_in(*kind)
                    });
                let Some(object) = object else { return Ok(()) };
                let pod = object.as_pod().filter(|pod| Some(pod.key()) == named);
                if let Some(node) = pod.and_then(|pod| pod.node_name())
                    && let Ok(Annotated { metadata }) = Annotated::deserialize(json)
                {
                    self.decision = records::decision(&metadata, Some(node));
                }
                self.apply(object);
                Ok(())
            };
            listing::each(client, (*kind).into(), apply).await?;
        }
        Ok(())
    }

    /// Sends the pods of files where routes would, and returns them as they then are. The engine is
    /// given those whose names are free, or it would not see a gang's other members.
    pub(super) fn admit(&mut self, pods: impl IntoIterator<Item = Object>) -> Vec<Arc<Pod>> {
        let taken: BTreeSet<_> = self.engine.pods().map(|pod| pod.key().clone()).collect();
        let mut admitted = Vec::new();
        for mut object in pods {
            let Some(pod) = object.as_pod().cloned() else { continue };
            if let Some(scheduler_name) = self.profiles.routes.forecast(&pod, self.engine.view()) {
                object = object.with_scheduler_name(scheduler_name);
                self.routed.insert(pod.key().clone());
            }
            admitted.extend(object.as_pod().cloned());
            if pod.node_name().is_none() && !taken.contains(pod.key()) {
                self.apply(object);
            }
        }
        admitted
    }

    /// Those that have not finished.
    pub(super) fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.engine.pods()
    }

    pub(super) fn explain<'a>(
        &'a mut self,
        pods: &'a [Arc<Pod>],
    ) -> Result<impl Iterator<Item = Explained>, Box<dyn Error>> {
        for pod in pods {
            self.profiles.start(pod.scheduler_name(), &mut self.engine, self.now)?;
        }
        let tried = self.pods().filter(|pod| was_tried(pod)).map(|pod| pod.scheduler_name());
        let in_use: Vec<_> =
            tried.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect();
        Ok(pods.iter().filter_map(move |pod| self.explain_one(pod, &in_use)))
    }

    /// `in_use` has the scheduler names under which some pod has been tried.
    fn explain_one(&mut self, pod: &Arc<Pod>, in_use: &[String]) -> Option<Explained> {
        let name = pod.scheduler_name();
        let mut explained = Explained {
            pod: pod.key().to_string(),
            scheduler_name: name.to_owned(),
            profile: self.profiles.name_for(name).map(str::to_owned),
            routed: self.routed.contains(pod.key()),
            node: pod.node_name().map(str::to_owned),
            decision: self.decision.take(),
            explanation: self.engine.explain(self.now, name, pod)?,
            ..Explained::default()
        };
        // berth goes on scheduling the pods that it has routed to a profile which is now gone.
        let is_served = name == DEFAULT_SCHEDULER || pod.labels().get(ROUTED_LABEL).is_some();
        if explained.profile.is_some() || is_served || pod.node_name().is_some() {
            return Some(explained);
        }

        // berth cannot see other schedulers, only what they have done.
        let explanation = &mut explained.explanation;
        explained.unserved = self.profiles.is_failing(name) || !in_use.iter().any(|it| it == name);
        if explained.unserved {
            explanation.message = Some(format!("nobody serves the scheduler {name:?}"));
            explanation.advice.insert(0, self.profiles.advice_on_name(name, in_use));
        } else if explanation.message.is_none() {
            explanation.message = Some(format!(
                "no profile serves the scheduler {name:?}, so it is up to another scheduler of that name, if one still runs"
            ));
        }
        Some(explained)
    }
}

/// The API server itself marks a gated pod.
fn was_tried(pod: &Pod) -> bool {
    pod.node_name().is_some() || pod.unscheduled().is_some_and(|it| it.reason != *"SchedulingGated")
}
