//! A random cluster, small and varied enough that every filter often has the last word.

use serde_json::{Value, json};

const NODES: usize = 20;
const RUNNING_PODS: usize = 70;
const PENDING_PODS: usize = 300;
const CLAIMS: usize = 30;
const SPARE_VOLUMES: usize = 10;

const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
const DRIVER: &str = "disk.example.com";
const NAMESPACES: [&str; 2] = ["one", "two"];
const ZONES: [&str; 3] = ["z1", "z2", "z3"];
const APPS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

pub(super) struct Generator(fastrand::Rng);

fn object(version: &str, kind: &str, metadata: Value, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"], rest["metadata"]) = (json!(version), json!(kind), metadata);
    rest
}

fn storage(kind: &str, name: &str, rest: Value) -> Value {
    object("storage.k8s.io/v1", kind, json!({"name": name}), rest)
}

/// Appends to an array that may not be there yet.
fn push(array: &mut Value, item: Value) {
    match array.as_array_mut() {
        Some(array) => array.push(item),
        None => *array = json!([item]),
    }
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    fn one_in(&mut self, odds: u8) -> bool {
        self.0.u8(..odds) == 0
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.0.usize(..options.len())].clone()
    }

    /// One of the items of a JSON array.
    fn any(&mut self, options: Value) -> Value {
        self.pick(options.as_array().expect("an array"))
    }

    fn some(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.0.usize(1..=most)).map(|_| make(self)).collect()
    }

    fn node_name(&mut self) -> String {
        format!("n{}", self.0.usize(..NODES))
    }

    /// Every object, in an order in which they can be created.
    pub(super) fn cluster(&mut self) -> Vec<Value> {
        let namespace = |name| object("v1", "Namespace", json!({"name": name, "labels": {"team": name}}), json!({}));
        let mut objects = NAMESPACES.map(namespace).to_vec();
        (0..NODES).for_each(|index| objects.extend(self.node(index)));
        objects.extend(self.storage_classes());
        (0..CLAIMS).for_each(|index| objects.extend(self.claim(index)));
        (0..SPARE_VOLUMES).for_each(|index| objects.push(self.spare_volume(index)));
        (0..RUNNING_PODS).for_each(|index| objects.push(self.running_pod(index)));
        (0..PENDING_PODS).for_each(|index| objects.push(self.pending_pod(index)));
        objects
    }

    /// Whether to delete an object again. With no kubelet to finish the job, a running pod stays terminating.
    pub(super) fn is_terminating(&mut self, object: &Value) -> bool {
        (object["spec"]["nodeName"].is_string() && self.one_in(8))
            || (object["kind"] == "PersistentVolumeClaim" && self.one_in(25))
    }

    fn node(&mut self, index: usize) -> [Value; 2] {
        let name = format!("n{index}");
        let mut labels = json!({HOST: name, "generation": self.any(json!(["3", "5", "7", "old"]))});
        if index != 2 {
            labels[ZONE] = json!(self.pick(&ZONES));
        }
        if !self.one_in(4) {
            labels["rack"] = self.any(json!(["r1", "r2", "r3", "r4"]));
        }
        let mut spec = json!({"unschedulable": index == 0});
        if index % 5 == 1 {
            let effect = self.pick(&["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
            spec["taints"] =
                json!([{"key": self.pick(&["team", "spot"]), "value": self.pick(&["", "x"]), "effect": effect}]);
        }
        let size = json!({
            "cpu": self.pick(&["2", "3920m", "8"]), "memory": self.pick(&["4Gi", "7.5Gi", "16G"]),
            "pods": self.pick(&["4", "110", "110", "110"]), "ephemeral-storage": "10Gi",
            "example.com/fpga": self.pick(&["0", "1", "3"]), "hugepages-2Mi": self.pick(&["0", "8Mi"]),
        });
        let mut driver = json!({"name": DRIVER, "nodeID": name});
        if !self.one_in(4) {
            driver["allocatable"] = json!({"count": self.0.u8(..4)});
        }
        let rest = json!({"spec": spec, "status": {"capacity": size, "allocatable": size}});
        [
            storage("CSINode", &name, json!({"spec": {"drivers": [driver]}})),
            object("v1", "Node", json!({"name": name, "labels": labels}), rest),
        ]
    }

    fn storage_classes(&mut self) -> Vec<Value> {
        let class = |name, provisioner, topologies: Value| {
            let mode = if name == "immediate" { "Immediate" } else { "WaitForFirstConsumer" };
            let rest = json!({"provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": topologies});
            storage("StorageClass", name, rest)
        };
        let mut objects = vec![
            class("immediate", DRIVER, json!([])),
            class("anywhere", DRIVER, json!([])),
            class("zonal", DRIVER, json!([{"matchLabelExpressions": [{"key": ZONE, "values": ["z1", "z2"]}]}])),
            class("local", "kubernetes.io/no-provisioner", json!([])),
            class("tracked", "lvm.example.com", json!([])),
            storage("CSIDriver", "lvm.example.com", json!({"spec": {"storageCapacity": true}})),
        ];
        for zone in &ZONES[..2] {
            let rest = json!({
                "storageClassName": "tracked", "nodeTopology": {"matchLabels": {ZONE: zone}},
                "capacity": self.pick(&["2Gi", "9Gi"]), "maximumVolumeSize": self.pick(&[None, Some("1Gi")]),
            });
            objects.push(object(
                "storage.k8s.io/v1",
                "CSIStorageCapacity",
                json!({"name": zone, "namespace": "one"}),
                rest,
            ));
        }
        objects
    }

    fn volume(&mut self, name: &str, class: &str) -> Value {
        let spec = json!({
            "storageClassName": class, "capacity": {"storage": self.pick(&["1Gi", "2Gi", "5Gi"])},
            "accessModes": ["ReadWriteOnce"], "csi": {"driver": DRIVER, "volumeHandle": name},
        });
        let mut volume = object("v1", "PersistentVolume", json!({"name": name}), json!({"spec": spec}));
        let zones = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [self.pick(&ZONES)]}]});
        match self.0.u8(..6) {
            0 | 1 => volume["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [zones]}}),
            2 => {
                volume["spec"]["nodeAffinity"] =
                    json!({"required": {"nodeSelectorTerms": self.some(2, Self::node_term)}})
            }
            3 | 4 => {
                volume["metadata"]["labels"] = json!({self.pick(&[ZONE, BETA_ZONE]): self.pick(&["z1", "z2__z3"])})
            }
            _ => {}
        }
        volume
    }

    fn spare_volume(&mut self, index: usize) -> Value {
        let class = self.pick(&["local", "local", "local", "zonal"]);
        let mut volume = self.volume(&format!("spare{index}"), class);
        volume["status"] = json!({"phase": if self.one_in(6) { "Released" } else { "Available" }});
        match self.0.u8(..8) {
            0 => volume["spec"]["volumeMode"] = json!("Block"),
            1 => volume["spec"]["claimRef"] = json!({"namespace": "one", "name": self.claim_name()}),
            2 | 3 => volume["metadata"]["labels"]["speed"] = json!("fast"),
            _ => {}
        }
        volume
    }

    fn claim_name(&mut self) -> String {
        format!("claim{}", self.0.usize(..=CLAIMS))
    }

    fn claim_spec(&mut self, class: &str) -> Value {
        let mode = if self.one_in(7) { "ReadWriteOncePod" } else { "ReadWriteOnce" };
        let size = self.pick(&["1Gi", "2Gi", "3Gi"]);
        json!({"storageClassName": class, "accessModes": [mode], "resources": {"requests": {"storage": size}}})
    }

    /// A claim, and its volume if it is bound.
    fn claim(&mut self, index: usize) -> Vec<Value> {
        let name = format!("claim{index}");
        let class = ["immediate", "anywhere", "zonal", "local", "tracked", "local", "tracked"][index % 7];
        let metadata = json!({"name": name, "namespace": "one"});
        let mut claim =
            object("v1", "PersistentVolumeClaim", metadata.clone(), json!({"spec": self.claim_spec(class)}));
        if index < CLAIMS / 2 {
            let mut volume = self.volume(&name, class);
            (volume["spec"]["claimRef"], volume["status"]) = (metadata, json!({"phase": "Bound"}));
            claim["spec"]["volumeName"] = json!(name);
            if !self.one_in(15) {
                claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
            }
            return vec![volume, claim];
        }
        match self.0.u8(..8) {
            0 => claim["metadata"]["annotations"] = json!({"volume.kubernetes.io/selected-node": self.node_name()}),
            1 => claim["spec"]["selector"] = json!({"matchLabels": {"speed": "fast"}}),
            _ => {}
        }
        vec![claim]
    }

    /// What the controller of ephemeral volumes would make for a pod that now has its uid, or now and then would not.
    pub(super) fn ephemeral_claims(&mut self, pod: &Value) -> Vec<Value> {
        let (metadata, volumes) = (&pod["metadata"], pod["spec"]["volumes"].as_array().into_iter().flatten());
        let claim = |volume: &Value| {
            let name = [&metadata["name"], &volume["name"]].map(|part| part.as_str().unwrap_or_default()).join("-");
            let uid = if self.one_in(5) { &json!("another") } else { &metadata["uid"] };
            let owner =
                json!({"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": uid, "controller": true});
            let metadata = json!({"name": name, "namespace": metadata["namespace"], "ownerReferences": [owner]});
            object(
                "v1",
                "PersistentVolumeClaim",
                metadata,
                json!({"spec": volume["ephemeral"]["volumeClaimTemplate"]["spec"]}),
            )
        };
        volumes.filter(|volume| volume["ephemeral"].is_object()).map(claim).collect()
    }

    fn pod(&mut self, name: String) -> Value {
        let labels = json!({"app": self.pick(&APPS), "version": self.pick(&["v1", "v2"])});
        let metadata = json!({"name": name, "namespace": NAMESPACES[usize::from(self.one_in(5))], "labels": labels});
        object("v1", "Pod", metadata, json!({"spec": {"containers": [{"name": "main", "image": "app"}]}}))
    }

    fn running_pod(&mut self, index: usize) -> Value {
        let mut pod = self.pod(format!("running{index}"));
        pod["spec"]["nodeName"] = json!(self.node_name());
        match self.0.u8(..12) {
            0..3 => self.add_resources(&mut pod["spec"]),
            3 | 4 => self.add_port(&mut pod["spec"]),
            5 | 6 => self.add_claims(&mut pod),
            7 | 8 => self.add_inline_disk(&mut pod["spec"]),
            9 => self.add_resize(&mut pod),
            _ => {
                let term = self.pod_term(&[HOST, HOST, HOST, "rack"]);
                pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                    json!([term]);
            }
        }
        pod
    }

    fn pending_pod(&mut self, index: usize) -> Value {
        const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
        let mut pod = self.pod(format!("pending{index}"));
        let mut features: Vec<_> = (0..11).collect();
        self.0.shuffle(&mut features);
        for feature in &features[..self.0.usize(1..4)] {
            let spec = &mut pod["spec"];
            match feature {
                0 => self.add_resources(spec),
                1 => self.add_port(spec),
                2 => self.add_inline_disk(spec),
                3 | 4 => self.add_claims(&mut pod),
                5 => spec["tolerations"] = self.some(2, Self::toleration),
                6 if self.one_in(3) => {
                    spec["nodeSelector"] = self.any(json!([{ZONE: "z1"}, {"generation": "5", "rack": "r1"}]))
                }
                6 => spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = self.some(2, Self::node_term),
                7 => {
                    spec["affinity"]["podAffinity"][REQUIRED] =
                        self.some(2, |this| this.pod_term(&[HOST, ZONE, "rack"]))
                }
                8 => {
                    spec["affinity"]["podAntiAffinity"][REQUIRED] =
                        self.some(2, |this| this.pod_term(&[HOST, HOST, ZONE, "rack"]))
                }
                _ => spec["topologySpreadConstraints"] = self.spread(),
            }
        }
        pod
    }

    fn requests(&mut self) -> Value {
        let mut requests =
            json!({"cpu": self.pick(&["0", "100m", "0.5", "1", "2"]), "memory": self.pick(&["0", "1Gi", "3G"])});
        let mut limits = json!({});
        if self.one_in(3) {
            let (name, amount) =
                self.pick(&[("example.com/fpga", "1"), ("hugepages-2Mi", "4Mi"), ("ephemeral-storage", "6Gi")]);
            (requests[name], limits[name]) = (json!(amount), json!(amount));
        }
        json!({"requests": requests, "limits": limits})
    }

    fn add_resources(&mut self, spec: &mut Value) {
        if self.one_in(6) {
            spec["resources"]["requests"] = self.any(json!([{"cpu": "1900m"}, {"cpu": "1", "memory": "4Gi"}]));
            return;
        }
        spec["containers"][0]["resources"] = self.requests();
        for index in 0..self.pick(&[0, 0, 1, 2, 3]) {
            let restart = self.pick(&[None, Some("Always")]);
            let container = json!({"name": format!("init{index}"), "image": "app", "restartPolicy": restart, "resources": self.requests()});
            push(&mut spec["initContainers"], container);
        }
    }

    /// A pod whose kubelet has not caught up with a change of its requests.
    fn add_resize(&mut self, pod: &mut Value) {
        let [wanted, allocated, actual] = [(); 3].map(|()| json!({"cpu": self.pick(&["500m", "1500m", "3"])}));
        pod["spec"]["containers"][0]["resources"]["requests"] = wanted;
        pod["status"] = json!({
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": self.pick(&["Deferred", "Infeasible"])}],
            "containerStatuses": [{
                "name": "main", "image": "app", "imageID": "app", "ready": true, "restartCount": 0,
                "allocatedResources": allocated, "resources": {"requests": actual},
            }],
        });
    }

    fn add_port(&mut self, spec: &mut Value) {
        let ports = json!([{
            "containerPort": 80, "hostPort": self.pick(&[0, 80, 80, 80, 81]), "protocol": self.pick(&["TCP", "TCP", "UDP"]),
            "hostIP": self.pick(&["", "", "0.0.0.0", "192.0.2.1", "192.0.2.2"]),
        }]);
        if self.one_in(4) {
            let restart = self.pick(&[None, Some("Always")]);
            push(
                &mut spec["initContainers"],
                json!({"name": "proxy", "image": "app", "restartPolicy": restart, "ports": ports}),
            );
        } else {
            spec["containers"][0]["ports"] = ports;
        }
    }

    fn add_inline_disk(&mut self, spec: &mut Value) {
        let (read_only, monitors) = (self.one_in(2), self.any(json!([["m1"], ["m1", "m2"], ["m2"]])));
        let disk = self.any(json!([
            {"name": "inline", "awsElasticBlockStore": {"volumeID": "vol-1", "readOnly": read_only}},
            {"name": "inline", "gcePersistentDisk": {"pdName": "disk", "readOnly": read_only}},
            {"name": "inline", "iscsi": {"targetPortal": "portal", "iqn": "iqn.2001-04.com.example:a", "lun": 0, "readOnly": read_only}},
            {"name": "inline", "rbd": {"monitors": monitors, "image": "image", "readOnly": read_only}},
        ]));
        push(&mut spec["volumes"], disk);
    }

    fn add_claims(&mut self, pod: &mut Value) {
        pod["metadata"]["namespace"] = json!("one");
        let volumes = &mut pod["spec"]["volumes"];
        let name = format!("data{}", volumes.as_array().map_or(0, Vec::len));
        if self.one_in(8) {
            let template = json!({"volumeClaimTemplate": {"spec": self.claim_spec("zonal")}});
            push(volumes, json!({"name": name, "ephemeral": template}));
        } else {
            push(volumes, json!({"name": name, "persistentVolumeClaim": {"claimName": self.claim_name()}}));
        }
    }

    fn toleration(&mut self) -> Value {
        let key = self.pick(&["", "team", "spot", "node.kubernetes.io/unschedulable"]);
        let effect = self.pick(&["", "", "NoSchedule", "NoExecute"]);
        if key.is_empty() || self.one_in(2) {
            json!({"key": key, "operator": "Exists", "effect": effect})
        } else {
            json!({"key": key, "value": self.pick(&["", "x"]), "effect": effect})
        }
    }

    fn node_term(&mut self) -> Value {
        let expression = |this: &mut Self| {
            this.any(json!([
                {"key": ZONE, "operator": "In", "values": ["z1", "z3"]}, {"key": "rack", "operator": "NotIn", "values": ["r1"]},
                {"key": "rack", "operator": "Exists"}, {"key": "rack", "operator": "DoesNotExist"},
                {"key": "generation", "operator": "Gt", "values": ["3"]}, {"key": "generation", "operator": "Lt", "values": ["7"]},
            ]))
        };
        match self.0.u8(..10) {
            0 => json!({}),
            1 | 2 => {
                let operator = self.pick(&["In", "NotIn"]);
                json!({"matchFields": [{"key": "metadata.name", "operator": operator, "values": [self.node_name()]}]})
            }
            _ => json!({"matchExpressions": self.some(2, expression)}),
        }
    }

    /// A `labelSelector`, now and then narrowed by the pod's own version.
    fn selection(&mut self) -> Value {
        let [app, other] = [(); 2].map(|()| self.pick(&APPS));
        let mut selection = match self.0.u8(..16) {
            0 => return json!({}),
            1 => json!({"labelSelector": {}}),
            2 => json!({"labelSelector": {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [app]}]}}),
            3 | 4 => {
                json!({"labelSelector": {"matchExpressions": [{"key": "app", "operator": "In", "values": [app, other]}]}})
            }
            _ => json!({"labelSelector": {"matchLabels": {"app": app}}}),
        };
        if self.one_in(5) {
            selection["matchLabelKeys"] = json!(["version"]);
        }
        selection
    }

    fn pod_term(&mut self, keys: &[&str]) -> Value {
        let mut term = self.selection();
        term["topologyKey"] = json!(self.pick(keys));
        match self.0.u8(..8) {
            0 => term["namespaces"] = json!(["two"]),
            1 => term["namespaceSelector"] = json!({}),
            2 => term["namespaceSelector"] = json!({"matchLabels": {"team": self.pick(&NAMESPACES)}}),
            _ => {}
        }
        term
    }

    fn spread(&mut self) -> Value {
        let mut keys = [HOST, ZONE, "rack"];
        self.0.shuffle(&mut keys);
        let count = self.0.usize(1..=2);
        let constraint = |key: &&str| {
            let mut constraint = self.selection();
            let hard = !self.one_in(8);
            constraint["topologyKey"] = json!(key);
            constraint["maxSkew"] = json!(self.pick(&[1, 1, 2]));
            constraint["whenUnsatisfiable"] = json!(if hard { "DoNotSchedule" } else { "ScheduleAnyway" });
            constraint["minDomains"] = json!(self.pick(&[None, None, Some(3), Some(4)]).filter(|_| hard));
            for policy in ["nodeAffinityPolicy", "nodeTaintsPolicy"] {
                constraint[policy] = json!(self.pick(&[None, Some("Honor"), Some("Ignore")]));
            }
            constraint
        };
        keys[..count].iter().map(constraint).collect()
    }
}
