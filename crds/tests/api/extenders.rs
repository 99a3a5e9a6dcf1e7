use std::time::Duration;

use berth_crds::{Origin, OriginError};

use crate::{assert_only, errors, profile, resolve};

#[test]
fn ignorable_extenders_run_last_and_remember_their_place() {
    let extenders = profile(
        "extenders:
         - {urlPrefix: 'http://a', filterVerb: f, ignorable: true, weight: 3}
         - {urlPrefix: 'HTTPS://B:443/v1//', prioritizeVerb: p, weight: 2, httpTimeout: 5m0s}
         - {urlPrefix: 'http://[::1]:9000', bindVerb: b, httpTimeout: 0s}",
    )
    .extenders;
    let seen: Vec<_> =
        extenders.iter().map(|it| (it.index, &*it.url_prefix, it.weight, it.timeout)).collect();
    let seconds = Duration::from_secs;
    let expected = [
        (1, "https://b/v1", 2, seconds(300)),
        (2, "http://[::1]:9000", 0, seconds(5)),
        (0, "http://a", 0, seconds(5)),
    ];
    assert_eq!(seen, expected);
}

#[test]
fn resources_ignored_for_an_extender_replace_the_plugins_own() {
    let resolution = resolve(
        "{pluginConfig: [{name: NodeResourcesFit, args: {ignoredResources: [a.io/own], ignoredResourceGroups: [b.io]}}],
          extenders: [{urlPrefix: 'http://a', filterVerb: f,
                       managedResources: [{name: a.io/x, ignoredByScheduler: true}, {name: a.io/y}]}]}",
    );
    let fit = resolution.profile.unwrap().args.fit;
    assert_eq!(fit.ignored_resources, ["a.io/x"]);
    assert_eq!(fit.ignored_resource_groups, ["b.io"]);
    assert_eq!(
        resolution.warnings[0].path.to_string(),
        "spec.pluginConfig[0].args.ignoredResources"
    );
}

#[test]
fn certificates_are_decoded() {
    let spec = "extenders: [{urlPrefix: 'https://a', filterVerb: f, tlsConfig: {caData: UEVN, secretName: s}}]";
    let tls = profile(spec).extenders.remove(0).tls;
    assert_eq!((tls.ca_pem.as_deref(), tls.secret_name.as_deref()), (Some(&b"PEM"[..]), Some("s")));
}

#[test]
fn bad_extenders_are_refused() {
    for (fields, error) in [
        ("prioritizeVerb: p", "[0].weight: must be at least 1"),
        ("prioritizeVerb: p, weight: 9000000000", ": the score weights add up to"),
        ("filterVerb: a b", "[0].filterVerb: \"a b\" cannot be part"),
        ("httpTimeout: 30", "[0].httpTimeout: must be a string"),
        (
            "managedResources: [{name: cpu}]",
            "[0].managedResources[0].name: \"cpu\" is not an extended",
        ),
        (
            "managedResources: [{name: a.io/b}]}, {urlPrefix: 'http://b', managedResources: [{name: a.io/b}]",
            "[1].managedResources[0].name",
        ),
        (
            "bindVerb: b}, {urlPrefix: 'http://b', bindVerb: b",
            "[1].bindVerb: only one extender can bind",
        ),
        ("tlsConfig: {certFile: /a}", "[0].tlsConfig.certFile: is not supported; put tls.crt"),
        ("tlsConfig: {keyFile: /a}", "[0].tlsConfig.keyFile: is not supported; put tls.crt"),
        ("tlsConfig: {caFile: /a}", "[0].tlsConfig.caFile: is not supported; put tls.crt"),
        ("tlsConfig: {keyData: UEVN}", "[0].tlsConfig.keyData: is not supported; put tls.crt"),
        ("tlsConfig: {certData: UEVN}", "[0].tlsConfig.secretName: is required"),
        ("tlsConfig: {caData: '---'}", "[0].tlsConfig.caData: must be base64"),
        ("tlsConfig: {secretName: other/name}", "[0].tlsConfig.secretName: \"other/name\" is not"),
    ] {
        let spec = format!("extenders: [{{urlPrefix: 'https://a', {fields}}}]");
        assert_only(&errors(&spec), &format!("spec.extenders{error}"), &spec);
    }
}

#[test]
fn an_origin_is_a_scheme_a_host_and_a_port() {
    for (text, expected) in [
        ("http://Ext.Example:80/", Ok("http://ext.example")),
        ("https://ext.example:80", Ok("https://ext.example:80")),
        ("ext.example:80", Err(OriginError::NotHttp)),
        ("ftp://ext.example", Err(OriginError::NotHttp)),
        ("http://:80", Err(OriginError::NotHttp)),
        ("http://allowed.example@ext.example", Err(OriginError::Credentials)),
        ("http://ext.example:65536", Err(OriginError::Port)),
        ("http://ext.example:0", Err(OriginError::Port)),
        ("http://ext.example#.allowed.example", Err(OriginError::Query)),
        ("http://ext.example/v1", Err(OriginError::Path)),
    ] {
        let parsed = text.parse::<Origin>().map(|origin| origin.to_string());
        assert_eq!(parsed, expected.map(str::to_owned), "{text}");
    }
}

#[test]
fn loopback_is_recognised_however_it_is_written() {
    let is_loopback = |host| format!("http://{host}").parse::<Origin>().unwrap().is_loopback();
    assert!(["localhost", "127.0.0.2:80", "[::1]", "0.0.0.0"].into_iter().all(is_loopback));
    assert!(!["localhost.example", "192.0.2.1"].into_iter().any(is_loopback));
}
