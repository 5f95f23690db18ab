//! `autoscaler explain`: why one pod gets a node or not, or why one node stays.

use std::path::PathBuf;

use super::{outlook::Sources, output::Format};
use crate::{Autoscaler, exit::BadInput};

#[derive(clap::Args)]
pub(super) struct Explain {
    /// pod/NAME, pod/NAMESPACE/NAME or node/NAME
    #[arg(value_parser = Subject::parse)]
    subject: Subject,
    /// The same as -f, so that `-f *.yaml` reads them all
    #[arg(value_name = "PATH")]
    more_files: Vec<PathBuf>,
    /// The pod's namespace, if several have a pod of its name
    #[arg(short = 'n', long, value_name = "NAMESPACE")]
    pod_namespace: Option<String>,
    /// Text for people, or JSON for scripts
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    sources: Sources,
}

#[derive(Clone)]
enum Subject {
    Pod(String),
    Node(String),
}

impl Subject {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.split_once('/').filter(|(_, name)| !name.is_empty()) {
            Some(("pod" | "pods" | "po" | "Pod", name)) => Ok(Self::Pod(name.into())),
            Some(("node" | "nodes" | "no" | "Node", name)) => Ok(Self::Node(name.into())),
            _ => Err("expected pod/NAME, pod/NAMESPACE/NAME or node/NAME"),
        }
    }
}

impl Explain {
    pub(super) fn run(mut self, autoscaler: &Autoscaler) -> anyhow::Result<()> {
        self.sources.files.append(&mut self.more_files);
        let mut outlook = self.sources.decide(autoscaler)?;
        match (self.subject, self.pod_namespace) {
            (Subject::Node(name), _) => self.output.print(&outlook.explain_node(&name).map_err(BadInput::new)?),
            (Subject::Pod(name), Some(namespace)) if !name.contains('/') => {
                self.output.print(&outlook.explain_pod(&format!("{namespace}/{name}")).map_err(BadInput::new)?)
            }
            (Subject::Pod(name), _) => self.output.print(&outlook.explain_pod(&name).map_err(BadInput::new)?),
        }
    }
}
