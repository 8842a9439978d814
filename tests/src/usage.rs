//! What a process uses, from Linux's `/proc`.

use std::fs;
use std::time::Duration;

use crate::Process;

impl Process {
    /// Resident memory now, in MiB.
    pub fn memory_mib(&self) -> f64 {
        self.status_mib("VmRSS:")
    }

    /// The most resident memory so far, in MiB.
    pub fn peak_memory_mib(&self) -> f64 {
        self.status_mib("VmHWM:")
    }

    /// How many files and sockets it has open.
    pub fn descriptors(&self) -> usize {
        let folder = fs::read_dir(format!("/proc/{}/fd", self.id()));
        folder.expect("the process is there").count()
    }

    /// The processor time that it has taken, in the kernel and outside.
    pub fn cpu_time(&self) -> Duration {
        const TICK: Duration = Duration::from_millis(10);
        let stat = self.proc_file("stat");
        let (_, after_name) = stat.rsplit_once(')').expect("stat holds a name");
        let times = after_name.split_whitespace().skip(11).take(2);
        TICK * times.flat_map(str::parse::<u32>).sum::<u32>()
    }

    fn status_mib(&self, field: &str) -> f64 {
        let status = self.proc_file("status");
        let value = status.lines().find_map(|line| line.strip_prefix(field));
        let kib = value.and_then(|value| value.trim_end_matches("kB").trim().parse::<f64>().ok());
        kib.expect("the status has the field") / 1024.0
    }

    fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.id())).expect("the process is there")
    }
}
