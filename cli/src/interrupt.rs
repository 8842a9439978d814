//! Undoes what must not outlive the process, also when a signal ends it.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

type Pending = BTreeMap<u64, Box<dyn FnOnce() + Send>>;

static PENDING: Mutex<Pending> = Mutex::new(BTreeMap::new());

fn pending() -> MutexGuard<'static, Pending> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A step that runs when this is dropped, or before a signal ends the process.
#[must_use]
pub struct Undo(u64);

impl Undo {
    /// Runs `action`, which gives its result and the step that undoes it. No signal comes between
    /// the two.
    pub fn after<T, F: FnOnce() + Send + 'static>(
        action: impl FnOnce() -> io::Result<(T, F)>,
    ) -> io::Result<(T, Self)> {
        let mut pending = pending();
        signals::hold()?;
        let outcome = action().map(|(result, step)| {
            let id = pending.last_key_value().map_or(0, |(last, _)| last + 1);
            pending.insert(id, Box::new(step));
            (result, Self(id))
        });
        if pending.is_empty() {
            signals::release();
        }
        outcome
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        let mut pending = pending();
        if let Some(step) = pending.remove(&self.0) {
            step();
        }
        if pending.is_empty() {
            signals::release();
        }
    }
}

#[cfg(unix)]
mod signals {
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::atomic::{AtomicBool, AtomicUsize};
    use std::sync::{Arc, LazyLock};
    use std::{fs, io, thread};

    use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    use signal_hook::flag;
    use signal_hook::iterator::Signals;
    use signal_hook::low_level::emulate_default_handler;

    const FATAL: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2];

    #[derive(Default)]
    struct Flags {
        ends_at_once: Arc<AtomicBool>,
        held_signal: Arc<AtomicUsize>,
    }

    static FLAGS: LazyLock<io::Result<Flags>> = LazyLock::new(watch);

    fn watch() -> io::Result<Flags> {
        let (flags, ignored) = (Flags::default(), ignored());
        let fatal = FATAL.into_iter().filter(|n| ignored & (1 << (n - 1)) == 0);
        for signal in fatal.clone() {
            flag::register_usize(signal, flags.held_signal.clone(), signal as usize)?;
            flag::register_conditional_default(signal, flags.ends_at_once.clone())?;
        }
        let mut signals = Signals::new(fatal)?;
        thread::Builder::new().spawn(move || {
            for signal in signals.forever() {
                let mut pending = super::pending();
                while let Some((_, step)) = pending.pop_last() {
                    step();
                }
                let _ = emulate_default_handler(signal);
            }
        })?;
        Ok(flags)
    }

    /// The mask of signals that `nohup` or a shell has switched off. Only Linux tells it safely.
    fn ignored() -> u64 {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
    }

    /// From now on, a signal first runs the pending steps.
    pub fn hold() -> io::Result<()> {
        let flags = FLAGS.as_ref().map_err(|cause| io::Error::other(cause.to_string()))?;
        flags.ends_at_once.store(false, SeqCst);
        Ok(())
    }

    /// From now on a signal ends the process at once, and so does one that came meanwhile.
    pub fn release() {
        if let Ok(flags) = &*FLAGS {
            flags.ends_at_once.store(true, SeqCst);
            if let signal @ 1.. = flags.held_signal.load(SeqCst) {
                let _ = emulate_default_handler(signal as i32);
            }
        }
    }
}

#[cfg(not(unix))]
mod signals {
    pub fn hold() -> std::io::Result<()> {
        Ok(())
    }

    pub fn release() {}
}
