//! The whole autoscaler, with a provider of your own: a rack of like machines that are switched on and off.
//!
//! A machine should run while the folder holds a file of its name, and its kubelet has `--provider-id=rack://<name>`.
//!
//! `cargo run --example custom_provider -- --cloud-provider=rack --cloud-config=FOLDER --kubeconfig=FILE`

use std::{io, path::PathBuf, sync::Arc};

use autoscaler::{
    Autoscaler, ProviderFlags,
    anyhow::{Context, Result},
    async_trait,
    core_types::{
        Cloud, CloudError, CloudProvider, CloudReader, GIB, Instance, Machine, Node, NodeGroup, Refresh, Resources,
    },
};

const SLOTS: u32 = 8;

struct Rack {
    folder: PathBuf,
}

impl Rack {
    async fn connect(flags: ProviderFlags) -> Result<Self> {
        let folder = flags.config.filter(|path| path.is_dir()).context("--cloud-config must name a folder")?;
        Ok(Self { folder })
    }

    /// The id and the file of each machine that is on, or of each that is off.
    fn machines(&self, on: bool) -> Result<Vec<(String, PathBuf)>, CloudError> {
        let mut machines = Vec::new();
        for name in (0..SLOTS).map(|slot| format!("slot-{slot}")) {
            let file = self.folder.join(&name);
            if file.try_exists().map_err(failed)? == on {
                machines.push((format!("rack://{name}"), file));
            }
        }
        Ok(machines)
    }
}

fn failed(error: io::Error) -> CloudError {
    CloudError::Failed(error.to_string())
}

#[async_trait]
impl CloudReader for Rack {
    async fn refresh(&self, request: Refresh<'_>) -> Result<Cloud, CloudError> {
        let instances: Vec<_> = self.machines(true)?.into_iter().map(|(id, _)| Instance::running(id)).collect();
        let template = Node::new("template", Resources::new(16_000, 64 * GIB).with_pods(110));
        let group = NodeGroup {
            target: instances.len() as u32,
            instances,
            template: Some(Arc::new(template.into())),
            options: request.defaults.clone(),
            ..NodeGroup::new("rack", 0, SLOTS)
        };
        Ok(Cloud { read_at: request.now, groups: vec![group], ..Cloud::default() })
    }
}

#[async_trait]
impl CloudProvider for Rack {
    async fn increase(&self, _group: &str, count: u32) -> Result<(), CloudError> {
        let off = self.machines(false)?;
        let chosen = off.get(..count as usize).ok_or(CloudError::Refused("the rack is full".into()))?;
        chosen.iter().try_for_each(|(_, file)| std::fs::write(file, "")).map_err(failed)
    }

    async fn decrease(&self, _group: &str, _count: u32) -> Result<(), CloudError> {
        Err(CloudError::Refused("every machine that was asked for exists".into()))
    }

    async fn delete(&self, _group: &str, machines: &[Machine], _force: bool) -> Result<(), CloudError> {
        let on = self.machines(true)?;
        let file_of = |machine: &Machine| {
            let known = on.iter().find(|(id, _)| *machine.id() == **id);
            known.map(|(_, file)| file).ok_or_else(|| CloudError::Refused(format!("{} is not on", machine.id())))
        };
        let files: Vec<_> = machines.iter().map(file_of).collect::<Result<_, _>>()?;
        files.into_iter().try_for_each(std::fs::remove_file).map_err(failed)
    }
}

fn main() -> std::process::ExitCode {
    Autoscaler::new().cloud_provider("rack", Rack::connect).run()
}
