//! Closing a client blocks, and for long while a broker is away.

use std::thread;

pub fn close_in_background(client: impl Send + 'static) {
    // If there is no thread to be had, the closure is dropped, and with it the client.
    let _ = thread::Builder::new().name("kafka-closing".into()).spawn(move || drop(client));
}
