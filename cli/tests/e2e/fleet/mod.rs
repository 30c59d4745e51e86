//! Many nodes behind HAProxy, and what operators watch.
