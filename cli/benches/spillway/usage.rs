//! What a process or a core has used, as Linux counts it.

/// `/proc` counts time in hundredths of a second on every platform that we run on.
const TICKS_PER_SECOND: f64 = 100.0;

/// User and system time of all its threads.
pub fn cpu_seconds(process: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let (_, after_name) = stat.rsplit_once(") ").unwrap();
    after_name.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}

/// All the time that a core has not been idle, the kernel's work on packets included.
pub fn busy_seconds(core: &str) -> f64 {
    const IDLE_WAITING_OR_STOLEN: [usize; 3] = [3, 4, 7];
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks = stat.lines().find_map(|line| line.strip_prefix(&format!("cpu{core} "))).unwrap();
    let busy = ticks.split(' ').enumerate().filter(|(column, _)| !IDLE_WAITING_OR_STOLEN.contains(column));
    busy.map(|(_, ticks)| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}

pub fn both_busy_seconds() -> f64 {
    busy_seconds("0") + busy_seconds("1")
}

pub fn resident_mib(process: u32) -> f64 {
    status_mib(process, "VmRSS:")
}

pub fn anonymous_mib(process: u32) -> f64 {
    status_mib(process, "RssAnon:")
}

pub fn peak_resident_mib(process: u32) -> f64 {
    status_mib(process, "VmHWM:")
}

fn status_mib(process: u32, name: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    kib.unwrap().parse::<f64>().unwrap() / 1024.0
}
