//! Checks `extenders`, and puts them in the order in which they are called.

use std::{collections::BTreeSet, time::Duration};

use http::uri::PathAndQuery;
use k8s_openapi::ByteString;

use super::values::duration;
use crate::{
    Cause, Concern, FieldPath, Origin,
    findings::Findings,
    names,
    resolved::{Extender, ExtenderTls},
    spec,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn resolve(specs: &[spec::Extender], findings: &mut Findings) -> Vec<Extender> {
    let mut managed = BTreeSet::new();
    let mut has_binder = false;
    let mut extenders = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        let path = FieldPath::spec().field("extenders").index(index);
        if !spec.bind_verb.is_empty() && std::mem::replace(&mut has_binder, true) {
            findings.refuse(path.field("bindVerb"), Cause::SecondBinder);
        }
        for (index, spec::ManagedResource { name, .. }) in spec.managed_resources.iter().enumerate()
        {
            let path = path.field("managedResources").index(index).field("name");
            if !names::is_extended_resource(name) {
                findings.refuse(path, Cause::NotExtended(name.clone()));
            } else if !managed.insert(name) {
                findings.refuse(path, Cause::Duplicate(name.clone()));
            }
        }
        extenders.extend(extender(spec, index, &path, findings));
    }
    extenders.sort_by_key(|extender| extender.ignorable);
    extenders
}

fn extender(
    spec: &spec::Extender,
    index: usize,
    path: &FieldPath,
    findings: &mut Findings,
) -> Option<Extender> {
    let mut verb = |field: &str, verb: &str| {
        if verb.contains('#') || format!("/{verb}").parse::<PathAndQuery>().is_err() {
            findings.refuse(path.field(field), Cause::NotPath(verb.to_owned()));
        }
        non_empty(verb)
    };
    let filter_verb = verb("filterVerb", &spec.filter_verb);
    let prioritize_verb = verb("prioritizeVerb", &spec.prioritize_verb);
    let preempt_verb = verb("preemptVerb", &spec.preempt_verb);
    let bind_verb = verb("bindVerb", &spec.bind_verb);
    if [&filter_verb, &prioritize_verb, &preempt_verb, &bind_verb].iter().all(|it| it.is_none()) {
        findings.warn(path.clone(), Concern::ExtenderUnused);
    }
    if prioritize_verb.is_some() && spec.weight < 1 {
        findings.refuse(path.field("weight"), Cause::ExtenderWeight);
    }
    let weight = if prioritize_verb.is_some() { spec.weight.max(0) } else { 0 };
    let timeout = duration(spec.http_timeout.as_deref(), path.field("httpTimeout"), findings);
    let tls = tls(&spec.tls_config, &path.field("tlsConfig"), findings);

    let (origin, prefix) = Origin::split(&spec.url_prefix)
        .map_err(|error| findings.refuse(path.field("urlPrefix"), error.into()))
        .ok()?;
    if !origin.is_https() && spec.enable_https {
        findings.warn(path.field("enableHTTPS"), Concern::TlsUnused);
    } else if !origin.is_https() && tls != ExtenderTls::default() {
        findings.warn(path.field("tlsConfig"), Concern::TlsUnused);
    }
    Some(Extender {
        index,
        url_prefix: format!("{origin}{prefix}"),
        origin,
        filter_verb,
        prioritize_verb,
        preempt_verb,
        bind_verb,
        weight: weight.try_into().unwrap_or(i32::MAX),
        timeout: timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(DEFAULT_TIMEOUT),
        node_cache_capable: spec.node_cache_capable,
        managed_resources: spec.managed_resources.iter().map(|it| it.name.clone()).collect(),
        ignorable: spec.ignorable,
        tls,
    })
}

fn tls(spec: &spec::TlsConfig, path: &FieldPath, findings: &mut Findings) -> ExtenderTls {
    for (field, value) in [
        ("certFile", &spec.cert_file),
        ("keyFile", &spec.key_file),
        ("caFile", &spec.ca_file),
        ("keyData", &spec.key_data),
    ] {
        if !value.is_empty() {
            findings.refuse(path.field(field), Cause::UseSecret);
        }
    }
    let pem = |data: &Option<ByteString>| data.clone().map(|it| it.0).filter(|it| !it.is_empty());
    let tls = ExtenderTls {
        insecure: spec.insecure,
        server_name: non_empty(&spec.server_name),
        secret_name: non_empty(&spec.secret_name),
        ca_pem: pem(&spec.ca_data),
        cert_pem: pem(&spec.cert_data),
    };
    match &tls.secret_name {
        Some(name) if !names::is_dns_subdomain(name) => {
            findings.refuse(path.field("secretName"), Cause::NotObjectName(name.clone()));
        }
        None if tls.cert_pem.is_some() => {
            findings.refuse(path.field("secretName"), Cause::Required)
        }
        _ => {}
    }
    tls
}

fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
