//! Extended resources that devices back: the class behind each, and the claims made for them.

use std::{cmp::Reverse, sync::Arc};

use crate::{
    Behavior, NodeSet, ObjectKey, Pod, Symbol, View,
    cluster::lanes_where,
    intern::Map,
    object::{
        IMPLICIT_PREFIX,
        devices::{DeviceClass, ResourceClaim},
    },
};

#[derive(Default)]
pub(crate) struct ExtendedResources {
    /// For each resource, the classes that answer for it. The first of them does.
    classes: Map<Symbol, Vec<Arc<DeviceClass>>>,
    /// By the pod for which they were made.
    claims: Map<ObjectKey, Vec<Arc<ResourceClaim>>>,
}

impl ExtendedResources {
    pub(crate) fn claims_made_for(&self, pod: &Pod) -> impl Iterator<Item = &Arc<ResourceClaim>> {
        let claims = self.claims.get(&pod.key).into_iter().flatten();
        claims.filter(|claim| claim.controller_uid.as_ref() == Some(&pod.uid))
    }

    pub(super) fn update_class(
        &mut self,
        old: Option<&Arc<DeviceClass>>,
        new: Option<&Arc<DeviceClass>>,
    ) {
        let resources = |class: &DeviceClass| {
            let implicit = Symbol::from(format!("{IMPLICIT_PREFIX}{}", class.name).as_str());
            class.extended_resource.clone().into_iter().chain([implicit])
        };
        if let Some(old) = old {
            resources(old)
                .for_each(|it| remove(&mut self.classes, it, |class| class.name == old.name));
        }
        for (new, resource) in
            new.into_iter().flat_map(|new| resources(new).map(move |it| (new, it)))
        {
            let classes = self.classes.entry(resource).or_default();
            classes.push(new.clone());
            classes.sort_by_key(|class| (Reverse(class.created), class.name.clone()));
        }
    }

    pub(super) fn update_claim(
        &mut self,
        old: Option<&Arc<ResourceClaim>>,
        new: Option<&Arc<ResourceClaim>>,
    ) {
        if let Some((old, pod)) = old.and_then(|it| Some((it, it.made_for.clone()?))) {
            remove(&mut self.claims, pod, |claim| claim.key == old.key);
        }
        if let Some((new, pod)) = new.and_then(|it| Some((it, it.made_for.clone()?))) {
            self.claims.entry(pod).or_default().push(new.clone());
        }
    }
}

fn remove<K: Eq + std::hash::Hash, V>(
    map: &mut Map<K, Vec<V>>,
    key: K,
    is_it: impl Fn(&V) -> bool,
) {
    if let Some(values) = map.get_mut(&key) {
        values.retain(|value| !is_it(value));
        if values.is_empty() {
            map.remove(&key);
        }
    }
}

impl<'a> View<'a> {
    /// The class whose devices stand in for a resource on the nodes that do not offer it.
    pub(crate) fn backing_class(self, resource: &Symbol) -> Option<&'a Arc<DeviceClass>> {
        let class = self.devices().extended.classes.get(resource)?.first();
        class.filter(|_| {
            self.release().has(Behavior::BacksImplicitResources)
                || !resource.starts_with(IMPLICIT_PREFIX)
        })
    }

    /// The backing class, if a container of the pod requests the resource. Devices go to containers,
    /// so they cannot stand in for a pod's overhead.
    pub(crate) fn backing_class_for(
        self,
        pod: &Pod,
        resource: &Symbol,
    ) -> Option<&'a Arc<DeviceClass>> {
        pod.shape.requests.backable.binary_search_by(|it| it.resource.cmp(resource)).ok()?;
        self.backing_class(resource)
    }

    /// Those of `nodes` that do not offer a resource themselves.
    pub(crate) fn not_offering(self, resource: &Symbol, nodes: &NodeSet) -> NodeSet {
        let mut nodes = nodes.clone();
        if let Some(column) = self.cluster.resources.column(resource) {
            nodes.mask(|block| lanes_where(column.allocatable.block(block.index), |it| it == 0));
        }
        nodes
    }
}
