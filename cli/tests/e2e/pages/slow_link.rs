//! A way to a node on which a round trip takes 200 ms.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

const ONE_WAY: Duration = Duration::from_millis(100);

pub struct SlowLink {
    pub url: String,
    _task: AbortOnDropHandle<()>,
}

impl SlowLink {
    pub async fn to(url: &str) -> Self {
        let (listener, node) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), url.replace("http://", ""));
        let url = format!("http://{}", listener.local_addr().unwrap());
        let task = tokio::spawn(async move {
            let mut directions = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let (from_client, to_client) = client.into_split();
                let (from_node, to_node) = TcpStream::connect(&node).await.unwrap().into_split();
                directions.spawn(carry(from_client, to_node));
                directions.spawn(carry(from_node, to_client));
            }
        });
        Self { url, _task: AbortOnDropHandle::new(task) }
    }
}

async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> std::io::Result<()> {
    let mut buffer = vec![0; 1 << 20];
    while let length @ 1.. = from.read(&mut buffer).await? {
        tokio::time::sleep(ONE_WAY).await;
        to.write_all(&buffer[..length]).await?;
    }
    Ok(())
}
