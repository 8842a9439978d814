//! One command line, timed from its start to its exit, with its output in a pipe as under kubectl.

use std::ffi::OsStr;
use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use keystone_stack::{Home, Tap};

pub struct Contender {
    pub name: &'static str,
    command: Command,
    cache: String,
    /// What happens to the machine before each run.
    before: fn(&Home),
    home: Home,
    tap: Tap,
    warm_up_requests: usize,
    times: Vec<Duration>,
}

impl Contender {
    /// Runs the command once, untimed, which fills its token cache and the system's file cache.
    pub fn new(
        name: &'static str,
        (home, tap): (Home, Tap),
        program: impl AsRef<OsStr>,
        arguments: &[&str],
    ) -> Self {
        let mut command = home.command(program);
        command.args(arguments).stdin(Stdio::null());
        let cache = home.files.path(".cache/kubectl-keystone");
        let mut contender = Self {
            name,
            command,
            cache,
            before: |_| {},
            home,
            tap,
            warm_up_requests: 0,
            times: Vec::new(),
        };
        contender.run();
        contender.warm_up_requests = contender.tap.calls().len();
        contender
    }

    pub fn each_after(self, before: fn(&Home)) -> Self {
        Self { before, ..self }
    }

    pub fn measure(&mut self) {
        let time = self.run();
        self.times.insert(self.times.partition_point(|&other| other < time), time);
    }

    pub fn percentile(&self, percent: usize) -> Duration {
        self.times[self.times.len() * percent / 100]
    }

    pub fn requests_per_run(&self) -> f64 {
        (self.tap.calls().len() - self.warm_up_requests) as f64 / self.times.len() as f64
    }

    fn run(&mut self) -> Duration {
        (self.before)(&self.home);
        // To the plugin, a parent that asks again may have had its token refused, so it checks
        // that at Keystone. In real use each kubectl is a new parent.
        let callers =
            fs::read_dir(&self.cache).into_iter().flatten().flatten().map(|entry| entry.path());
        for file in callers.filter(|file| file.extension().is_some_and(|it| it == "callers")) {
            let length = fs::metadata(&file).expect("the file is there").len();
            fs::write(file, vec![0; length as usize]).expect("the cache is writable");
        }

        let start = Instant::now();
        let output = self.command.output().expect("the program starts");
        let time = start.elapsed();
        // `client-keystone-auth` exits with 0 even when it is refused, but it does say so.
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && stderr.is_empty(), "{}: {stderr}", self.name);
        time
    }
}
