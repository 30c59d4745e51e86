//! Load from wrk, on the core that the server does not have.

use std::ops::RangeInclusive;

use serde::Deserialize;

use crate::support::Deployment;
use crate::usage::busy_seconds;

pub const SERVERS_CORE: &str = "0";
pub const ON_THE_SERVERS_CORE: [&str; 3] = ["taskset", "-c", SERVERS_CORE];
const ON_THE_OTHER_CORE: [&str; 3] = ["taskset", "-c", "1"];

/// Each script starts with this Lua.
const PRELUDE: &str = r#"
local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, nanos; } moment; int clock_gettime(int, moment *);")
local MONOTONIC, moment = 1, ffi.new("moment")

local function now_millis()
  ffi.C.clock_gettime(MONOTONIC, moment)
  return tonumber(moment.seconds) * 1e3 + tonumber(moment.nanos) / 1e6
end

-- Each request has its time on one schedule, however long the replies take.
function pace(a_second)
  local due
  delay = function()
    local now = now_millis()
    due = (due or now) + 1e3 / a_second
    return math.max(0, math.floor(due - now))
  end
end

-- Each request asks for one of the paths in a file, at random.
function choose_among(file)
  local requests = {}
  init = function()
    for path in io.lines(file) do
      requests[#requests + 1] = wrk.format(nil, path)
    end
  end
  request = function()
    return requests[math.random(#requests)]
  end
end

function post(file)
  local opened = io.open(file, "rb")
  wrk.method, wrk.body = "POST", opened:read("*a")
  opened:close()
end

function post_in_turn(files)
  local requests, sent = {}, 0
  init = function()
    for place, file in ipairs(files) do
      post(file)
      requests[place] = wrk.format()
    end
  end
  request = function()
    sent = sent + 1
    return requests[sent % #requests + 1]
  end
end

function done(summary, latency)
  local e = summary.errors
  print(string.format(
    '{"replies": %d, "seconds": %f, "failures": %d, "p99_millis": %f}',
    summary.requests, summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(99) / 1e3
  ))
end
"#;

/// By default, GETs on 64 connections for 10 s, as fast as they are answered.
pub struct Wrk<'a> {
    deployment: &'a Deployment,
    url: String,
    connections: u64,
    seconds: u64,
    niceness: &'static str,
    script: String,
}

#[derive(Deserialize)]
pub struct Load {
    pub replies: u64,
    pub seconds: f64,
    pub p99_millis: f64,
    /// Refusals, and requests that had no reply.
    pub failures: u64,
    /// Of the server's core.
    #[serde(skip)]
    pub cpu_seconds: f64,
    #[serde(skip)]
    connections: u64,
}

impl<'a> Wrk<'a> {
    pub fn new(deployment: &'a Deployment, url: &str) -> Self {
        Self {
            deployment,
            url: url.to_owned(),
            connections: 64,
            seconds: 10,
            niceness: "0",
            script: PRELUDE.to_owned(),
        }
    }

    pub fn connections(self, connections: u64) -> Self {
        Self { connections, ..self }
    }

    pub fn seconds(self, seconds: u64) -> Self {
        Self { seconds, ..self }
    }

    /// Lets another wrk, whose latency is being taken, have the core first.
    pub fn giving_way(self) -> Self {
        Self { niceness: "10", ..self }
    }

    pub fn paced(self, a_second: u64) -> Self {
        self.and(&format!("pace({a_second})"))
    }

    pub fn choosing_among(self, paths: &[String]) -> Self {
        let file = self.file(paths.join("\n"));
        self.and(&format!("choose_among({file:?})"))
    }

    pub fn posting(self, body: &str) -> Self {
        let file = self.file(body);
        self.and(&format!("post({file:?})"))
    }

    pub fn posting_in_turn(self, bodies: &[String]) -> Self {
        let files: Vec<String> = bodies.iter().map(|body| format!("{:?}", self.file(body))).collect();
        self.and(&format!("post_in_turn({{{}}})", files.join(", ")))
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        self.and(&format!("wrk.headers[{name:?}] = {value:?}"))
    }

    /// Every request must succeed.
    pub async fn run(self) -> Load {
        let url = self.url.clone();
        let load = self.run_counting_failures().await;
        assert_eq!(load.failures, 0, "of {} requests to {url}", load.replies);
        load
    }

    pub async fn run_counting_failures(self) -> Load {
        let Self { deployment, url, connections, seconds, niceness, script } = &self;
        let wrk = deployment.program("nice").behind(&ON_THE_OTHER_CORE).args([
            "-n",
            niceness,
            "wrk",
            "-t1",
            "--timeout",
            "30s",
        ]);
        let wrk = wrk.args([&format!("-d{seconds}s"), &format!("-c{connections}"), "-s", &self.file(script), url]);
        let busy_before = busy_seconds(SERVERS_CORE);
        let printed = wrk.succeeds().await;
        let load: Load = serde_json::from_str(printed.lines().next_back().unwrap()).unwrap();
        Load { cpu_seconds: busy_seconds(SERVERS_CORE) - busy_before, connections: *connections, ..load }
    }

    fn and(self, lua: &str) -> Self {
        Self { script: format!("{}{lua}\n", self.script), ..self }
    }

    fn file(&self, contents: impl AsRef<[u8]>) -> String {
        self.deployment.write(&format!("wrk-{:08x}", rand::random::<u32>()), contents)
    }
}

impl Load {
    pub fn rate(&self) -> f64 {
        self.replies as f64 / self.seconds
    }

    pub fn cpu_micros_each(&self) -> f64 {
        self.cpu_seconds * 1e6 / self.replies as f64
    }

    /// How many requests the server may have answered: wrk leaves without the last reply on each connection.
    pub fn answered(&self) -> RangeInclusive<u64> {
        self.replies..=self.replies + self.connections
    }
}

/// Checks that the lake counts what these loads were answered, beside `others` that it held already.
pub async fn check_counted(deployment: &Deployment, rows: &str, others: u64, loads: &[&Load]) {
    let least: u64 = loads.iter().map(|load| *load.answered().start()).sum();
    let most: u64 = loads.iter().map(|load| *load.answered().end()).sum();
    let counted = deployment.count(rows).await - others;
    assert!((least..=most).contains(&counted), "`{rows}` has {counted} rows for {least} to {most} replies");
}
