//! Finding the resource behind a kind.

use serde::Deserialize;

use crate::client::Client;
use crate::error::ApiError;
use crate::resource::Resource;

/// A kind as one server serves it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Served {
    /// Where its objects are.
    pub resource: Resource,
    /// Whether it has the `scale` subresource.
    pub scalable: bool,
}

#[derive(Deserialize)]
struct Groups {
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    name: String,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    group_version: String,
}

#[derive(Deserialize)]
struct Resources {
    resources: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    kind: String,
}

impl Client {
    /// Looks a kind up in the most preferred version of `group` that has it. The core group is `""`.
    pub async fn discover(&self, group: &str, kind: &str) -> Result<Option<Served>, ApiError> {
        let (root, versions) = if group.is_empty() {
            ("api", vec!["v1".to_owned()])
        } else {
            let Groups { groups } = self.get_path("/apis").await?;
            let versions = groups.into_iter().filter(|found| found.name == group).flat_map(|found| found.versions);
            ("apis", versions.map(|version| version.group_version).collect())
        };
        for version in versions {
            let Resources { resources } = self.get_path(&format!("/{root}/{version}")).await?;
            if let Some(entry) = resources.iter().find(|entry| entry.kind == kind && !entry.name.contains('/')) {
                let scalable = resources.iter().any(|other| other.name.strip_suffix("/scale") == Some(&entry.name));
                return Ok(Some(Served { resource: Resource::from_api_version(&version, &entry.name), scalable }));
            }
        }
        Ok(None)
    }
}
