//! The server's side of each call.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use core_types::Name;
use k8s_objects::{Decoder, node_to_protobuf};
use prost::Message;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::{Code, Request, Response, Status};
use tonic_prost::ProstCodec;

use super::{Fault, GPU_LABEL, GROUP_LABEL, Group, Offer, State, WireFormat, provider_id};
use crate::grpc::messages::{self, *};
use crate::roster::lock;

type Shared = Arc<Mutex<State>>;

pub(super) async fn answer(state: Shared, request: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
    let path = request.uri().path().to_owned();
    let (service, method) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
    *lock(&state).calls.entry(method.into()).or_default() += 1;
    let call = Call { state, request };
    Ok(match (service, method) {
        (PROVIDER_SERVICE, "Refresh" | "Cleanup" | "GetAvailableGPUTypes") => call.with(|_, ()| Ok(())).await,
        (PROVIDER_SERVICE, "GPULabel") => call.with(|_, ()| Ok(Text::from(GPU_LABEL))).await,
        (PROVIDER_SERVICE, "NodeGroups") => call.with(State::list).await,
        (PROVIDER_SERVICE, "NodeGroupForNode") => call.with(State::group_of).await,
        (PROVIDER_SERVICE, "NodeGroupTargetSize") => call.with(State::target).await,
        (PROVIDER_SERVICE, "NodeGroupIncreaseSize" | "NodeGroupDecreaseTargetSize") => call.with(State::resize).await,
        (PROVIDER_SERVICE, "NodeGroupDeleteNodes") => call.with(State::delete).await,
        (PROVIDER_SERVICE, "NodeGroupNodes") => call.with(State::instances).await,
        (PROVIDER_SERVICE, "NodeGroupTemplateNodeInfo") => call.with(State::template).await,
        (PROVIDER_SERVICE, "NodeGroupGetOptions") => call.with(State::options).await,
        (PROVIDER_SERVICE, "PricingNodePrice") => call.with(State::node_price).await,
        (PROVIDER_SERVICE, "PricingPodPrice") => call.with(State::pod_price).await,
        (EXPANDER_SERVICE, "BestOptions") => call.with(State::best_options).await,
        _ => Status::unimplemented(path).into_http(),
    })
}

struct Call {
    state: Shared,
    request: http::Request<Body>,
}

impl Call {
    async fn with<Question: Message + Default + 'static, Reply: Message + 'static>(
        self,
        handle: fn(&mut State, Question) -> Result<Reply, Status>,
    ) -> http::Response<Body> {
        let service = tower::service_fn(move |request: Request<Question>| {
            let reply = handle(&mut lock(&self.state), request.into_inner());
            async move {
                if reply.as_ref().is_err_and(|status| status.code() == Code::DeadlineExceeded) {
                    std::future::pending::<()>().await;
                }
                reply.map(Response::new)
            }
        });
        Grpc::new(ProstCodec::default()).unary(service, self.request).await
    }
}

fn describe(group: &Group) -> messages::Group {
    messages::Group { id: group.id.to_string(), min: group.min.cast_signed(), max: group.max.cast_signed() }
}

fn undecodable(error: k8s_objects::Error) -> Status {
    Status::invalid_argument(error.to_string())
}

impl State {
    fn by_format<T>(&self, old: T, new: T) -> T {
        if self.wire_format == WireFormat::Old { old } else { new }
    }

    fn group(&mut self, id: &str) -> Result<&mut Group, Status> {
        let group = self.groups.get_mut(id).ok_or_else(|| Status::not_found(format!("there is no group {id}")))?;
        match group.fault {
            Some(Fault::Unreadable) => Err(Status::internal("the group cannot be read")),
            Some(Fault::Hangs) => Err(Status::deadline_exceeded("never sent")),
            _ => Ok(group),
        }
    }

    fn changeable_group(&mut self, id: &str) -> Result<&mut Group, Status> {
        let group = self.group(id)?;
        if group.fault == Some(Fault::RefusesChanges) {
            Err(Status::resource_exhausted("quota exceeded"))
        } else {
            Ok(group)
        }
    }

    fn list(&mut self, (): ()) -> Result<Groups, Status> {
        let listed = self.groups.values().filter(|group| group.fault != Some(Fault::Unlisted));
        Ok(Groups { groups: listed.map(describe).collect() })
    }

    fn group_of(&mut self, request: AboutNode) -> Result<GroupOfNode, Status> {
        let id = request.node.unwrap_or_default().provider_id;
        let has_it = |group: &&Group| group.running.iter().chain(&group.starting).any(|name| provider_id(name) == id);
        Ok(GroupOfNode { group: self.groups.values().find(has_it).map(describe) })
    }

    fn target(&mut self, id: Text) -> Result<Size, Status> {
        Ok(Size { size: self.group(&id.text)?.target().cast_signed() })
    }

