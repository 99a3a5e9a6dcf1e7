//! The score of a topology domain for a native gang: MostAllocated, with its nodes taken as one.

use super::score::scored_column;
use crate::{NodeSet, Pod, Profile, Symbol, View, cluster::Column, object::Amounts};

pub(crate) struct DomainScorer<'a> {
    /// Each scored resource, with what the pods ask of it together and its weight.
    terms: Vec<(&'a Column, f64, f64)>,
}

impl<'a> DomainScorer<'a> {
    pub(crate) fn new(profile: &Profile, pods: &[&Pod], view: View<'a>) -> Self {
        let terms = profile.args.fit.resources.iter().filter_map(|(resource, weight)| {
            let resource = Symbol::from(resource.as_str());
            let requests =
                pods.iter().map(|it| it.shape.requests.scored_as_incoming.get(&resource));
            let total =
                Amounts::from_iter([(resource.clone(), requests.fold(0, i64::saturating_add))]);
            let (column, request) = scored_column(view, &resource, &total)?;
            Some((column, request, f64::from(*weight)))
        });
        let terms: Vec<_> = terms.collect();
        view.cluster.budget.record(terms.len() * (pods.len() + 2 * view.nodes().len()));
        Self { terms }
    }

    /// From 0 to 100: how full the nodes would be with all the pods on them.
    pub(crate) fn score(&self, nodes: &NodeSet) -> i32 {
        let (mut sum, mut weights) = (0.0, 0.0);
        for &(column, request, weight) in &self.terms {
            let capacity: f64 = nodes.iter().map(|node| column.capacity[node]).sum();
            let used: f64 = nodes.iter().map(|node| column.used_or_assumed[node]).sum();
            if capacity > 0.0 {
                sum += weight * ((used + request).min(capacity) * 100.0 / capacity).floor();
                weights += weight;
            }
        }
        if weights > 0.0 { (sum / weights) as i32 } else { 0 }
    }
}
