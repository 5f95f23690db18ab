//! The webhook's TLS settings, and a certificate that can change while it serves.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use kube_edge::ApiError;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{ServerConfig, SupportedCipherSuite, version};

use crate::vertical::WebhookConfig;

/// Why the webhook has no usable certificate. It never quotes a key.
#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    /// A file cannot be read.
    #[error("cannot read {0}: {1}")]
    File(PathBuf, io::Error),
    /// The certificate or the key is not PEM.
    #[error("the webhook's {0} is not in PEM format")]
    Format(&'static str),
    /// They are PEM, but of no use, or do not belong together.
    #[error("unusable TLS certificate or key: {0}")]
    Tls(#[from] rustls::Error),
    /// The program has to choose rustls' cryptography first.
    #[error("no rustls CryptoProvider is installed")]
    NoProvider,
    /// A certificate cannot be made.
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    /// The Secret cannot be read or written.
    #[error(transparent)]
    Secret(#[from] ApiError),
    /// The Secret is in use for something else.
    #[error("the Secret {0} holds data that we did not put there")]
    ForeignSecret(String),
}

/// In PEM.
pub(super) struct Credentials {
    pub(super) certificate: Vec<u8>,
    pub(super) key: Vec<u8>,
    /// What the API server is to trust; its own roots if empty.
    pub(super) trust: Vec<u8>,
}

impl Credentials {
    pub(super) async fn read(
        certificate: &Path,
        key: &Path,
        authority: Option<&Path>,
    ) -> Result<Self, CertificateError> {
        let trust = match authority {
            Some(path) => read(path).await?,
            None => Vec::new(),
        };
        Ok(Self { certificate: read(certificate).await?, key: read(key).await?, trust })
    }
}

async fn read(path: &Path) -> Result<Vec<u8>, CertificateError> {
    tokio::fs::read(path).await.map_err(|error| CertificateError::File(path.to_owned(), error))
}

#[derive(Debug)]
pub(super) struct Identity {
    provider: Arc<CryptoProvider>,
    current: RwLock<Option<Arc<CertifiedKey>>>,
}

impl Identity {
    /// An identity without a certificate yet, and the TLS settings that present it.
    pub(super) fn with_tls(config: &WebhookConfig) -> Result<(Arc<Self>, ServerConfig), CertificateError> {
        let mut provider = CryptoProvider::clone(CryptoProvider::get_default().ok_or(CertificateError::NoProvider)?);
        provider.cipher_suites.retain(|suite| {
            let listed = || config.ciphers.iter().any(|name| suite.suite().as_str() == Some(name));
            matches!(suite, SupportedCipherSuite::Tls13(_)) || config.ciphers.is_empty() || listed()
        });
        let identity = Arc::new(Self { provider: Arc::new(provider), current: RwLock::default() });
        let versions = if config.allows_tls12 { rustls::ALL_VERSIONS } else { &[&version::TLS13] };
        let builder =
            ServerConfig::builder_with_provider(identity.provider.clone()).with_protocol_versions(versions)?;
        Ok((identity.clone(), builder.with_no_client_auth().with_cert_resolver(identity)))
    }

    pub(super) fn parse(&self, certificate: &[u8], key: &[u8]) -> Result<CertifiedKey, CertificateError> {
        let chain: Result<Vec<_>, pem::Error> = CertificateDer::pem_slice_iter(certificate).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or(CertificateError::Format("certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| CertificateError::Format("private key"))?;
        Ok(CertifiedKey::from_der(chain, key, &self.provider)?)
    }

    pub(super) fn set(&self, certificate: &[u8], key: &[u8]) -> Result<(), CertificateError> {
        let parsed = Arc::new(self.parse(certificate, key)?);
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Some(parsed);
        Ok(())
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
