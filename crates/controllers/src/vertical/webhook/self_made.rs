//! A self-signed certificate that the replicas share through a Secret, and that any of them renews.
//!
//! A renewal leaves no gap: the new certificate is trusted beside the old one for a while before anyone presents it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use core_types::Timestamp;
use k8s_openapi::ByteString;
use kube_edge::{Client, Resource};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::certificate::{CertificateError, Credentials, Identity};
use crate::vertical::{Registration, now};

const SECRETS: Resource = Resource::new("", "v1", "secrets");
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
const PREVIOUS_CERTIFICATE: &str = "previous.crt";
const PREVIOUS_KEY: &str = "previous.key";
const TRUST: &str = "ca.crt";
const TERMS: &str = "terms.json";

const LONGEST_OVERLAP: Duration = Duration::from_mins(10);
const CLOCK_SKEW: Duration = Duration::from_hours(1);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Secret {
    metadata: Value,
    data: BTreeMap<String, ByteString>,
}

/// What the certificate says, kept beside it so that nobody has to parse X.509.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Terms {
    hosts: BTreeSet<String>,
    present_from: Timestamp,
    renew_from: Timestamp,
    expires: Timestamp,
}

/// The credentials to use now, after making or renewing them if that is due.
pub(super) async fn obtain(
    client: &Client,
    registration: &Registration,
    name: &str,
    lifetime: Duration,
    identity: &Identity,
) -> Result<Credentials, CertificateError> {
    let secrets = SECRETS.namespace(&registration.namespace);
    let target = secrets.clone().named(name);
    let stored: Option<Secret> = client.find(&target).await?;
    let exists = stored.is_some();
    let mut secret = stored.unwrap_or_else(|| Secret { metadata: json!({"name": name}), ..Secret::default() });
    if !secret.data.is_empty() && !secret.data.contains_key(TERMS) {
        return Err(CertificateError::ForeignSecret(format!("{}/{name}", registration.namespace)));
    }

    let host = registration.host();
    let terms = secret.terms().filter(|_| identity.parse(&secret.get(CERTIFICATE), &secret.get(KEY)).is_ok());
    if !terms.as_ref().is_some_and(|terms| terms.hosts.contains(&host) && now() < terms.renew_from) {
        secret.renew(terms, host, lifetime)?;
        let written =
            if exists { client.update(&target, &secret).await } else { client.create(&secrets, &secret).await };
        match written {
            Ok(IgnoredAny) => tracing::info!(secret = name, "made a certificate for the webhook"),
            // Another replica was first.
            Err(error) if error.is_conflict() => secret = client.get(&target).await?,
            Err(error) => return Err(error.into()),
        }
    }
    let too_new =
        secret.data.contains_key(PREVIOUS_KEY) && secret.terms().is_some_and(|terms| now() < terms.present_from);
    let [certificate, key] = if too_new { [PREVIOUS_CERTIFICATE, PREVIOUS_KEY] } else { [CERTIFICATE, KEY] };
    Ok(Credentials { certificate: secret.get(certificate), key: secret.get(key), trust: secret.get(TRUST) })
}

impl Secret {
    fn get(&self, key: &str) -> Vec<u8> {
        self.data.get(key).map(|bytes| bytes.0.clone()).unwrap_or_default()
    }

    fn terms(&self) -> Option<Terms> {
        serde_json::from_slice(&self.get(TERMS)).ok()
    }

    /// `old` describes the present certificate, if that is usable.
    fn renew(&mut self, old: Option<Terms>, host: String, lifetime: Duration) -> Result<(), rcgen::Error> {
        let now = now();
        let old = old.filter(|old| now < old.expires);
        let present_from = match &old {
            Some(old) if old.hosts.contains(&host) => now + LONGEST_OVERLAP.min(old.expires.since(now) / 2),
            _ => now,
        };
        // Replicas that go by different names must not take turns at replacing it.
        let hosts = old.iter().flat_map(|old| old.hosts.clone()).chain([host]).collect();
        let terms = Terms { hosts, present_from, renew_from: now + lifetime / 3 * 2, expires: now + lifetime };

        let (key, mut params) = (KeyPair::generate()?, CertificateParams::new(Vec::from_iter(terms.hosts.clone()))?);
        let date = |time: Timestamp| rcgen::date_time_ymd(1970, 1, 1) + time.since(Timestamp::EPOCH);
        (params.not_before, params.not_after) = (date(now - CLOCK_SKEW), date(terms.expires));
        params.distinguished_name.push(DnType::CommonName, format!("VPA webhook {}", now.seconds()));
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = params.self_signed(&key)?.pem().into_bytes();

        let previous = |key| if old.is_some() { self.get(key) } else { Vec::new() };
        let data = [
            (TRUST, [certificate.clone(), previous(CERTIFICATE)].concat()),
            (CERTIFICATE, certificate),
            (KEY, key.serialize_pem().into_bytes()),
            (PREVIOUS_CERTIFICATE, previous(CERTIFICATE)),
            (PREVIOUS_KEY, previous(KEY)),
            (TERMS, json!(terms).to_string().into_bytes()),
        ];
        let present = data.into_iter().filter(|(_, bytes)| !bytes.is_empty());
        self.data = present.map(|(key, bytes)| (key.to_owned(), ByteString(bytes))).collect();
        Ok(())
    }
}
