//! Signed requests to AWS. The SDK finds the credentials; its service crates are far too large for ten calls.

use std::time::{Duration, Instant, SystemTime};

use aws_config::{BehaviorVersion, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_runtime::retries::classifiers::{THROTTLING_ERRORS, TRANSIENT_ERRORS};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_runtime_api::client::http::{HttpConnector, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_types::body::SdkBody;
use aws_types::service_config::ServiceConfigKey;
use backon::{ExponentialBuilder, Retryable};
use core_types::CloudError;
use http_body_util::{BodyExt, Limited};
use k8s_objects::record;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use prometheus::{HistogramOpts, HistogramVec};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::ServiceOverrides;
use crate::error::{ConfigError, root_cause};

const DEADLINE: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 256 << 20;
/// Credentials are renewed this long before they expire, or this often if they never do.
const RENEWAL: Duration = Duration::from_mins(5);
/// By the start of a region's name.
const DOMAINS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("us-isof-", "csp.hci.ic.gov"),
];

/// The region, credentials, endpoints and attempt count, found as every AWS tool finds them.
pub async fn default_chain() -> SdkConfig {
    let connector = connector();
    aws_config::defaults(BehaviorVersion::latest())
        .http_client(http_client_fn(move |_, _| connector.clone()))
        .load()
        .await
}

fn connector() -> SharedHttpConnector {
    let builder = aws_smithy_http_client::Connector::builder().proxy_config(ProxyConfig::from_env());
    SharedHttpConnector::new(builder.tls_provider(Provider::Rustls(CryptoMode::Ring)).build())
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{action}: {code}: {message}")]
pub(super) struct Failure {
    action: &'static str,
    /// Absent if no answer came.
    status: Option<u16>,
    pub(super) code: String,
    message: String,
    /// Whether an earlier attempt may have had its effect.
    follows_doubt: bool,
}

impl Failure {
    pub(super) fn unanswered(action: &'static str, cause: impl ToString) -> Self {
        Self { action, status: None, code: "error".into(), message: cause.to_string(), follows_doubt: false }
    }

    /// Whether the service did nothing, and only asks us to come back later.
    fn is_busy(&self) -> bool {
        self.status == Some(429) || THROTTLING_ERRORS.contains(&&*self.code) || self.code == "ScalingActivityInProgress"
    }

    /// Whether the request may have had its effect.
    pub(super) fn is_uncertain(&self) -> bool {
        let broke_off = self.status.is_none_or(|status| status >= 500) || TRANSIENT_ERRORS.contains(&&*self.code);
        self.follows_doubt || (broke_off && !self.is_busy())
    }
}

impl From<Failure> for CloudError {
    fn from(failure: Failure) -> Self {
        if failure.is_uncertain() { Self::Failed(failure.to_string()) } else { Self::Refused(failure.to_string()) }
    }
}

/// A list in XML.
#[derive(Clone, Deserialize)]
pub(super) struct List<T> {
    #[serde(rename = "member", alias = "item", default = "Vec::new")]
    pub(super) items: Vec<T>,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { items: Vec::new() }
    }
}

/// A call in the Query protocol, which Auto Scaling and EC2 speak.
#[derive(Clone)]
pub(super) struct Query {
    action: &'static str,
    form: String,
    repeatable: bool,
}

impl Query {
    pub(super) fn new(action: &'static str) -> Self {
        Self { action, form: format!("Action={action}"), repeatable: true }
    }

    pub(super) fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.form += &format!("&{name}={}", escaped(&value.to_string()));
        self
    }

    pub(super) fn with_each(self, name: &str, values: impl IntoIterator<Item: ToString>) -> Self {
        (1..).zip(values).fold(self, |query, (index, value)| query.with(&format!("{name}.{index}"), value))
    }

    /// Marks a call that must not take effect twice.
    pub(super) fn unrepeatable(self) -> Self {
        Self { repeatable: false, ..self }
    }
}

fn escaped(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED)
}

struct Service {
    url: String,
    signing_name: String,
    signing_region: String,
}

