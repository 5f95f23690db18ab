//! The API's verbs, on any serde type. Use [`serde_json::Value`] to keep unknown fields, and
//! [`serde::de::IgnoredAny`] to discard an answer.

use std::fmt::Display;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::client::{Client, Request};
use crate::error::{ApiError, Failure, Verb};
use crate::resource::{Resource, Target};
use crate::watch::{Encoding, Freshness, Json, Listing};

const ATTEMPTS_ON_CONFLICT: usize = 5;

impl Client {
    /// Reads one object.
    pub async fn get<T: DeserializeOwned>(&self, target: &Target) -> Result<T, ApiError> {
        self.call(Request::new(Verb::Get, target), target).await
    }

    /// Reads one object that may not exist.
    pub async fn find<T: DeserializeOwned>(&self, target: &Target) -> Result<Option<T>, ApiError> {
        match self.get(target).await {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    /// Reads a path that is no resource, such as `/version` or `/apis/apps/v1`.
    pub async fn get_path<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        self.call(Request::at(Verb::Get, Some(path.to_owned())), path).await
    }

    /// Reads a whole collection as it is now.
    pub async fn list<T: DeserializeOwned>(&self, target: &Target) -> Result<Vec<T>, ApiError> {
        let mut items = Vec::new();
        self.list_each(target, &Json, |item| serde_json::from_slice(item).map(|item| items.push(item))).await?;
        Ok(items)
    }

    /// Hands each object of a collection to `visit`, undecoded, holding one page at a time. The whole list counts as
    /// one request against the rate limit.
    pub async fn list_each<E: Display>(
        &self,
        target: &Target,
        encoding: &dyn Encoding,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), ApiError> {
        let mut listing = Listing::new(self, target, encoding, Freshness::Current);
        while listing.step(|object| visit(object).map_err(|error| error.to_string())).await?.is_none() {}
        Ok(())
    }

    /// Adds an object to a collection.
    pub async fn create<T: DeserializeOwned>(&self, target: &Target, object: &impl Serialize) -> Result<T, ApiError> {
        self.write(Request::new(Verb::Create, target), target, object).await
    }

    /// Replaces an object. The server refuses with a conflict if the object's `resourceVersion` is out of date.
    pub async fn update<T: DeserializeOwned>(&self, target: &Target, object: &impl Serialize) -> Result<T, ApiError> {
        self.write(Request::new(Verb::Update, target), target, object).await
    }

    /// Applies a JSON merge patch (RFC 7386).
    pub async fn merge_patch<T: DeserializeOwned>(
        &self,
        target: &Target,
        patch: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.patch("application/merge-patch+json", target, patch).await
    }

    /// Applies a JSON patch (RFC 6902).
    pub async fn json_patch<T: DeserializeOwned>(
        &self,
        target: &Target,
        patch: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.patch("application/json-patch+json", target, patch).await
    }

    /// Reads an object, lets `edit` change it, and writes it back if it did change, starting again after a conflict
    /// (five attempts in all). It needs no `patch` permission. Returns the object as it now stands.
    pub async fn modify(&self, target: &Target, mut edit: impl FnMut(&mut Value)) -> Result<Value, ApiError> {
        // Roles that may update a subresource such as `status` seldom may read it, and the object says the same.
        let mut whole = target.clone();
        whole.subresource = None;
        let mut attempts = 1;
        loop {
            let before = Value::Object(self.get(&whole).await?);
            let mut after = before.clone();
            edit(&mut after);
            if after == before {
                return Ok(before);
            }
            match self.update(target, &after).await {
                Err(error) if error.is_conflict() && attempts < ATTEMPTS_ON_CONFLICT => attempts += 1,
                result => return result,
            }
        }
    }

    /// As [`modify`](Self::modify), but an object that does not exist is created, by editing one that has only its name.
    pub async fn modify_or_create(
        &self,
        collection: &Target,
        name: &str,
        mut edit: impl FnMut(&mut Value),
    ) -> Result<Value, ApiError> {
        match self.modify(&collection.clone().named(name), &mut edit).await {
            Err(error) if error.is_not_found() => {
                let mut object = json!({"metadata": {"name": name}});
                edit(&mut object);
                self.create(collection, &object).await
            }
            result => result,
        }
    }

    /// Deletes an object; with a `uid`, only if it is still that object. One that is already gone counts as deleted.
    pub async fn delete(&self, target: &Target, uid: Option<&str>) -> Result<(), ApiError> {
        let options = json!({"preconditions": {"uid": uid}});
        unless_gone(self.write(Request::new(Verb::Delete, target), target, &options).await)
    }

    /// Evicts a pod, within its disruption budgets ([`ApiError::is_too_many_requests`] when they say no). A pod that is
    /// already gone counts as evicted, as does one whose name has passed to a pod with another `uid`.
    pub async fn evict(
        &self,
        namespace: &str,
        name: &str,
        uid: Option<&str>,
        grace_seconds: Option<i64>,
    ) -> Result<(), ApiError> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": namespace, "name": name},
            "deleteOptions": {"gracePeriodSeconds": grace_seconds, "preconditions": {"uid": uid}},
        });
        let pod = Resource::PODS.namespace(namespace).named(name);
        match self.create(&pod.clone().subresource("eviction"), &eviction).await {
            // A conflict can also come from contention on the budget, so look at the pod itself.
            Err(error) if error.is_conflict() && uid.is_some() => {
                let current: Option<Value> = self.find(&pod).await?;
                if current.is_some_and(|pod| pod["metadata"]["uid"].as_str() == uid) { Err(error) } else { Ok(()) }
            }
            result => unless_gone(result),
        }
    }

    /// Asks the server whether this client has a permission. The question stores nothing, so no guard withholds it.
    pub async fn may(&self, verb: Verb, target: &Target) -> Result<bool, ApiError> {
        const REVIEWS: Resource = Resource::new("authorization.k8s.io", "v1", "selfsubjectaccessreviews");
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "verb": verb.as_str(),
                "group": target.resource.group,
                "resource": target.resource.plural,
                "subresource": target.subresource,
                "namespace": target.namespace,
                "name": target.name,
            }},
        });
        let answer: Value = self.unguarded().create(&REVIEWS.all(), &review).await?;
        Ok(answer["status"]["allowed"] == true)
    }

    async fn patch<T: DeserializeOwned>(
        &self,
        content_type: &'static str,
        target: &Target,
        patch: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.write(Request { content_type, ..Request::new(Verb::Patch, target) }, target, patch).await
    }

    async fn write<T: DeserializeOwned>(
        &self,
        request: Request<'_>,
        target: &Target,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        let withheld =
            |error: serde_json::Error| ApiError::new(request.verb, target, Failure::Withheld(error.to_string()));
        let body = serde_json::to_vec(body).map_err(withheld)?;
        self.call(Request { body, ..request }, target).await
    }

    async fn call<T: DeserializeOwned>(&self, request: Request<'_>, about: impl Display + Copy) -> Result<T, ApiError> {
        let verb = request.verb;
        let answer = self.exchange(request, about).await?;
        serde_json::from_slice(&answer).map_err(|error| ApiError::new(verb, about, Failure::malformed(error)))
    }
}

fn unless_gone(result: Result<IgnoredAny, ApiError>) -> Result<(), ApiError> {
    match result {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}
