//! The admission controller's flags.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use controllers::vertical::{Certificates, Registration, StatusLease, WebhookConfig};

use super::{require, require_positive};
use crate::exit::BadInput;
use crate::flags::Binder;

pub(super) struct WebhookFlags {
    port: u16,
    certificate: PathBuf,
    key: PathBuf,
    authority: PathBuf,
    files_given: bool,
    authority_given: bool,
    secret: String,
    lifetime: Duration,
    min_tls_version: String,
    ciphers: String,
    registration: Registration,
    by_url: bool,
    url_address: String,
    url_port: Option<u16>,
    labels: Vec<String>,
    lease: StatusLease,
    upkeep_interval: Duration,
}

impl Default for WebhookFlags {
    fn default() -> Self {
        Self {
            port: 8000,
            certificate: "/etc/tls-certs/serverCert.pem".into(),
            key: "/etc/tls-certs/serverKey.pem".into(),
            authority: "/etc/tls-certs/caCert.pem".into(),
            files_given: false,
            authority_given: false,
            secret: "vpa-webhook-certificate".into(),
            lifetime: Duration::from_hours(365 * 24),
            min_tls_version: "tls1_2".into(),
            ciphers: String::new(),
            registration: Registration::default(),
            by_url: false,
            url_address: String::new(),
            url_port: None,
            labels: Vec::new(),
            lease: StatusLease { namespace: String::new(), ..StatusLease::default() },
            upkeep_interval: Duration::from_secs(10),
        }
    }
}

impl WebhookFlags {
    #[rustfmt::skip]
    pub(super) fn bind(&mut self, flags: &mut Binder) {
        flags.heading("Webhook: serving");
        flags.one("port", &mut self.port, "Where to serve the webhook");
        flags.one("tls-cert-file", &mut self.certificate, "Its certificate. If no file is given or there, it makes its own");
        flags.one("tls-private-key", &mut self.key, "The certificate's key");
        flags.one("client-ca-file", &mut self.authority, "The authority that the API server is to trust");
        self.authority_given = flags.given("client-ca-file");
        self.files_given = self.authority_given || flags.given("tls-cert-file") || flags.given("tls-private-key");
        flags.one("webhook-secret", &mut self.secret, "The Secret through which replicas share a self-made certificate");
        flags.one("webhook-certificate-lifetime", &mut self.lifetime, "How long a self-made certificate is valid");
        flags.one("min-tls-version", &mut self.min_tls_version, "tls1_2 or tls1_3");
        flags.one("tls-ciphers", &mut self.ciphers, "The TLS 1.2 cipher suites to accept, separated by commas or colons");
        flags.no_effect::<bool>("reload-cert");
        flags.no_effect::<String>("max-allowed-cpu-boost");

        flags.heading("Webhook: registration");
        flags.one("register-webhook", &mut self.registration.enabled, "Write the MutatingWebhookConfiguration");
        flags.one("webhook-service", &mut self.registration.service, "The service in front of it, in $NAMESPACE or else the pod's");
        flags.one("register-by-url", &mut self.by_url, "Have it called at --webhook-address in place of the service");
        flags.one("webhook-address", &mut self.url_address, "Such as https://vpa.example.com");
        flags.one("webhook-port", &mut self.url_port, "The port at that address");
        flags.one("webhook-timeout-seconds", &mut self.registration.timeout_seconds, "How long the API server waits for it");
        flags.one("webhook-failure-policy-fail", &mut self.registration.fails_closed, "Have pods refused while it is unreachable");
        flags.list("webhook-labels", &mut self.labels, "Labels of the configuration, each as key:value");
        flags.one("status-lease-name", &mut self.lease.name, "The Lease that shows the updater that it is running");
        flags.one("status-lease-namespace", &mut self.lease.namespace, "Its namespace, if not $NAMESPACE or else kube-system");
        flags.one("status-lease-update-interval", &mut self.upkeep_interval, "How often to renew it, and to check the certificate");
    }

    pub(super) fn into_config(self, allows_in_place: bool) -> anyhow::Result<WebhookConfig> {
        let mut registration = self.registration;
        require(
            matches!(&*self.min_tls_version, "" | "tls1_2" | "tls1_3"),
            "min-tls-version",
            "must be tls1_2 or tls1_3",
        )?;
        require((1..=30).contains(&registration.timeout_seconds), "webhook-timeout-seconds", "must be from 1 to 30")?;
        require_positive("status-lease-update-interval", self.upkeep_interval)?;
        let renewable = self.lifetime >= self.upkeep_interval.saturating_mul(12);
        require(renewable, "webhook-certificate-lifetime", "must be at least 12 times --status-lease-update-interval")?;

        let labels =
            self.labels.iter().map(|label| label.split_once(':').map(|(key, value)| (key.trim(), value.trim())));
        registration.labels =
            labels.collect::<Option<_>>().context(BadInput::new("--webhook-labels: expected key:value"))?;
        if self.by_url {
            let port = self.url_port.map(|port| format!(":{port}")).unwrap_or_default();
            let url = format!("{}{port}", self.url_address.trim_end_matches('/'));
            registration.url = url.parse().ok().filter(|_| url.starts_with("https://"));
            require(registration.url.is_some(), "webhook-address", "must be a URL such as https://vpa.example.com")?;
        }
        let certificates = if self.files_given || self.certificate.exists() {
            let authority =
                Some(self.authority).filter(|path| registration.enabled && (self.authority_given || path.exists()));
            Certificates::Files { certificate: self.certificate, key: self.key, authority }
        } else {
            Certificates::SelfMade { secret: self.secret, lifetime: self.lifetime }
        };
        Ok(WebhookConfig {
            port: self.port,
            certificates,
            allows_tls12: self.min_tls_version != "tls1_3",
            ciphers: self
                .ciphers
                .split([',', ':'])
                .map(str::trim)
                .filter(|it| !it.is_empty())
                .map(Into::into)
                .collect(),
            registration,
            lease: self.lease,
            upkeep_interval: self.upkeep_interval,
            allows_in_place,
        })
    }
}
