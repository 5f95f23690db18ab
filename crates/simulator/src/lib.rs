//! Plays the autoscaler against a simulated cluster in virtual time.
