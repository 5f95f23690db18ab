use std::error::Error;
use std::path::Path;

/// A setting that a provider cannot work with. The text names the setting and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);

pub(crate) fn read_file(path: &Path) -> Result<String, ConfigError> {
    std::fs::read_to_string(path).map_err(|error| ConfigError(format!("cannot read {}: {error}", path.display())))
}

/// Transport errors keep their useful part at the end of a chain of causes.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// A refusal changes nothing. Any other failure may have.
#[cfg(any(feature = "cluster-api", feature = "kwok"))]
pub(crate) fn from_api(error: kube_edge::ApiError) -> core_types::CloudError {
    match error.code() {
        Some(400..500) => core_types::CloudError::Refused(error.to_string()),
        _ => core_types::CloudError::Failed(error.to_string()),
    }
}

/// Why a provider could not start.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StartError {
    /// Its settings are wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A server did not answer, or refused.
    #[error("{0}")]
    Unavailable(String),
}
