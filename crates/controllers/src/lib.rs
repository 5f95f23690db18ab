//! Watches, leader election, HTTP endpoints and the control loops.
