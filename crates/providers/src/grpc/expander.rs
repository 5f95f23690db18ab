use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use core_types::{Expander, ExpanderContext, ExpansionOption, Warning};
use k8s_objects::{node_to_protobuf, pod_to_protobuf};

use super::connection::{Connection, Tls};
use super::messages::{self, EXPANDER_SERVICE, ExpansionOptions};
use super::tls::Trust;
use crate::ConfigError;

const DEADLINE: Duration = Duration::from_secs(5);

/// Leaves the choice among options to a server. If that fails to answer within 5 s, every option is kept.
pub struct GrpcExpander(Connection);

impl GrpcExpander {
    /// An expander for the server at `host:port`, whose certificate comes from one in the PEM file `trusted`.
    ///
    /// Call this inside a multi-threaded Tokio runtime, which will carry its calls.
    pub fn new(address: &str, trusted: &Path) -> Result<Self, ConfigError> {
        let tls = Tls { trust: Trust::from_file(trusted)?, identity: None };
        Connection::new(address, Some(tls), EXPANDER_SERVICE, DEADLINE).map(Self)
    }
}

impl Expander for GrpcExpander {
    fn name(&self) -> &str {
        "grpc"
    }

    fn best_options(
        &mut self,
        mut options: Vec<ExpansionOption>,
        context: &mut ExpanderContext,
    ) -> Vec<ExpansionOption> {
        let fault = match self.0.call_blocking::<ExpansionOptions>("BestOptions", request(&options)) {
            Ok(reply) => {
                let chosen = |option: &ExpansionOption| reply.options.iter().any(|best| *option.group == best.group);
                if reply.options.is_empty() || options.iter().any(chosen) {
                    options.retain(chosen);
                    return options;
                }
                "it chose only groups that were not on offer".to_owned()
            }
            Err(error) => error.to_string(),
        };
        let message = format!("the gRPC expander is skipped: {fault}");
        context.warnings.push(Warning { config_map: None, reason: "GrpcExpanderFailed".into(), message });
        options
    }
}

fn request(options: &[ExpansionOption]) -> ExpansionOptions {
    let template = |option: &ExpansionOption| (option.group.to_string(), node_to_protobuf(&option.template.node));
    let templates: BTreeMap<_, _> = options.iter().map(template).collect();
    let options = options.iter().map(|option| {
        let pods: Vec<_> =
            option.pods.iter().flat_map(|pods| pods.iter()).map(|pod| pod_to_protobuf(pod).into()).collect();
        let node_count = option.node_count.try_into().unwrap_or(i32::MAX);
        messages::ExpansionOption { group: option.group.to_string(), node_count, old_pods: pods.clone(), pods }
    });
    ExpansionOptions { options: options.collect(), old_templates: templates.clone(), templates }
}
