//! Turns at Keystone, shared fairly between lanes.
//!
//! One rule does it: a lane may take three quarters of what the other lanes leave. So however one
//! lane floods or hangs, the next finds room. That goes for turns, and for places in the queue.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::oneshot;

use crate::identity::Account;
use crate::lock;
use crate::metrics::metrics;

/// Enough for 10,000 active tokens while one node in three hangs. Each turn takes two connections.
const MAX_TURNS: usize = 320;
/// What is left of them while Keystone is too slow.
const MIN_TURNS: usize = 64;
/// For new tokens while Keystone refuses most of them. An issuer sees nothing but new tokens.
const MAX_JUNK_TURNS: usize = 32;
const MAX_JUNK_TURNS_OF_PEERS: usize = 64;
/// Each of these doubles the turns for new tokens.
const MAX_CREDIT: u32 = 4;
const MAX_NEW_WAITING: usize = 1600;
/// Each holds a connection, so these and the peers' turns must leave some of those free.
const MAX_PEERS_WAITING: usize = 192;
/// About the memory of a waiting review. A token counts once more for each such length.
pub const PLACE_BYTES: usize = 4 << 10;

/// Validations that may suffer from each other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Tokens that were accepted before, by their user's domain, whose directory may hang.
    Known(Arc<str>),
    /// New tokens, which may be junk, from the API server. It does not say who sent them.
    New,
    /// New tokens from one address.
    Peer(IpAddr),
}

impl Lane {
    pub fn of(account: &Account) -> Self {
        Self::Known(Arc::from(&*account.user_domain_id))
    }

    /// One IPv6 customer has a whole /64.
    pub fn of_peer(peer: IpAddr) -> Self {
        Self::Peer(match peer.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }

    pub fn is_known(&self) -> bool {
        matches!(self, Self::Known(_))
    }
}

/// Hands out turns.
pub struct Queue {
    state: Mutex<State>,
}

/// A place in the queue, and then the right to ask Keystone until it is dropped.
pub struct Turn<'a> {
    queue: &'a Queue,
    pub lane: Lane,
    ticket: u64,
    size: Use,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Use {
    turns: usize,
    places: usize,
}

#[derive(Default)]
struct Line {
    used: Use,
    waiting: BTreeMap<u64, (Use, oneshot::Sender<()>)>,
}

#[derive(Default)]
struct State {
    limit: usize,
    is_limit_given: bool,
    known_places: usize,
    /// Up for each new token that is accepted, and down for each that is refused.
    credit: u32,
    tickets: u64,
    lines: HashMap<Lane, Line>,
    known: Use,
    new: Use,
}

impl Queue {
    /// A given `limit` is fixed, and new tokens get their full share of it even if they are junk.
    pub fn new(limit: Option<usize>, known_places: usize) -> Self {
        let state = State {
            limit: limit.unwrap_or(MAX_TURNS),
            is_limit_given: limit.is_some(),
            known_places,
            ..State::default()
        };
        metrics().validations_limit.set(state.limit as i64);
        Self { state: Mutex::new(state) }
    }

    /// Waits for a turn. Nothing if too many others are waiting.
    pub async fn enter(&self, lane: &Lane, token_bytes: usize) -> Option<Turn<'_>> {
        let (waiter, call) = oneshot::channel();
        let (turn, has_room) = {
            let mut state = self.state();
            let places = 1 + token_bytes / PLACE_BYTES;
            // A request holds about ten copies of its token. But no one token may fill a lane.
            let turns = places.min(1 + state.limit / 64);
            let (size, has_place) = (Use { turns, places }, state.has_place(lane));
            state.tickets += 1;
            let ticket = state.tickets;
            state.count(lane, |used| used.places += places);
            state.line(lane).waiting.insert(ticket, (size, waiter));
            metrics().validations_queued.inc();
            state.dispatch();
            let has_room = has_place || !state.line(lane).waiting.contains_key(&ticket);
            let (queue, lane) = (self, lane.clone());
            (Turn { queue, lane, ticket, size }, has_room)
        };
        (has_room && call.await.is_ok()).then_some(turn)
    }