impl Service {
    /// `id` is the service's name in the SDK's settings.
    fn find(
        name: &str,
        id: &str,
        access: &SdkConfig,
        region: &str,
        overrides: &ServiceOverrides,
    ) -> Result<Self, ConfigError> {
        let overridden = overrides.find(name, region);
        let key = ServiceConfigKey::builder().service_id(id).env("AWS_ENDPOINT_URL").profile("endpoint_url").build();
        let url = (overridden.map(|it| it.url.clone()))
            .or_else(|| access.service_config()?.load_config(key.ok()?))
            .or_else(|| access.endpoint_url().map(str::to_owned));
        if url.is_none() && [access.use_fips(), access.use_dual_stack()].contains(&Some(true)) {
            let variable = id.to_uppercase().replace(' ', "_");
            return Err(ConfigError(format!("for a FIPS or dual-stack endpoint, set AWS_ENDPOINT_URL_{variable}")));
        }
        let domain = DOMAINS.iter().find(|(start, _)| region.starts_with(start)).map_or("amazonaws.com", |(_, it)| it);
        let url = url.unwrap_or_else(|| format!("https://{name}.{region}.{domain}"));
        if !url.parse::<http::Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https"))) {
            return Err(ConfigError(format!("the endpoint of {name} is not a URL such as https://host")));
        }
        Ok(Self {
            url: url.trim_end_matches('/').to_owned(),
            signing_name: overridden.and_then(|it| it.signing_name.clone()).unwrap_or_else(|| name.to_owned()),
            signing_region: overridden.map_or(region, |it| &it.signing_region).to_owned(),
        })
    }
}

pub(super) struct Client {
    pub(super) region: String,
    pub(super) durations: HistogramVec,
    autoscaling: Service,
    ec2: Service,
    eks: Service,
    connector: SharedHttpConnector,
    attempts: usize,
    chain: SharedCredentialsProvider,
    /// With the time at which to renew them.
    credentials: tokio::sync::Mutex<Option<(Credentials, SystemTime)>>,
}

impl Client {
    pub(super) fn new(access: &SdkConfig, overrides: &ServiceOverrides) -> Result<Self, ConfigError> {
        let region =
            access.region().ok_or_else(|| ConfigError("the region is unknown: set AWS_REGION".into()))?.to_string();
        let service = |name, id| Service::find(name, id, access, &region, overrides);
        let tenths = (1..=10).map(|tenths| f64::from(tenths) / 10.0);
        let buckets = [0.05].into_iter().chain(tenths).chain([2.0, 5.0, 10.0, 20.0, 30.0, 60.0]).collect();
        let options = HistogramOpts::new("cluster_autoscaler_aws_request_duration_seconds", "Time taken by AWS calls");
        let durations = HistogramVec::new(options.buckets(buckets), &["endpoint", "status"]);
        Ok(Self {
            autoscaling: service("autoscaling", "Auto Scaling")?,
            ec2: service("ec2", "EC2")?,
            eks: service("eks", "EKS")?,
            durations: durations.map_err(|error| ConfigError(error.to_string()))?,
            connector: connector(),
            attempts: access.retry_config().map_or(3, |retries| retries.max_attempts() as usize),
            chain: access
                .credentials_provider()
                .ok_or_else(|| ConfigError("there is no source of credentials".into()))?,
            credentials: Default::default(),
            region,
        })
    }

    pub(super) async fn autoscaling<T: DeserializeOwned>(&self, query: Query) -> Result<T, Failure> {
        self.query(&self.autoscaling, query.with("Version", "2011-01-01")).await
    }

    pub(super) async fn ec2<T: DeserializeOwned>(&self, query: Query) -> Result<T, Failure> {
        self.query(&self.ec2, query.with("Version", "2016-11-15")).await
    }

    pub(super) async fn describe_nodegroup<T: DeserializeOwned>(
        &self,
        cluster: &str,
        name: &str,
    ) -> Result<T, Failure> {
        let (query, path) =
            (Query::new("DescribeNodegroup"), format!("/clusters/{}/node-groups/{}", escaped(cluster), escaped(name)));
        let reply = self.send(&self.eks, Some(&path), &query).await?;
        serde_json::from_slice(&reply).map_err(|error| Failure::unanswered(query.action, error))
    }

    async fn query<T: DeserializeOwned>(&self, service: &Service, query: Query) -> Result<T, Failure> {
        let reply = self.send(service, None, &query).await?;
        quick_xml::de::from_reader(&*reply).map_err(|error| Failure::unanswered(query.action, error))
    }

