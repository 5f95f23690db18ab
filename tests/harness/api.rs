//! The Kubernetes API as plain JSON.

use anyhow::{Context, Result};
use http::{Method, Request, header::CONTENT_TYPE};
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

/// An administrator's access to one cluster.
#[derive(Clone)]
pub(crate) struct Api(pub(crate) kube::Client);

impl Api {
    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, None).await
    }

    /// The object at `path`, if there is one.
    pub(crate) async fn find(&self, path: &str) -> Result<Option<Value>> {
        match self.get(path).await {
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404) => {
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    /// The items of a collection such as `/api/v1/pods`, each with its `apiVersion` and `kind`.
    pub(crate) async fn list(&self, path: &str) -> Result<Vec<Value>> {
        let list = self.get(path).await?;
        let mut items = list["items"].as_array().cloned().unwrap_or_default();
        for item in &mut items {
            item["apiVersion"] = list["apiVersion"].clone();
            item["kind"] = json!(text(&list["kind"]).trim_end_matches("List"));
        }
        Ok(items)
    }

    /// Creates an object, and gives it the `status` that it has, which the API server would drop.
    pub(crate) async fn create(&self, object: Value) -> Result<Value> {
        let created = self.call(Method::POST, &collection_of(&object), Some(&object)).await?;
        match object.get("status") {
            Some(status) if object["kind"] != "Node" => self.set_status(&created, status.clone()).await,
            _ => Ok(created),
        }
    }

    /// Applies a JSON merge patch.
    pub(crate) async fn patch(&self, path: &str, patch: Value) -> Result<Value> {
        self.call(Method::PATCH, path, Some(&patch)).await
    }

    /// Merges `status` into an object's status.
    pub(crate) async fn set_status(&self, object: &Value, status: Value) -> Result<Value> {
        self.patch(&format!("{}/status", path_of(object)), json!({ "status": status })).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<Value> {
        self.call(Method::DELETE, path, None).await
    }

    pub(crate) async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        let request = Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content_type).body(body)?;
        self.0.request(request).await.with_context(|| format!("{method} {path}"))
    }
}

/// Where the API serves an object.
pub(crate) fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), text(&object["metadata"]["name"]))
}

fn collection_of(object: &Value) -> String {
    let version = text(&object["apiVersion"]);
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "", text(&object["kind"]))).plural;
    format!("/{root}/{version}{scope}/{plural}")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
