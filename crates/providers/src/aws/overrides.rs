use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{ConfigError, read_file};

/// The `[ServiceOverride "…"]` sections of the INI file that `--cloud-config` names. Other sections are ignored.
#[derive(Clone, Debug, Default)]
pub struct ServiceOverrides(Vec<ServiceOverride>);

#[derive(Clone, Debug)]
pub(super) struct ServiceOverride {
    service: String,
    region: String,
    pub(super) url: String,
    pub(super) signing_region: String,
    pub(super) signing_name: Option<String>,
}

impl ServiceOverrides {
    /// Reads a file.
    pub fn from_file(path: &Path) -> Result<Self, ConfigError> {
        let text = read_file(path)?;
        let mut sections: Vec<(&str, BTreeMap<String, &str>)> = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let line = line.split([';', '#']).next().unwrap_or_default().trim();
            if let Some(header) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) {
                sections.push((header.trim(), BTreeMap::new()));
            } else if !line.is_empty() {
                let (_, keys) =
                    sections.last_mut().ok_or_else(|| ConfigError(format!("line {number} is in no [section]")))?;
                let (key, value) = line.split_once('=').unwrap_or((line, ""));
                keys.insert(key.trim().to_ascii_lowercase(), value.trim().trim_matches('"'));
            }
        }
        sections.retain(|(header, _)| header.to_ascii_lowercase().starts_with("serviceoverride"));
        let overrides = sections.iter().map(|(header, keys)| {
            let get =
                |key: &str| keys.get(&key.to_ascii_lowercase()).filter(|it| !it.is_empty()).map(ToString::to_string);
            let need = |key| get(key).ok_or_else(|| ConfigError(format!("[{header}] has no {key}")));
            Ok(ServiceOverride {
                service: need("Service")?,
                region: need("Region")?,
                url: need("URL")?,
                signing_region: need("SigningRegion")?,
                signing_name: get("SigningName"),
            })
        });
        overrides.collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn find(&self, service: &str, region: &str) -> Option<&ServiceOverride> {
        self.0.iter().find(|it| it.service.eq_ignore_ascii_case(service) && it.region == region)
    }
}