    /// Like a real cloud, it ends running machines if the target leaves no room for them.
    fn resize(&mut self, Resize { delta, id }: Resize) -> Result<(), Status> {
        let group = self.changeable_group(&id)?;
        group.request(delta.max(0).unsigned_abs());
        let ended: Vec<_> =
            (delta..0).filter_map(|_| group.starting.pop().is_none().then(|| group.running.pop())?).collect();
        self.deleted.extend(ended);
        self.resizes.push((id.into(), delta));
        Ok(())
    }

    fn delete(&mut self, Delete { nodes, id }: Delete) -> Result<(), Status> {
        let group = self.changeable_group(&id)?;
        let named = |name: &mut Name| nodes.iter().any(|node| node.provider_id == provider_id(name));
        let deleted: Vec<_> = group.running.extract_if(.., named).chain(group.starting.extract_if(.., named)).collect();
        self.deleted.extend(deleted);
        Ok(())
    }

    fn instances(&mut self, id: Text) -> Result<Instances, Status> {
        let group = self.group(&id.text)?;
        let error = (group.fault == Some(Fault::OutOfStock)).then(|| ErrorInfo {
            code: "STOCKOUT".into(),
            message: "no capacity".into(),
            class: OUT_OF_RESOURCES,
        });
        let running = group.running.iter().map(|name| (name, InstanceStatus { state: RUNNING, error: None }));
        let starting =
            group.starting.iter().map(|name| (name, InstanceStatus { state: CREATING, error: error.clone() }));
        let all =
            running.chain(starting).map(|(name, status)| Instance { id: provider_id(name), status: Some(status) });
        let limit = if let Some(Fault::ListsOnly(limit)) = group.fault { limit } else { usize::MAX };
        Ok(Instances { instances: all.take(limit).collect() })
    }

    fn template(&mut self, id: Text) -> Result<Template, Status> {
        let node = prost::bytes::Bytes::from(node_to_protobuf(&self.group(&id.text)?.template));
        Ok(self.by_format(
            Template { old_node: node.clone(), ..Template::default() },
            Template { node, ..Template::default() },
        ))
    }

    fn options(&mut self, request: OptionsRequest) -> Result<OptionsReply, Status> {
        let both = Options::from(self.group(&request.id)?.options.as_ref().ok_or_else(|| Status::unimplemented(""))?);
        let old = Options { unneeded: None, unready: None, provision: None, ..both.clone() };
        let new = Options { old_unneeded: None, old_unready: None, old_provision: None, ..both };
        Ok(OptionsReply { options: Some(self.by_format(old, new)) })
    }

    fn hours(&self, old: [Option<Time>; 2], new: [Option<Time>; 2]) -> f64 {
        let [start, end] = self.by_format(old, new).map(Option::unwrap_or_default);
        (end.seconds - start.seconds) as f64 / 3600.0
    }

    fn node_price(&mut self, request: AboutNode) -> Result<Price, Status> {
        let hours = self.hours([request.old_start, request.old_end], [request.start, request.end]);
        let id = request.node.unwrap_or_default().labels.remove(GROUP_LABEL).unwrap_or_default();
        Ok(Price { price: hours * self.group(&id)?.price.ok_or_else(|| Status::unimplemented(""))? })
    }

    fn pod_price(&mut self, request: AboutPod) -> Result<Price, Status> {
        let hours = self.hours([request.old_start, request.old_end], [request.start, request.end]);
        let pod =
            Decoder::default().pod_from_protobuf(&self.by_format(request.old_pod, request.pod)).map_err(undecodable)?;
        let cores = pod.shape.requests.cpu as f64 / 1000.0;
        Ok(Price { price: hours * cores * self.core_price.ok_or_else(|| Status::unimplemented(""))? })
    }

    fn best_options(&mut self, request: ExpansionOptions) -> Result<ExpansionOptions, Status> {
        let (decoder, mut templates) = (Decoder::default(), self.by_format(request.old_templates, request.templates));
        let offers = request.options.into_iter().map(|ExpansionOption { group, node_count, old_pods, pods }| {
            let template = decoder.node_from_protobuf(&templates.remove(&group).unwrap_or_default())?;
            let pods = self
                .by_format(old_pods, pods)
                .iter()
                .map(|pod| decoder.pod_from_protobuf(pod))
                .collect::<Result<_, _>>()?;
            Ok(Offer { group: group.into(), node_count, template, pods })
        });
        self.offers = offers.collect::<Result<_, _>>().map_err(undecodable)?;
        let best = self.best_groups.iter().map(|id| ExpansionOption { group: id.to_string(), ..Default::default() });
        Ok(ExpansionOptions { options: best.collect(), ..ExpansionOptions::default() })
    }
}
