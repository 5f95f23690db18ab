//! The client against a scripted server, over real HTTP.

mod election;
mod events;
mod protobuf;
mod requests;
mod server;
mod watch;