    /// Gets `path` if there is one, and otherwise posts the query.
    async fn send(&self, service: &Service, path: Option<&str>, query: &Query) -> Result<Vec<u8>, Failure> {
        let attempt = || async {
            let late = |_| Err(Failure::unanswered(query.action, format!("no answer within {DEADLINE:?}")));
            tokio::time::timeout(DEADLINE, self.attempt(service, path, query)).await.unwrap_or_else(late)
        };
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_delay(DEADLINE);
        let (start, mut follows_doubt) = (Instant::now(), false);
        let outcome = attempt
            .retry(pauses.with_jitter().with_max_times(self.attempts.saturating_sub(1)))
            .when(|failure| {
                follows_doubt |= failure.is_uncertain();
                failure.is_busy() || (query.repeatable && failure.is_uncertain())
            })
            .await
            .map_err(|failure| Failure { follows_doubt, ..failure });
        // Dashboards know the listing under this name.
        let endpoint = query.action.replace("DescribeAutoScalingGroups", "DescribeAutoScalingGroupsPages");
        let status = outcome.as_ref().map_or_else(|failure| &*failure.code, |_| "success");
        self.durations.with_label_values(&[&*endpoint, status]).observe(start.elapsed().as_secs_f64());
        outcome
    }

    async fn attempt(&self, service: &Service, path: Option<&str>, query: &Query) -> Result<Vec<u8>, Failure> {
        let unanswered =
            |error: &(dyn std::error::Error + 'static)| Failure::unanswered(query.action, root_cause(error));
        let request = self.signed(service, path, &query.form).await.map_err(|error| unanswered(&*error))?;
        let response = self.connector.call(request).await.map_err(|error| unanswered(&error))?;
        let (status, code) = (response.status(), response.headers().get("x-amzn-errortype").map(str::to_owned));
        let body = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await;
        let body = Vec::from(body.map_err(|error| unanswered(&*error))?.to_bytes());
        if status.is_success() {
            return Ok(body);
        }
        let ErrorDetail { code, message } = ErrorDetail::read(&body, code);
        if code.starts_with("ExpiredToken") {
            *self.credentials.lock().await = None;
        }
        let code = if code.is_empty() { format!("HTTP{}", status.as_u16()) } else { code };
        Err(Failure { action: query.action, status: Some(status.as_u16()), code, message, follows_doubt: false })
    }

    async fn signed(&self, service: &Service, path: Option<&str>, form: &str) -> Result<HttpRequest, BoxError> {
        let (method, media_type, body) = match path {
            Some(_) => ("GET", "application/json", ""),
            None => ("POST", "application/x-www-form-urlencoded", form),
        };
        let url = format!("{}{}", service.url, path.unwrap_or("/"));
        let headers = [("content-type", media_type)];
        let identity = self.credentials().await?.into();
        let parameters = v4::SigningParams::builder().identity(&identity).region(&service.signing_region);
        let parameters =
            parameters.name(&service.signing_name).time(SystemTime::now()).settings(SigningSettings::default());
        let signable = SignableRequest::new(method, &url, headers.into_iter(), SignableBody::Bytes(body.as_bytes()))?;
        let (signature, _) = sign(signable, &parameters.build()?.into())?.into_parts();
        let request = http::Request::builder().method(method).uri(&url).header("content-type", media_type);
        let mut request = request.header("content-length", body.len()).body(SdkBody::from(body))?;
        signature.apply_to_request_http1x(&mut request);
        Ok(request.try_into()?)
    }

    async fn credentials(&self) -> Result<Credentials, BoxError> {
        let (mut cached, now) = (self.credentials.lock().await, SystemTime::now());
        if let Some((credentials, _)) = cached.as_ref().filter(|(_, renew_at)| now < *renew_at) {
            return Ok(credentials.clone());
        }
        let fresh = self
            .chain
            .provide_credentials()
            .await
            .map_err(|error| format!("no credentials: {}", root_cause(&error)))?;
        let renew_at = fresh.expiry().and_then(|expiry| expiry.checked_sub(RENEWAL)).unwrap_or(now + RENEWAL);
        Ok(cached.insert((fresh, renew_at)).0.clone())
    }
}

type BoxError = Box<dyn std::error::Error + Send + Sync>;

record! {
    struct ErrorDetail {
        #[serde(rename = "Code")]
        code: String,
        #[serde(alias = "Message")]
        message: String,
    }

    /// Auto Scaling has the error at the top, and EC2 one level down.
    struct ErrorReply {
        #[serde(rename = "Error")]
        error: Option<ErrorDetail>,
        #[serde(rename = "Errors")]
        errors: Option<Box<ErrorReply>>,
    }
}

impl ErrorDetail {
    /// EKS answers in JSON, with the code in a header.
    fn read(body: &[u8], header: Option<String>) -> Self {
        let xml: ErrorReply = quick_xml::de::from_reader(body).unwrap_or_default();
        xml.error.or_else(|| xml.errors?.error).unwrap_or_else(|| {
            let code = header.as_deref().and_then(|header| header.split(':').next()).unwrap_or_default().to_owned();
            Self { code, ..serde_json::from_slice(body).unwrap_or_default() }
        })
    }
}
