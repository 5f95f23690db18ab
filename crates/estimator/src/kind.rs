//! Which pods each sort of new node admits.

use std::collections::HashMap;

use core_types::{Name, PodGroup, Resources, Template};
use scheduling::{Filter, Snapshot};

use crate::packing::NAME_PREFIX;

/// A sort of node that a packing may open.
pub(crate) struct Kind<'a> {
    pub(crate) template: &'a Template,
    pub(crate) free: Resources,
    /// For each group, whether a fresh node takes one of its pods now, or may once others are placed.
    pub(crate) admits: Vec<bool>,
}

impl<'a> Kind<'a> {
    pub(crate) fn of_each(
        snapshot: &mut Snapshot,
        groups: &[PodGroup],
        templates: impl IntoIterator<Item = &'a Template>,
    ) -> Vec<Self> {
        // Sorted by one label that they select, so that pods pinned to a group are not tried on all the others.
        let mut by_label: HashMap<Option<(&Name, &Name)>, Vec<_>> = HashMap::new();
        for (position, group) in groups.iter().enumerate() {
            let (shape, profile) = (&group.sample().shape, snapshot.profile());
            let label = shape.node_selector.iter().next().filter(|_| profile.runs(Filter::NodeAffinity));
            by_label.entry(label).or_default().push((position, profile.checked(&shape.requests)));
        }
        let kind = |template: &'a Template| {
            let (mut fork, free, mut admits) = (snapshot.fork(), template.free(), vec![false; groups.len()]);
            fork.add_from_template(template, NAME_PREFIX.into());
            let labels = template.node.labels.iter().map(Some).chain([None]);
            for (position, requests) in labels.filter_map(|label| by_label.get(&label)).flatten() {
                admits[*position] = requests.as_ref().is_none_or(|requests| free.room_for(requests) > 0)
                    && (fork.check(groups[*position].sample(), NAME_PREFIX).err())
                        .is_none_or(|misfit| misfit.depends_on_neighbours());
            }
            Self { template, free, admits }
        };
        templates.into_iter().map(kind).collect()
    }
}
