//! Turns what containers request of extended resources into the requests of a claim.

use serde_json::{Value, json};

use crate::{Behavior, Pod, Symbol, View, object::ContainerRequest};

#[derive(Default)]
pub(super) struct Requests {
    /// As a claim's `spec.devices.requests`.
    pub(super) requests: Vec<Value>,
    /// Which container gets the devices of which request.
    pub(super) mappings: Vec<Value>,
}

impl Requests {
    pub(super) fn of(pod: &Pod, resources: &[&Symbol], view: View<'_>) -> Self {
        let reuses = view.release().has(Behavior::ReusesDevicesForInitContainers);
        let mut found = Self::default();
        for &resource in resources {
            let Some(class) = view.backing_class(resource) else { continue };
            // Advice tries a pod with a lower total, and leaves its containers as they are.
            let total = pod.shape.requests.actual.get(resource);
            let all = pod.shape.requests.backable.iter().filter(|it| it.resource == *resource);
            let (brief, lasting): (Vec<_>, Vec<_>) = all.partition(|it| reuses && it.is_brief);
            for own in &lasting {
                found.request(own, own.amount.min(total), &class.name);
                found.map(own, own);
            }

            // An init container has ended before any later container starts, and can use its devices.
            // For the same reason one more request covers what any of them still lacks.
            let later = |init: &ContainerRequest| {
                let index = init.container_index;
                lasting.iter().filter(move |it| it.container_index > index)
            };
            let lack = |init: &ContainerRequest| {
                later(init).fold(init.amount.min(total), |lack, it| lack.saturating_sub(it.amount))
            };
            let neediest = brief.iter().filter(|it| lack(it) > 0).min_by_key(|it| -lack(it));
            if let Some(init) = neediest {
                found.request(init, lack(init), &class.name);
            }
            for init in &brief {
                let mut wanted = init.amount;
                for source in later(init).chain(neediest) {
                    if wanted > 0 {
                        found.map(init, source);
                    }
                    wanted = wanted.saturating_sub(source.amount);
                }
            }
        }
        if reuses {
            found.requests.sort_by(|one, other| one["name"].as_str().cmp(&other["name"].as_str()));
        }
        found
    }

    fn request(&mut self, source: &ContainerRequest, count: i64, class: &Symbol) {
        let exactly =
            json!({"deviceClassName": class, "allocationMode": "ExactCount", "count": count});
        self.requests.push(json!({"name": name_of(source), "exactly": exactly}));
    }

    fn map(&mut self, user: &ContainerRequest, source: &ContainerRequest) {
        self.mappings.push(json!({
            "containerName": user.container,
            "resourceName": user.resource,
            "requestName": name_of(source),
        }));
    }
}

fn name_of(request: &ContainerRequest) -> String {
    format!("container-{}-request-{}", request.container_index, request.resource_index)
}
