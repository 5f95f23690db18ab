use std::collections::BTreeMap;
use std::sync::Arc;

use core_types::{ConfigMap, Expander, ExpanderContext, ExpansionOption, Name, Warning};
use regex::Regex;
use serde_saphyr::DuplicateKeyPolicy;

const KEY: &str = "priorities";

/// Keeps the options whose groups have the highest priority in a ConfigMap.
///
/// Its key `priorities` holds a YAML map from integers to lists of regular expressions, which are searched for in
/// group ids. If the ConfigMap is missing or invalid, or matches no option, every option is kept.
#[derive(Debug, Default)]
pub struct Priority {
    /// The text last seen and what it means, so that expressions are compiled once.
    parsed: Option<(Name, Result<Tiers, String>)>,
}

impl Priority {
    /// The ConfigMap's name, in the autoscaler's namespace.
    pub const CONFIG_MAP: &str = "cluster-autoscaler-priority-expander";

    fn tiers(&mut self, text: Option<&Name>) -> Result<&Tiers, String> {
        let text = text.ok_or_else(|| format!("it has no key {KEY:?}"))?;
        self.parsed.take_if(|(seen, _)| seen != text);
        let (_, tiers) = self.parsed.get_or_insert_with(|| (text.clone(), Tiers::parse(text)));
        tiers.as_ref().map_err(String::clone)
    }

    /// The priority that a valid ConfigMap among `config_maps` gives the group.
    pub(crate) fn of(&mut self, group: &str, config_maps: &BTreeMap<Name, Arc<ConfigMap>>) -> Option<i64> {
        self.tiers(config_maps.get(Self::CONFIG_MAP)?.data.get(KEY)).ok()?.priority_of(group)
    }
}

impl Expander for Priority {
    fn name(&self) -> &str {
        "priority"
    }

    fn best_options(&mut self, options: Vec<ExpansionOption>, context: &mut ExpanderContext) -> Vec<ExpansionOption> {
        if options.is_empty() {
            return options;
        }
        let config_map = context.config_maps.get(Self::CONFIG_MAP);
        let mut warn = |reason: &str, message| {
            let config_map = config_map.map(|map| map.name.clone());
            context.warnings.push(Warning { config_map, reason: reason.into(), message });
        };
        let text = config_map.map(|map| map.data.get(KEY)).ok_or_else(|| "it does not exist".to_owned());
        let tiers = match text.and_then(|text| self.tiers(text)) {
            Ok(tiers) => tiers,
            Err(why) => {
                let message = format!("the ConfigMap {} is ignored, so no group has priority: {why}", Self::CONFIG_MAP);
                warn("PriorityConfigMapInvalid", message);
                return options;
            }
        };

        let priorities: Vec<_> = options.iter().map(|option| tiers.priority_of(&option.group)).collect();
        let Some(&highest) = priorities.iter().flatten().max() else {
            warn("PriorityConfigMapNoGroupMatched", "no group that could help has a priority, so all are kept".into());
            return options;
        };
        let keep = |(option, priority): (ExpansionOption, Option<i64>)| {
            if priority.is_none() {
                let message = format!("the group {} has no priority, so it is not used", option.group);
                warn("PriorityConfigMapNotMatchedGroup", message);
            }
            (priority == Some(highest)).then_some(option)
        };
        options.into_iter().zip(priorities).filter_map(keep).collect()
    }
}

/// Patterns with their priorities, lowest first.
#[derive(Debug)]
struct Tiers(Vec<(i64, Regex)>);

impl Tiers {
    fn parse(text: &str) -> Result<Self, String> {
        // Cluster Autoscaler lets a repeated priority pass, and a ConfigMap that worked there must work here.
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, with_snippet: false };
        let tiers: BTreeMap<i64, Option<Vec<String>>> =
            serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())?;
        let patterns = tiers.iter().flat_map(|(priority, patterns)| patterns.iter().flatten().map(|p| (*priority, p)));
        let compile = |(priority, pattern): (i64, &String)| match Regex::new(pattern) {
            Ok(regex) => Ok((priority, regex)),
            Err(error) => Err(format!("{pattern:?}, at priority {priority}, is not a regular expression: {error}")),
        };
        patterns.map(compile).collect::<Result<_, _>>().map(Self)
    }

    fn priority_of(&self, group: &str) -> Option<i64> {
        self.0.iter().rfind(|(_, pattern)| pattern.is_match(group)).map(|(priority, _)| *priority)
    }
}

#[cfg(test)]
mod tests {
    use core_types::NamespacedName;

    use super::super::tests::{groups, option};
    use super::*;

    const ALL: [&str; 3] = ["spot-large", "spot-small", "large-2"];

    /// The groups kept, and the reasons of the warnings.
    fn choose(expander: &mut Priority, priorities: Option<&str>) -> (Vec<String>, Vec<String>) {
        let mut context = ExpanderContext::default();
        if let Some(text) = priorities {
            let name = NamespacedName::new("kube-system", Priority::CONFIG_MAP);
            context.config_maps.insert(name.name.clone(), Arc::new(ConfigMap { name, data: [(KEY, text)].into() }));
        }
        let best = expander.best_options(ALL.map(|group| option(group, 1, 1, 1)).into(), &mut context);
        (groups(best), context.warnings.iter().map(|warning| warning.reason.to_string()).collect())
    }

    #[test]
    fn the_highest_matching_priority_wins_and_edits_take_effect() {
        let mut expander = Priority::default();
        for (text, best) in [
            ("10:\n  - .*large.*\n50:\n  - ^spot-\n", &ALL[..2]),
            ("{100: [large], 9: ['.*'], 200: [absent], 300: }", &["spot-large", "large-2"]),
            ("{-5: [small], -9: ['.*']}", &["spot-small"]),
            ("1: [spot]\r\n2: [spot]\r\n2: [2]\r\n", &["large-2"]),
        ] {
            let (kept, warnings) = choose(&mut expander, Some(text));
            assert_eq!((kept, warnings), (best.iter().map(ToString::to_string).collect(), vec![]), "{text}");
        }
    }

    #[test]
    fn an_unmatched_group_is_dropped_with_a_warning() {
        let (kept, warnings) = choose(&mut Priority::default(), Some("1: [spot]"));
        assert_eq!(kept, ALL[..2]);
        assert_eq!(warnings, ["PriorityConfigMapNotMatchedGroup"]);
    }

    #[test]
    fn a_useless_config_map_keeps_every_option_and_the_last_good_one_is_forgotten() {
        for (text, reason) in [
            (None, "PriorityConfigMapInvalid"),
            (Some("high: [spot]"), "PriorityConfigMapInvalid"),
            (Some("1: ['*spot']"), "PriorityConfigMapInvalid"),
            (Some("1: [absent]"), "PriorityConfigMapNoGroupMatched"),
        ] {
            let mut expander = Priority::default();
            choose(&mut expander, Some("1: [small]"));
            let (kept, warnings) = choose(&mut expander, text);
            assert_eq!(kept, ALL);
            assert_eq!(warnings, [reason]);
        }
    }
}
