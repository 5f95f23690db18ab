//! The MutatingWebhookConfiguration.

use k8s_openapi::ByteString;
use kube_edge::{ApiError, Client, Resource};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::vertical::{Registration, Scope};

const CONFIGURATIONS: Resource = Resource::new("admissionregistration.k8s.io", "v1", "mutatingwebhookconfigurations");
const NAME: &str = "vpa-webhook-config";

#[derive(Default)]
pub(super) struct Registrar {
    written: Value,
}

impl Registrar {
    /// Writes the configuration if it is missing or our own wishes have changed, and says whether it did. It is never
    /// deleted on the way, and others' edits stand, so replicas of two versions do not fight over it.
    pub(super) async fn ensure(
        &mut self,
        client: &Client,
        registration: &Registration,
        scope: &Scope,
        trust: &[u8],
    ) -> Result<bool, ApiError> {
        let (wanted, target) = (registration.configuration(scope, trust), CONFIGURATIONS.named(NAME));
        match client.find::<IgnoredAny>(&target).await? {
            Some(_) if self.written == wanted => return Ok(false),
            Some(_) => client.merge_patch::<IgnoredAny>(&target, &wanted).await?,
            None => client.create(&CONFIGURATIONS.all(), &wanted).await?,
        };
        self.written = wanted;
        Ok(true)
    }
}

impl Registration {
    /// The name that the API server expects of the certificate.
    pub(super) fn host(&self) -> String {
        let of_url = self.url.as_ref().and_then(|url| url.host()).map(|host| host.trim_matches(['[', ']']).to_owned());
        of_url.unwrap_or_else(|| format!("{}.{}.svc", self.service, self.namespace))
    }

    fn configuration(&self, scope: &Scope, trust: &[u8]) -> Value {
        let mut client = match &self.url {
            Some(url) => json!({"url": url.to_string()}),
            None => json!({"service": {"namespace": self.namespace, "name": self.service}}),
        };
        client["caBundle"] = json!(ByteString(trust.to_vec()));
        let names =
            |operator, values| json!([{"key": "kubernetes.io/metadata.name", "operator": operator, "values": values}]);
        let namespaces = match scope {
            Scope { ignored, .. } if !ignored.is_empty() => names("NotIn", json!(ignored)),
            Scope { namespace, .. } if !namespace.is_empty() => names("In", json!([namespace])),
            _ => json!([]),
        };
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": NAME, "labels": self.labels},
            "webhooks": [{
                "name": "vpa.k8s.io",
                "admissionReviewVersions": ["v1"],
                "clientConfig": client,
                "failurePolicy": if self.fails_closed { "Fail" } else { "Ignore" },
                "namespaceSelector": {"matchExpressions": namespaces},
                "sideEffects": "None",
                "timeoutSeconds": self.timeout_seconds,
                "rules": [
                    {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]},
                    {
                        "operations": ["CREATE", "UPDATE"],
                        "apiGroups": ["autoscaling.k8s.io"],
                        "apiVersions": ["*"],
                        "resources": ["verticalpodautoscalers"],
                    },
                ],
            }],
        })
    }
}
