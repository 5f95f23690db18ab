use std::sync::Arc;

use core_types::{Name, NodeGroup, Pod, ProcessorError, Template, Timestamp};
use itertools::Itertools;

use crate::fleet::Group;
use crate::outbox::Outbox;
use crate::totals::Totals;
use crate::{Now, PauseLevel};

const NOT_READY: &str = "not ready for scale-up";

/// Keeps groups from growing.
pub trait NodeGroupListProcessor: Send {
    /// Why `group` may not grow now, if so. A failure counts as such a reason.
    fn refuse(&mut self, group: &NodeGroup, template: &Template, now: &Now) -> Result<Option<Name>, ProcessorError>;
}

/// One group as a seller of nodes.
#[derive(Clone, Debug)]
pub(crate) struct Stall {
    /// Without its instances, and with this decision's purchases in its target.
    pub(crate) group: NodeGroup,
    pub(crate) template: Option<Arc<Template>>,
    pub(super) failed_at: Option<Timestamp>,
    closed: Option<Name>,
    /// The nodes bought, by their names in the snapshot, with the pods planned on each.
    pub(crate) sold: Vec<(Name, Vec<Arc<Pod>>)>,
}

impl Stall {
    pub(crate) fn open(
        group: &Group,
        processors: &mut [Box<dyn NodeGroupListProcessor>],
        outbox: &mut Outbox,
        now: &Now,
    ) -> Self {
        let closed = match &group.template {
            _ if group.status.pause == PauseLevel::Everything => Some("paused".into()),
            _ if group.status.backoff.is_some() => Some("in backoff after failed scale-up".into()),
            Some(template) if group.status.healthy && !group.broken => processors.iter_mut().find_map(|processor| {
                processor.refuse(&group.spec, template, now).unwrap_or_else(|error| {
                    outbox.processor_failed("NodeGroupListProcessor", &error);
                    Some(NOT_READY.into())
                })
            }),
            _ => Some(NOT_READY.into()),
        };
        let NodeGroup { id, min, max, target, options, price, .. } = &group.spec;
        let spec =
            NodeGroup { target: *target, options: options.clone(), price: *price, ..NodeGroup::new(id, *min, *max) };
        Self { group: spec, template: group.template.clone(), failed_at: group.failed_at, closed, sold: Vec::new() }
    }

    /// How many nodes it can sell, which is at least one, or why none.
    pub(crate) fn room(&self, totals: &Totals<'_>) -> Result<u32, Name> {
        let Some(template) = self.template.as_ref().filter(|_| self.closed.is_none()) else {
            return Err(self.closed.clone().unwrap_or_else(|| NOT_READY.into()));
        };
        let (headroom, within_limits) = (self.group.headroom(), totals.room_for(&template.node));
        let least = if self.group.options.zero_or_max { headroom } else { 1 };
        if headroom == 0 {
            Err("max node group size reached".into())
        } else if within_limits < least {
            let resources = totals.exceeded_by(&template.node, least).join(", ");
            Err(format!("exceeded quota: \"cluster-wide\", resources: {resources}").into())
        } else if totals.nodes_left() == 0 {
            Err("max total nodes in cluster reached".into())
        } else if totals.nodes_left() < least {
            Err("atomic scale-up exceeds cluster node count limit".into())
        } else {
            Ok(headroom.min(within_limits).min(totals.nodes_left()))
        }
    }
}
