//! PodDisruptionBudgets, judged as the Eviction API judges them.

use std::collections::BTreeMap;
use std::sync::Arc;

use core_types::{BlockingReason, DisruptionBudget, Name, NamespacedName, Operator, Phase, Pod, Selector};
use hashbrown::HashMap;

/// A cluster's disruption budgets, indexed so that finding a pod's does not look at the others.
#[derive(Clone, Debug, Default)]
pub struct DisruptionBudgets {
    by_name: BTreeMap<NamespacedName, Arc<DisruptionBudget>>,
    namespaces: HashMap<Name, LabelIndex>,
}

impl DisruptionBudgets {
    /// Adds a budget, or replaces the one of the same name.
    pub fn set(&mut self, budget: DisruptionBudget) {
        self.remove(&budget.name);
        let budget = Arc::new(budget);
        self.namespaces.entry(budget.name.namespace.clone()).or_default().insert(&budget);
        self.by_name.insert(budget.name.clone(), budget);
    }

    /// Removes a budget, and says whether there was one.
    pub fn remove(&mut self, name: &NamespacedName) -> bool {
        let Some(budget) = self.by_name.remove(name) else { return false };
        if let Some(index) = self.namespaces.get_mut(&name.namespace) {
            index.remove(&budget);
            if index.is_empty() {
                self.namespaces.remove(&name.namespace);
            }
        }
        true
    }

    /// The budget of this name.
    pub fn get(&self, name: &NamespacedName) -> Option<&DisruptionBudget> {
        self.by_name.get(name).map(Arc::as_ref)
    }

    /// Every budget, in order of namespace and name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &DisruptionBudget> {
        self.by_name.values().map(Arc::as_ref)
    }

    /// The budgets that select `pod`, in no particular order.
    pub fn covering(&self, pod: &Pod) -> impl Iterator<Item = &DisruptionBudget> {
        self.namespaces
            .get(pod.namespace())
            .into_iter()
            .flat_map(move |index| index.buckets_for(pod))
            .flat_map(|bucket| bucket.values().map(Arc::as_ref))
            .filter(move |budget| budget.selector.matches(pod))
    }

    /// A ledger in which nothing has been charged yet.
    pub fn ledger(&self) -> BudgetLedger<'_> {
        BudgetLedger { budgets: self, spent: HashMap::new() }
    }
}

impl FromIterator<DisruptionBudget> for DisruptionBudgets {
    fn from_iter<I: IntoIterator<Item = DisruptionBudget>>(budgets: I) -> Self {
        let mut all = Self::default();
        budgets.into_iter().for_each(|budget| all.set(budget));
        all
    }
}

type Bucket = BTreeMap<Name, Arc<DisruptionBudget>>;

/// Stands in the index for every value of a label. No label can have it as its value.
const ANY_VALUE: &str = "*";

/// One namespace's budgets, each filed under one label that its pods must have.
#[derive(Clone, Debug, Default)]
struct LabelIndex {
    by_label: HashMap<Name, HashMap<Name, Bucket>>,
    /// Budgets that require no label to be present.
    rest: Bucket,
}

/// The keys that a selector requires, each with the values that it could be filed under.
fn required_labels(selector: &Selector) -> impl Iterator<Item = (&Name, Vec<Name>)> {
    selector.requirements().iter().filter_map(|requirement| match &requirement.operator {
        Operator::In(values) => Some((&requirement.key, values.clone())),
        Operator::Exists | Operator::Gt(_) | Operator::Lt(_) => Some((&requirement.key, vec![ANY_VALUE.into()])),
        Operator::NotIn(_) | Operator::DoesNotExist => None,
    })
}

impl LabelIndex {
    fn insert(&mut self, budget: &Arc<DisruptionBudget>) {
        let name = &budget.name.name;
        // The least used label, since charts give all their budgets some labels in common.
        let crowding = |(key, values): &(&Name, Vec<Name>)| -> usize {
            values.iter().filter_map(|value| self.by_label.get(*key)?.get(value)).map(Bucket::len).sum()
        };
        let Some((key, values)) = required_labels(&budget.selector).min_by_key(crowding) else {
            self.rest.insert(name.clone(), budget.clone());
            return;
        };
        for value in values {
            self.by_label.entry_ref(key).or_default().entry(value).or_default().insert(name.clone(), budget.clone());
        }
    }

    fn remove(&mut self, budget: &DisruptionBudget) {
        let name = &budget.name.name;
        self.rest.remove(name);
        for (key, values) in required_labels(&budget.selector) {
            let Some(buckets) = self.by_label.get_mut(key) else { continue };
            for value in values {
                if let Some(bucket) = buckets.get_mut(&value) {
                    bucket.remove(name);
                    if bucket.is_empty() {
                        buckets.remove(&value);
                    }
                }
            }
            if buckets.is_empty() {
                self.by_label.remove(key);
            }
        }
    }

    fn is_empty(&self) -> bool {
        self.by_label.is_empty() && self.rest.is_empty()
    }

    fn buckets_for(&self, pod: &Pod) -> impl Iterator<Item = &Bucket> {
        let labels = pod.labels();
        labels
            .filter_map(|(key, value)| Some((self.by_label.get(key)?, value)))
            .flat_map(|(buckets, value)| [buckets.get(ANY_VALUE), buckets.get(value).filter(|_| value != ANY_VALUE)])
            .flatten()
            .chain([&self.rest])
    }
}

/// What is left of each budget as one pass plans evictions. Making one costs nothing.
#[derive(Clone, Debug)]
pub struct BudgetLedger<'a> {
    budgets: &'a DisruptionBudgets,
    spent: HashMap<&'a NamespacedName, u32>,
}

impl<'a> BudgetLedger<'a> {
    /// The budgets as the cluster reports them.
    pub fn budgets(&self) -> &'a DisruptionBudgets {
        self.budgets
    }

    /// How many more disruptions `budget` allows.
    pub fn remaining(&self, budget: &DisruptionBudget) -> u32 {
        budget.disruptions_allowed.saturating_sub(self.spent.get(&budget.name).copied().unwrap_or(0))
    }

    /// The budget that evicting `pod` would draw on, if any, or why the eviction would be refused.
    pub fn check(&self, pod: &Pod) -> Result<Option<&'a DisruptionBudget>, BlockingReason> {
        if pod.phase != Phase::Running || pod.deleted.is_some() {
            return Ok(None);
        }
        let mut covering = self.budgets.covering(pod);
        let Some(budget) = covering.next() else { return Ok(None) };
        if let Some(second) = covering.next() {
            let mut names: Vec<_> = covering.chain([budget, second]).map(|budget| &budget.name.name).collect();
            names.sort_unstable();
            let why = format!(
                "the disruption budgets {} and {} both select it, and Kubernetes evicts no pod that has two",
                names[0], names[1]
            );
            return Err(BlockingReason::Other(why.into()));
        }
        if !pod.ready && budget.always_allows_unready {
            Ok(None)
        } else if self.remaining(budget) == 0 {
            Err(BlockingReason::NotEnoughPdb(budget.name.clone()))
        } else {
            Ok(Some(budget))
        }
    }

    /// Notes that `pod` is to be evicted.
    pub fn charge(&mut self, pod: &Pod) {
        if let Ok(Some(budget)) = self.check(pod) {
            *self.spent.entry(&budget.name).or_default() += 1;
        }
    }
}
