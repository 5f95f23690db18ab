use core_types::{Expander, ExpanderContext, ExpansionOption, Name};
use serde::{Deserialize, Serialize};

/// What an expander kept, so that a decision can be replayed without it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) expander: Name,
    pub(crate) kept: Vec<Name>,
}

/// Expanders in their order.
#[derive(Default)]
pub(crate) struct Chain {
    pub(crate) expanders: Vec<Box<dyn Expander>>,
    /// Those of the latest decision.
    pub(crate) answers: Vec<Answer>,
}

impl Chain {
    /// Runs the expanders until at most one option is left. Also names the last that dropped any.
    pub(super) fn narrow(
        &mut self,
        mut options: Vec<ExpansionOption>,
        context: &mut ExpanderContext,
    ) -> (Vec<ExpansionOption>, Name) {
        let mut decisive = Name::default();
        for expander in &mut self.expanders {
            let answer = expander.best_options(options.clone(), context);
            let kept: hashbrown::HashSet<&Name> = answer.iter().map(|option| &option.group).collect();
            let before = options.len();
            // Only the choice of groups is taken from an expander, so that it cannot make an option up.
            options.retain(|option| kept.contains(&option.group));
            let kept = options.iter().map(|option| option.group.clone()).collect();
            self.answers.push(Answer { expander: expander.name().into(), kept });
            if options.len() < before {
                decisive = expander.name().into();
            }
            if options.len() <= 1 {
                break;
            }
        }
        (options, decisive)
    }
}
