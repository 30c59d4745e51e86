//! A proxy that stands between a deployment and its S3 server, and misbehaves on request.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rand::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::Deployment;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProxyMode {
    Faithful,
    /// Resets 15% of requests, half of them after they took effect, and answers 10% with 503 and 5% with 429.
    Flaky {
        seed: u64,
    },
    /// Holds every write until the conduct changes. Reads pass, so a worker goes as far as it can.
    StallsWrites,
    /// Answers 200 where the server refuses a conditional write.
    IgnoresConditions,
    /// Answers 503 to each Delta commit that the server has just taken.
    DisownsCommits,
}

/// What the proxy did to one request.
#[derive(Debug, Clone, Copy)]
pub enum Fault {
    ResetBefore,
    ResetAfter,
    Unavailable,
    Throttled,
    UnavailableAfter,
    Stalled,
}

pub struct S3Proxy {
    endpoint: String,
    shared: Arc<Shared>,
    _listening: AbortOnDropHandle<()>,
}

struct Shared {
    server: String,
    mode: watch::Sender<ProxyMode>,
    requests: AtomicU64,
    /// The first line of each request that has come, if they are being recorded.
    lines: Mutex<Option<Vec<String>>>,
    faults: [AtomicU64; Fault::Stalled as usize + 1],
}

impl S3Proxy {
    /// It starts out faithful.
    pub async fn before(deployment: &Deployment) -> Self {
        let endpoint = deployment.settings().s3.endpoint.expect("a cluster site");
        let shared = Arc::new(Shared {
            server: endpoint.trim_start_matches("http://").to_owned(),
            mode: watch::Sender::new(ProxyMode::Faithful),
            requests: AtomicU64::new(0),
            lines: Mutex::default(),
            faults: Default::default(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        Self { endpoint, _listening: AbortOnDropHandle::new(tokio::spawn(listen(listener, shared.clone()))), shared }
    }

    /// The same install, reaching S3 through this proxy.
    pub fn serving(&self, deployment: &Deployment) -> Deployment {
        deployment.with("s3.endpoint", &self.endpoint)
    }

    pub fn behave(&self, mode: ProxyMode) {
        self.shared.mode.send_replace(mode);
    }

    /// Returns the first line of each request since the last call, such as `PUT /bucket/name HTTP/1.1`.
    pub fn record_requests(&self) -> Vec<String> {
        self.shared.lines.lock().unwrap().replace(Vec::new()).unwrap_or_default()
    }

    pub fn count(&self, fault: Fault) -> u64 {
        self.shared.faults[fault as usize].load(Relaxed)
    }
}

async fn listen(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await.unwrap();
        connections.spawn(serve(client, shared.clone()));
        // A connection's error only means that one of its ends went away.
        while connections.try_join_next().is_some() {}
    }
}

/// S3's clients send a request only once they have the last reply, so replies can pass unparsed.
async fn serve(client: TcpStream, shared: Arc<Shared>) -> io::Result<()> {
    let server = TcpStream::connect(&shared.server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut client, mut server) = (BufReader::new(client), BufReader::with_capacity(64 << 10, server));
    loop {
        tokio::select! {
            reply = server.fill_buf() => {
                let length = reply?.len();
                if length == 0 {
                    return Ok(());
                }
                client.write_all(server.buffer()).await?;
                server.consume(length);
                continue;
            }
            request = client.fill_buf() => request?,
        };
        let request = read_request(&mut client).await?;
        let mode = *shared.mode.borrow();
        match shared.choose(mode, &request) {
            None => server.write_all(&request).await?,
            Some(Fault::ResetBefore) => return client.get_ref().set_zero_linger(),
            Some(Fault::ResetAfter) => {
                server.write_all(&request).await?;
                server.fill_buf().await?;
                return client.get_ref().set_zero_linger();
            }
            Some(Fault::Unavailable) => return answer(client, "503 Service Unavailable").await,
            Some(Fault::UnavailableAfter) => {
                server.write_all(&request).await?;
                if server.fill_buf().await?.starts_with(b"HTTP/1.1 200") {
                    return answer(client, "503 Service Unavailable").await;
                }
            }
            Some(Fault::Throttled) => return answer(client, "429 Too Many Requests").await,
            Some(Fault::Stalled) => {
                shared.mode.subscribe().wait_for(|now| *now != mode).await.map(drop).map_err(io::Error::other)?;
                server.write_all(&request).await?;
            }
        }
        // The condition is a signed header, so it cannot be taken out of the request.
        if mode == ProxyMode::IgnoresConditions && server.fill_buf().await?.starts_with(b"HTTP/1.1 412") {
            return answer(client, "200 OK").await;
        }
    }
}

impl Shared {
    fn choose(&self, mode: ProxyMode, request: &[u8]) -> Option<Fault> {
        let number = self.requests.fetch_add(1, Relaxed);
        self.lines.lock().unwrap().iter_mut().for_each(|lines| lines.push(first_line(request)));
        let fault = match mode {
            ProxyMode::Flaky { seed } => {
                match SmallRng::seed_from_u64(seed.rotate_left(32) ^ number).random_range(0..1000) {
                    0..75 => Fault::ResetBefore,
                    75..150 => Fault::ResetAfter,
                    150..250 => Fault::Unavailable,
                    250..300 => Fault::Throttled,
                    _ => return None,
                }
            }
            ProxyMode::DisownsCommits if is_commit(request) => Fault::UnavailableAfter,
            ProxyMode::StallsWrites if request.starts_with(b"PUT ") || request.starts_with(b"POST ") => Fault::Stalled,
            _ => return None,
        };
        self.faults[fault as usize].fetch_add(1, Relaxed);
        Some(fault)
    }
}

fn first_line(request: &[u8]) -> String {
    String::from_utf8_lossy(request.split(|&byte| byte == b'\r').next().unwrap_or_default()).into_owned()
}

fn is_commit(request: &[u8]) -> bool {
    let line = first_line(request);
    line.starts_with("PUT ") && line.contains("_delta_log") && line.contains(".json")
}

/// Its head and its body, as they came.
async fn read_request(client: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let (mut head, mut body_bytes) = (String::new(), 0);
    while !head.ends_with("\r\n\r\n") {
        let start = head.len();
        if client.read_line(&mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some((name, value)) = head[start..].split_once(':')
            && name.eq_ignore_ascii_case("content-length")
        {
            body_bytes = value.trim().parse().map_err(io::Error::other)?;
        }
    }
    let mut request = vec![0; head.len() + body_bytes];
    request[..head.len()].copy_from_slice(head.as_bytes());
    client.read_exact(&mut request[head.len()..]).await?;
    Ok(request)
}

async fn answer(mut client: BufReader<TcpStream>, status: &str) -> io::Result<()> {
    let reply = format!("HTTP/1.1 {status}\r\nETag: \"0\"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    client.write_all(reply.as_bytes()).await
}
