//! A loopback server that stands in for one of the stack's.

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

pub struct Proxy {
    pub address: String,
    _serving: AbortOnDropHandle<()>,
}

impl Proxy {
    /// `serve` is given each connection. Its failure only closes that one.
    pub async fn start<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = std::io::Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(serve(client));
            }
        });
        Self { address, _serving: AbortOnDropHandle::new(serving) }
    }

    /// Closes every connection at once.
    pub async fn dead() -> Self {
        Self::start(|_| async { Ok(()) }).await
    }
}