    /// How many turns the lane holds.
    pub fn turns_of(&self, lane: &Lane) -> usize {
        self.state().lines.get(lane).map_or(0, |it| it.used.turns)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    /// Hands out every turn that is free.
    fn dispatch(&mut self) {
        while let Some(lane) = self.next_lane()
            && let Some((_, (size, waiter))) = self.line(&lane).waiting.pop_first()
        {
            self.count(&lane, |used| {
                used.places -= size.places;
                used.turns += size.turns;
            });
            metrics().validations_queued.dec();
            metrics().validations_in_flight.inc();
            // If the waiter has just given up, its `Turn` is about to give this back.
            _ = waiter.send(());
        }
    }

    /// Known tokens go first, then the lane that has the fewest turns, then the longest wait.
    fn next_lane(&self) -> Option<Lane> {
        let ready = self.lines.iter().filter_map(|(lane, line)| {
            let (ticket, _) = line.waiting.first_key_value()?;
            let rank = (!lane.is_known(), line.used.turns, *ticket);
            self.has_turn(lane, line.used.turns).then_some((rank, lane))
        });
        let (_, lane) = ready.min_by_key(|(rank, _)| *rank)?;
        Some(lane.clone())
    }

    fn has_turn(&self, lane: &Lane, own: usize) -> bool {
        let (known, new) = (self.known.turns, self.new.turns);
        // To the known tokens, all new ones together are one lane.
        let for_new = share(self.limit, known);
        let is_within_share = match lane {
            Lane::Known(_) => own < share(self.limit, known + new - own),
            Lane::New => own < for_new.min(share(self.earned(MAX_JUNK_TURNS), 0)),
            Lane::Peer(_) => {
                let for_peers = for_new.min(self.earned(MAX_JUNK_TURNS_OF_PEERS));
                new < for_new && own < share(for_peers, new - own)
            }
        };
        is_within_share && known + new < self.limit
    }

    /// The turns that new tokens have earned by being good.
    fn earned(&self, for_junk: usize) -> usize {
        match self.is_limit_given {
            true => self.limit,
            false => for_junk << self.credit,
        }
    }

    fn has_place(&self, lane: &Lane) -> bool {
        let (places, all) = match lane {
            Lane::Known(_) => (self.known_places, self.known),
            Lane::New => (MAX_NEW_WAITING, self.new),
            Lane::Peer(_) => (MAX_PEERS_WAITING, self.new),
        };
        let own = self.lines.get(lane).map_or(0, |line| line.used.places);
        all.places < places && own < share(places, all.places - own)
    }

    fn line(&mut self, lane: &Lane) -> &mut Line {
        self.lines.entry(lane.clone()).or_default()
    }

    /// Changes what the lane uses, and its kind's total with it.
    fn count(&mut self, lane: &Lane, change: impl Fn(&mut Use)) {
        change(if lane.is_known() { &mut self.known } else { &mut self.new });
        change(&mut self.line(lane).used);
        if self.lines[lane].used == Use::default() {
            self.lines.remove(lane);
        }
    }
}

/// Three quarters of what `others` leave of `all`, and at least one.
fn share(all: usize, others: usize) -> usize {
    (all.saturating_sub(others) * 3 / 4).max(1)
}

impl Turn<'_> {
    /// Notes Keystone's word on the token.
    pub fn note_verdict(&self, is_accepted: bool) {
        if !self.lane.is_known() {
            let credit = &mut self.queue.state().credit;
            let change = if is_accepted { 1 } else { -1 };
            *credit = credit.saturating_add_signed(change).min(MAX_CREDIT);
        }
    }

    /// Takes a turn away for each slow answer, and gives one back for each other. Otherwise a
    /// small Keystone could get so much at once that it answers nothing in time.
    pub fn note_answer(&self, is_slow: bool) {
        let mut state = self.queue.state();
        if !state.is_limit_given {
            let limit = if is_slow { state.limit - 1 } else { state.limit + 1 };
            state.limit = limit.clamp(MIN_TURNS, MAX_TURNS);
            metrics().validations_limit.set(state.limit as i64);
        }
    }

    /// Whether its lane is flooded with what looks like junk, which is worth no second request.
    pub fn is_in_flood(&self) -> bool {
        let state = &mut *self.queue.state();
        let own = state.line(&self.lane).used.turns;
        !self.lane.is_known() && state.credit == 0 && own > MAX_JUNK_TURNS / 2
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let (lane, size) = (&self.lane, self.size);
        let mut state = self.queue.state();
        if state.line(lane).waiting.remove(&self.ticket).is_some() {
            state.count(lane, |used| used.places -= size.places);
            metrics().validations_queued.dec();
        } else {
            state.count(lane, |used| used.turns -= size.turns);
            metrics().validations_in_flight.dec();
        }
        state.dispatch();
    }
}
