//! Extenders, with KubeSchedulerConfiguration's fields.

use k8s_openapi::ByteString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::schema;

/// An HTTP service that filters, ranks, vets preemption or binds. It is sent whole pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::extender_rules()))]
#[non_exhaustive]
pub struct Extender {
    /// The URL to which a slash and a verb are appended.
    #[schemars(length(min = 1, max = 2048))]
    pub url_prefix: String,
    /// The verb that rejects nodes. Empty means no such call.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub filter_verb: String,
    /// The verb that scores nodes from 0 to 10. Empty means no such call.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub prioritize_verb: String,
    /// The verb that narrows preemption's candidates. Empty means no such call.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub preempt_verb: String,
    /// The verb that binds the pod in berth's place. Only one extender may have one.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub bind_verb: String,
    /// What its scores are multiplied by. At least 1 when prioritizeVerb is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub weight: i64,
    /// Accepted so that kube-scheduler's configuration can be pasted. The URL sets the scheme.
    #[serde(default, rename = "enableHTTPS", skip_serializing_if = "is_default")]
    pub enable_https: bool,
    /// How an https extender is verified, and how berth identifies itself to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tls_config: TlsConfig,
    /// How long one call may take. Absent or 0s means 5s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub http_timeout: Option<String>,
    /// The extender keeps its own copy of the nodes, and is sent only their names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_cache_capable: bool,
    /// It is called only for pods that ask for one of these; if there are none, for every pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub managed_resources: Vec<ManagedResource>,
    /// Scheduling goes on without the extender when a call fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignorable: bool,
}

/// An extended resource that an extender looks after.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ManagedResource {
    /// The resource, such as example.com/gpu.
    #[schemars(length(min = 1, max = 317))]
    pub name: String,
    /// NodeResourcesFit does not check it. Such resources replace that plugin's ignoredResources.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignored_by_scheduler: bool,
}

/// An extender's TLS settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::tls_rules()))]
#[non_exhaustive]
pub struct TlsConfig {
    /// Do not verify the extender's certificate.
    #[serde(skip_serializing_if = "is_default")]
    pub insecure: bool,
    /// The name that its certificate must hold. Defaults to the URL's host.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 253))]
    pub server_name: String,
    /// A Secret in berth's namespace: tls.crt and tls.key identify berth, and ca.crt verifies the
    /// extender.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 253))]
    pub secret_name: String,
    /// The authorities that verify the extender, as PEM in base64. Takes precedence over ca.crt.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", length(max = 16384), extend("format" = "byte"))]
    pub ca_data: Option<ByteString>,
    /// berth's certificate, as PEM in base64. Takes precedence over tls.crt, and needs the
    /// Secret's tls.key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", length(max = 16384), extend("format" = "byte"))]
    pub cert_data: Option<ByteString>,
    /// Refused, since anyone who reads profiles could read the key: use secretName.
    #[serde(skip_serializing_if = "is_default")]
    pub key_data: String,
    /// Refused, since a profile must not read berth's files: use secretName.
    #[serde(skip_serializing_if = "is_default")]
    pub cert_file: String,
    /// Refused, since a profile must not read berth's files: use secretName.
    #[serde(skip_serializing_if = "is_default")]
    pub key_file: String,
    /// Refused, since a profile must not read berth's files: use caData or secretName.
    #[serde(skip_serializing_if = "is_default")]
    pub ca_file: String,
}
