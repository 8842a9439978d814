//! Whether logins can work yet. Each part that they need reports through a [`Prerequisite`].

use std::sync::{Arc, Mutex};

use crate::lock;
use crate::metrics::metrics;

/// All that must happen once before anybody can log in.
#[derive(Clone, Default)]
pub struct Readiness {
    /// For each prerequisite, why it is not met.
    causes: Arc<Mutex<Vec<Option<String>>>>,
}

/// One thing that must happen once.
pub struct Prerequisite {
    readiness: Readiness,
    position: usize,
}

impl Readiness {
    /// Adds a prerequisite, which is not met for this cause.
    pub fn require(&self, cause: String) -> Prerequisite {
        let mut causes = lock(&self.causes);
        causes.push(Some(cause));
        metrics().login_ready.set(0);
        Prerequisite { readiness: self.clone(), position: causes.len() - 1 }
    }

    /// Why logins cannot work yet. Empty once they can.
    pub fn causes(&self) -> Vec<String> {
        lock(&self.causes).iter().flatten().cloned().collect()
    }
}

impl Prerequisite {
    /// Gives the newest cause, which anybody who reaches the server can read. It has no effect
    /// once the prerequisite is met: an outage must not take every replica out of its Service.
    pub fn explain(&self, cause: String) {
        if let Some(last) = &mut lock(&self.readiness.causes)[self.position] {
            *last = cause;
        }
    }

    pub fn meet(&self) {
        let mut causes = lock(&self.readiness.causes);
        causes[self.position] = None;
        let is_ready = causes.iter().all(Option::is_none);
        metrics().login_ready.set(is_ready.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_ready_once_all_are_met_and_stays_so() {
        let readiness = Readiness::default();
        let [first, second] = ["a", "b"].map(|cause| readiness.require(cause.into()));
        let state = || (readiness.causes().join(" "), metrics().login_ready.get());
        second.explain("c".into());
        assert_eq!(state(), ("a c".into(), 0));
        first.meet();
        assert_eq!(state(), ("c".into(), 0));
        second.meet();
        first.explain("an outage".into());
        assert_eq!(state(), (String::new(), 1));
    }
}
