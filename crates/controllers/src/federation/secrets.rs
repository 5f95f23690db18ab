//! Members that join through a Secret.

use core_types::{Labels, Name};
use k8s_openapi::api::core::v1::Secret;
use kube_edge::{Client, Connection, Json, RateLimit, Resource, Watch};

const SECRETS: Resource = Resource::new("", "v1", "secrets");
const OUR_LABEL: &str = "autoscaler.internal/member";
const CLUSTER_API_LABEL: &str = "cluster.x-k8s.io/cluster-name";
const KEYS: [&str; 2] = ["kubeconfig", "value"];

/// A selector cannot say "or", so each label takes a watch.
pub(super) const LABELS: [&str; 2] = [OUR_LABEL, CLUSTER_API_LABEL];

/// What a Secret says of a member. It is not `Debug`, so that it cannot end up in a log.
#[derive(Clone)]
pub(super) struct Enrolment {
    pub(super) name: Name,
    pub(super) labels: Labels,
    pub(super) kubeconfig: Vec<u8>,
}

/// Gives `None` for a Secret that has the label but is no member's.
pub(super) fn watch(hub: &Client, namespace: &str, label: &str) -> Watch<Option<Enrolment>> {
    // The parser's own message could quote the Secret.
    let decode = |_: &_, object: &[u8]| serde_json::from_slice(object).map(enrolment).map_err(|_| "malformed");
    Watch::new(hub, SECRETS.namespace(namespace).labels(label), &Json, decode)
}

fn enrolment(Secret { metadata, data, .. }: Secret) -> Option<Enrolment> {
    let (secret, labels) = (metadata.name?, metadata.labels?.into_iter().collect::<Labels>());
    let stem = secret.strip_suffix("-kubeconfig");
    let name = match labels.get(OUR_LABEL) {
        Some(value) if value == "false" => return None,
        Some(_) => stem.unwrap_or(&secret),
        // Cluster API puts its label on certificates and bootstrap data too.
        None => stem.filter(|stem| labels.has(CLUSTER_API_LABEL, stem))?,
    };
    let mut data = data.unwrap_or_default();
    let kubeconfig = KEYS.iter().find_map(|key| data.remove(*key)).unwrap_or_default().0;
    Some(Enrolment { name: name.into(), labels, kubeconfig })
}

/// Whoever can write a Secret must not thereby run programs in this pod, or send its files to a server of their choice.
pub(super) async fn connect(kubeconfig: &[u8], limit: RateLimit) -> Result<Client, String> {
    let text = str::from_utf8(kubeconfig).map_err(|_| "its kubeconfig is not UTF-8 text")?;
    if text.trim().is_empty() {
        return Err(format!("its Secret has nothing under the key {}", KEYS.join(" or ")));
    }
    let config = Connection::parse_kubeconfig(text).map_err(|error| error.to_string())?;
    let users = config.auth_infos.iter().filter_map(|named| named.auth_info.as_ref()).flat_map(|user| {
        [
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", user.token_file.is_some()),
            ("client-certificate", user.client_certificate.is_some()),
            ("client-key", user.client_key.is_some()),
        ]
    });
    let clusters = config.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let clusters = clusters.map(|cluster| ("certificate-authority", cluster.certificate_authority.is_some()));
    if let Some((field, _)) = users.chain(clusters).find(|&(_, used)| used) {
        return Err(format!("a kubeconfig from a Secret may not run commands or name files, and this one has {field}"));
    }
    Client::connect(Connection::Parsed(Box::new(config)), limit).await.map_err(|error| error.to_string())
}
