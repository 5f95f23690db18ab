//! Whom a plug-in's certificate must come from.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::error::{ConfigError, read_file};

/// Trusts the certificates of one PEM file.
///
/// As in Go, a server may present one of those itself. rustls refuses that if it is marked as an authority, which is
/// what `openssl req -x509` makes, or if another has signed it.
#[derive(Debug)]
pub(super) struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl Trust {
    pub(super) fn from_file(path: &Path) -> Result<Self, ConfigError> {
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(read_file(path)?.as_bytes()).flatten().collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is the provider that tonic uses")]
        let crypto = rustls::crypto::ring::default_provider();
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto.into());
        let chains = chains.build().map_err(|_| ConfigError(format!("{} holds no PEM certificate", path.display())))?;
        Ok(Self { certificates, chains })
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(presented, intermediates, name, ocsp, now) {
            // The dates are checked first, and have errors of their own.
            Err(Error::InvalidCertificate(CertificateError::Other(_) | CertificateError::UnknownIssuer))
                if self.certificates.contains(presented) =>
            {
                verify_server_name(&ParsedCertificate::try_from(presented)?, name)
                    .map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
