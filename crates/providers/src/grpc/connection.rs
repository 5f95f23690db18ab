//! Unary calls with deadlines.

use std::error::Error;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use core_types::CloudError;
use http::uri::{Authority, PathAndQuery};
use prost::Message;
use tokio::runtime::Handle;
use tonic::client::Grpc;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

use super::tls::Trust;
use crate::error::{ConfigError, root_cause};

const MAX_REPLY_BYTES: usize = 128 << 20;

pub(super) struct Tls {
    pub(super) trust: Trust,
    pub(super) identity: Option<Identity>,
}

/// One service of one server. It connects on first use, and again after any failure.
#[derive(Clone)]
pub(super) struct Connection {
    channel: Grpc<Channel>,
    service: &'static str,
    runtime: Handle,
    pub(super) deadline: Duration,
}

impl Connection {
    pub(super) fn new(
        address: &str,
        tls: Option<Tls>,
        service: &'static str,
        deadline: Duration,
    ) -> Result<Self, ConfigError> {
        let bad_address = || ConfigError(format!("the address {address:?} is not host:port"));
        let target = address.strip_prefix("dns:///").unwrap_or(address);
        let target = format!("{}{target}", if target.starts_with(':') { "localhost" } else { "" });
        let authority = target.parse::<Authority>().ok().filter(|it| it.port().is_some()).ok_or_else(bad_address)?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{authority}"))
            .map_err(|_| bad_address())?
            .connect_timeout(deadline)
            // Pings go out only while calls are unanswered, and replace a connection whose peer has vanished.
            .http2_keep_alive_interval(Duration::from_secs(30));
        if let Some(Tls { trust, identity }) = tls {
            let config =
                ClientTlsConfig::new().domain_name(authority.host().trim_matches(['[', ']'])).timeout(deadline);
            let config = identity.into_iter().fold(config, ClientTlsConfig::identity);
            endpoint = endpoint
                .tls_config_with_verifier(config, Arc::new(trust))
                .map_err(|error| ConfigError(format!("unusable TLS settings: {}", root_cause(&error))))?;
        }
        let channel = Grpc::new(endpoint.connect_lazy()).max_decoding_message_size(MAX_REPLY_BYTES);
        Ok(Self { channel, service, runtime: Handle::current(), deadline })
    }

    pub(super) async fn call<Reply: Message + Default + 'static>(
        &self,
        method: &'static str,
        message: impl Message + 'static,
    ) -> Result<Reply, CloudError> {
        let mut request = Request::new(message);
        request.set_timeout(self.deadline);
        let call = async {
            let path = PathAndQuery::try_from(format!("/{}/{method}", self.service));
            let path = path.map_err(|error| Status::from_error(error.into()))?;
            let mut channel = self.channel.clone();
            channel.ready().await.map_err(|error| Status::from_error(error.into()))?;
            channel.unary(request, path, ProstCodec::default()).await
        };
        match tokio::time::timeout(self.deadline, call).await {
            Ok(Ok(reply)) => Ok(reply.into_inner()),
            Ok(Err(status)) if status.code() == Code::Unimplemented => Err(CloudError::NotImplemented),
            Ok(Err(status)) => {
                let cause = status.source().map_or_else(|| status.message().to_owned(), root_cause);
                Err(CloudError::Failed(format!("{method}: {cause} ({:?})", status.code())))
            }
            Err(_) => Err(self.timed_out(method)),
        }
    }

    /// As [`call`](Self::call), from the thread that decides. The runtime needs another thread to make progress on.
    pub(super) fn call_blocking<Reply: Message + Default + 'static>(
        &self,
        method: &'static str,
        message: impl Message + 'static,
    ) -> Result<Reply, CloudError> {
        let (connection, (sender, receiver)) = (self.clone(), mpsc::channel());
        self.runtime.spawn(async move { sender.send(connection.call(method, message).await).ok() });
        receiver.recv_timeout(self.deadline).unwrap_or_else(|_| Err(self.timed_out(method)))
    }

    fn timed_out(&self, method: &str) -> CloudError {
        CloudError::Failed(format!("{method}: no answer within {:?}", self.deadline))
    }
}
