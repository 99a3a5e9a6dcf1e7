//! Whom berth trusts as an extender, and how it identifies itself to one.

use std::sync::Arc;

use berth_e2e::World;
use berth_e2e::manifests::NAMESPACE;
use berth_e2e::objects::{SCHEDULER, node, object, pod};
use k8s_openapi::ByteString;
use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use super::{Extender, calling, fails, keep_all, operator};

type Identity = CertifiedKey<KeyPair>;

fn identity(name: &str) -> Identity {
    generate_simple_self_signed([name.to_owned()]).unwrap()
}

/// An extender that shows `own`, and demands `client` if there is one.
fn extender(own: &Identity, client: Option<&Identity>) -> Extender {
    #[allow(deprecated, reason = "kube's client uses ring, and a process has one provider")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = client.map_or_else(WebPkiClientVerifier::no_client_auth, |client| {
        let mut roots = RootCertStore::empty();
        roots.add(client.cert.der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    });
    let key = own.signing_key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![own.cert.der().clone()], key);
    Extender::start(Some(TlsAcceptor::from(Arc::new(config.unwrap()))), keep_all)
}

fn fields(tls: Value) -> Value {
    json!({"filterVerb": "filter", "nodeCacheCapable": true, "enableHTTPS": true, "tlsConfig": tls})
}

#[test]
fn its_certificate_is_verified_unless_insecure_is_set() {
    let world = World::new();
    world.add(node("a"));
    let own = identity("extender.example");
    let extender = extender(&own, None);
    let [ca, other] =
        [&own, &identity("extender.example")].map(|it| ByteString(it.cert.pem().into()));
    let cases = [
        (json!({"insecure": true}), None),
        (json!({"caData": ca, "serverName": "extender.example"}), None),
        (json!({"caData": ca}), Some("certificate not valid for name")),
        (
            json!({"caData": other, "serverName": "extender.example"}),
            Some("invalid peer certificate"),
        ),
        // The cause depends on whether the system has authorities.
        (json!({"serverName": "extender.example"}), Some("failed filter with extender")),
        (json!({"caData": ByteString("junk".into())}), Some("caData holds no valid certificate")),
    ];
    let mut pods = Vec::new();
    for (number, (tls, error)) in cases.into_iter().enumerate() {
        let name = format!("case-{number}");
        world.add(calling(&name, &extender.origin, fields(tls)));
        pods.push((world.add(pod(&name).scheduled_by(&name)), error));
    }
    let _operator = operator(&world, &[&extender.origin]);

    for (pod, error) in pods {
        match error {
            Some(error) => fails(&world, &pod, error),
            None => assert_eq!(world.placed(&pod), "a"),
        }
    }
    assert_eq!(extender.calls("filter").len(), 2);
}

#[test]
fn keys_come_from_a_secret_in_the_operators_namespace_and_are_read_again() {
    let world = World::new();
    world.add(node("a"));
    let (own, client) = (identity("127.0.0.1"), identity("berth"));
    let extender = extender(&own, Some(&client));
    let holding = |client: &Identity| {
        let (cert, key) = (client.cert.pem(), client.signing_key.serialize_pem());
        json!({"stringData": {"ca.crt": own.cert.pem(), "tls.crt": cert, "tls.key": key}})
    };
    let secret = object("v1", "Secret", "keys");
    world.add(secret.clone().within("default").with(holding(&client)));
    world.add(calling(SCHEDULER, &extender.origin, fields(json!({"secretName": "keys"}))));
    let _operator = operator(&world, &[&extender.origin]);

    let job = world.add(pod("job"));
    fails(&world, &job, &format!("there is no Secret {NAMESPACE}/keys"));
    let secret = world.add(secret.within(NAMESPACE).with(holding(&identity("stranger"))));
    world.wait_for(&job, "the extender turns the stranger away", |pod| {
        !pod.condition("PodScheduled").unwrap().to_string().contains("Secret")
    });
    assert!(extender.calls("filter").is_empty());
    world.patch(&secret, holding(&client));
    assert_eq!(world.placed(&job), "a");
}
