//! Finding the API server and its credentials.

use std::path::PathBuf;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

/// Where the API server's address and credentials come from.
#[derive(Clone, Debug)]
pub enum Connection {
    /// The service account of the pod that this process runs in.
    InCluster,
    /// A server that needs no credentials, such as `kubectl proxy`.
    Url(String),
    /// A kubeconfig found as kubectl does: the path, else `KUBECONFIG`, else `~/.kube/config`.
    Kubeconfig {
        /// The file to read.
        path: Option<PathBuf>,
        /// The context to use in place of the current one.
        context: Option<String>,
    },
    /// The current context of a kubeconfig in memory. It can name programs to run and files to read, so check one that
    /// comes from a less trusted source.
    Parsed(Box<Kubeconfig>),
}

/// Why no client could be made. It never quotes a kubeconfig's text.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// There is no service account to use.
    #[error("not running in a cluster ({0}); pass --kubeconfig")]
    NotInCluster(String),
    /// The server's address makes no sense.
    #[error("the API server's address must be a URL such as https://host:6443")]
    Url,
    /// The kubeconfig is missing, malformed or incomplete.
    #[error("unusable kubeconfig: {0}")]
    Kubeconfig(String),
    /// Certificates or credentials could not be loaded.
    #[error("unusable credentials for the API server: {0}")]
    Credentials(String),
}

impl From<KubeconfigError> for ConnectError {
    fn from(error: KubeconfigError) -> Self {
        Self::Kubeconfig(match error {
            // The parser's own message shows the lines around the mistake, tokens included.
            KubeconfigError::Parse(error) => match error.location() {
                Some(at) => format!("malformed at line {}, column {}", at.line(), at.column()),
                None => "malformed".to_owned(),
            },
            other => other.to_string(),
        })
    }
}

impl Connection {
    /// The rule of Kubernetes' daemons: `--kubeconfig`, else the server's URL, else in-cluster.
    pub fn for_daemon(kubeconfig: Option<PathBuf>, url: Option<String>) -> Self {
        match (kubeconfig.filter(|path| !path.as_os_str().is_empty()), url.filter(|url| !url.is_empty())) {
            (path @ Some(_), _) => Self::Kubeconfig { path, context: None },
            (None, Some(url)) => Self::Url(url),
            (None, None) => Self::InCluster,
        }
    }

    /// Parses a kubeconfig for [`Connection::Parsed`].
    pub fn parse_kubeconfig(text: &str) -> Result<Kubeconfig, ConnectError> {
        Ok(Kubeconfig::from_yaml(text)?)
    }

    pub(crate) async fn resolve(self) -> Result<Config, ConnectError> {
        let (kubeconfig, context) = match self {
            Self::InCluster => return Config::incluster().map_err(|e| ConnectError::NotInCluster(e.to_string())),
            Self::Url(url) => {
                let url = url.parse::<http::Uri>().ok().filter(|url| url.scheme().is_some());
                return url.map(Config::new).ok_or(ConnectError::Url);
            }
            Self::Kubeconfig { path, context } => (path.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?, context),
            Self::Parsed(kubeconfig) => (*kubeconfig, None),
        };
        Ok(Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions { context, ..Default::default() }).await?)
    }
}
