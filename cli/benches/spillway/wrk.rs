//! Load from wrk, on the core that the server does not have.

use std::ops::RangeInclusive;

use serde::Deserialize;

use crate::support::Site;

pub const ON_THE_SERVERS_CORE: [&str; 3] = ["taskset", "-c", "0"];
const ON_THE_OTHER_CORE: [&str; 3] = ["taskset", "-c", "1"];
const DURATION: &str = "5s";

const PRINT_SUMMARY: &str = r#"
done = function(summary)
  local e = summary.errors
  print(string.format('{"replies": %d, "seconds": %f, "failures": %d}',
    summary.requests, summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout))
end
"#;

#[derive(Deserialize)]
pub struct Load {
    pub replies: u64,
    pub seconds: f64,
    failures: u64,
    #[serde(skip)]
    connections: u64,
}

impl Load {
    /// `script` is wrk's Lua, for any request but a plain GET. Every request must succeed.
    pub async fn run(site: &Site, url: &str, connections: u64, script: &str) -> Self {
        let script = site.write("load.lua", format!("{script}{PRINT_SUMMARY}"));
        let wrk = site.program("wrk").behind(&ON_THE_OTHER_CORE).args(["-t1", "--timeout", "30s", "-d", DURATION]);
        let printed = wrk.args(["-c", &connections.to_string(), "-s", &script, url]).succeeds().await;
        let load: Self = serde_json::from_str(printed.lines().next_back().unwrap()).unwrap();
        assert_eq!(load.failures, 0, "{printed}");
        Self { connections, ..load }
    }

    pub fn rate(&self) -> f64 {
        self.replies as f64 / self.seconds
    }

    /// How many requests the server may have answered: wrk leaves without the last reply on each connection.
    pub fn answered(&self) -> RangeInclusive<u64> {
        self.replies..=self.replies + self.connections
    }
}

/// Lua that makes each request a POST of this file.
pub fn posting(file: &str) -> String {
    format!("wrk.method = 'POST'\nwrk.body = io.open({file:?}, 'rb'):read('*a')\n")
}
