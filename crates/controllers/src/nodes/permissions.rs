//! Finds missing permissions at start, and not hours later in the middle of a drain. Watches report their own.

use kube_edge::Verb::{Create, Delete, Get, Patch, Update};
use kube_edge::{Client, Election, RateLimit, Resource, Target, Verb};
use planner::Settings;

use super::Config;

pub(super) fn needed(config: &Config, settings: &Settings, election: Option<&Election>) -> Vec<(Verb, Target)> {
    let (nodes, pods, events) = (Resource::NODES.all(), Resource::PODS.all(), Resource::EVENTS.all());
    let mut needed = vec![(Get, nodes.clone()), (Update, nodes), (Create, events.clone()), (Patch, events)];
    if settings.scale_down.enabled {
        needed.extend([(Get, pods.clone()), (Create, pods.clone().subresource("eviction"))]);
    }
    if settings.scale_up.steer_pods {
        needed.push((Update, pods.subresource("status")));
    }
    if config.write_status_config_map {
        let maps = Resource::CONFIG_MAPS.namespace(&config.namespace);
        needed.extend([Get, Update, Delete].map(|verb| (verb, maps.clone().named(&config.status_config_map_name))));
        needed.push((Create, maps));
    }
    needed.extend(election.into_iter().flat_map(Election::permissions));
    needed
}

pub(super) async fn check(client: Client, needed: Vec<(Verb, Target)>) {
    let (client, mut complete) = (client.with_own_limit(RateLimit::NONE), true);
    for (verb, target) in needed {
        match client.may(verb, &target).await {
            Ok(true) => {}
            Ok(false) => {
                complete = false;
                tracing::warn!("no permission to {verb} {target}");
            }
            Err(error) => return tracing::warn!(%error, "permissions were not checked"),
        }
    }
    if complete {
        tracing::info!("every permission needed for acting is granted");
    }
}
