//! Message matching (MPI 3.1, section 3.5): a message goes to the earliest posted receive that
//! fits it, and a receive takes the earliest posted message that fits it. Where that depends on
//! which message arrives first, `arrivals` decides.
//!
//! A handful of entries are compared one by one. Beyond that they are indexed, once for each way
//! of using wildcards that has been seen, so that no operation depends on the length of a queue.
//! An entry is indexed only when a search passes it, so a queue that is served in order costs no index.

use std::collections::{BTreeMap, VecDeque};

use smallvec::SmallVec;

/// How many entries are quicker to compare than to index.
const SHORT: usize = 16;
const ANY: u32 = u32::MAX;

/// What a message carries, or a receive asks for. Only a receive has wildcards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Envelope {
    context: u64,
    /// The source, and the tag in the lower half. Two words travel in registers.
    address: u64,
}

impl Envelope {
    /// `None` is a wildcard. Tags are not negative.
    #[inline]
    pub fn new(context: u64, source: Option<u32>, tag: Option<i32>) -> Envelope {
        let (source, tag) = (source.unwrap_or(ANY), tag.map_or(ANY, i32::cast_unsigned));
        Envelope { context, address: u64::from(source) << 32 | u64::from(tag) }
    }

    /// Keeps the traffic of communicators apart.
    pub fn context(self) -> u64 {
        self.context
    }

    /// The sender's rank in the communicator.
    #[inline]
    pub fn source(self) -> Option<u32> {
        Some((self.address >> 32) as u32).filter(|&source| source != ANY)
    }

    /// The tag.
    #[inline]
    pub fn tag(self) -> Option<i32> {
        (self.address as u32 != ANY).then_some(self.address as i32)
    }

    /// Which fields are wildcards, as a number below four.
    #[inline]
    fn shape(self) -> u8 {
        u8::from(self.source().is_none()) | u8::from(self.tag().is_none()) << 1
    }

    /// The pattern of that shape which this envelope fits.
    #[inline]
    fn widened(self, shape: u8) -> Envelope {
        Envelope::new(
            self.context,
            self.source().filter(|_| shape & 1 == 0),
            self.tag().filter(|_| shape & 2 == 0),
        )
    }

    /// The patterns that a message fits: its own, with any source, with any tag, and with both.
    #[inline]
    pub(crate) fn patterns(self) -> [Envelope; 4] {
        [0, 1, 2, 3].map(|shape| self.widened(shape))
    }

    #[inline]
    fn fits(self, pattern: Envelope) -> bool {
        self.widened(pattern.shape()) == pattern
    }
}

#[derive(Clone, Copy)]
struct Entry {
    envelope: Envelope,
    id: u32,
}

/// Entries by pattern, then by order of posting.
#[derive(Default)]
struct Index {
    entries: BTreeMap<(Envelope, u64), Entry>,
    /// A bit for each shape of pattern in use.
    shapes: u8,
    posted: u64,
    /// Those that no search has passed. They are later than all in `entries`.
    unsorted: VecDeque<Entry>,
}

impl Index {
    fn shapes(&self) -> impl Iterator<Item = u8> + use<> {
        let shapes = self.shapes;
        (0..4).filter(move |shape| shapes >> shape & 1 == 1)
    }

    fn under(&self, pattern: Envelope) -> impl Iterator<Item = (u64, Entry)> {
        let later = self.entries.range((pattern, 0)..);
        later.take_while(move |(key, _)| key.0 == pattern).map(|(key, entry)| (key.1, *entry))
    }

    /// Files unsorted entries until the first of them is one that `wanted` accepts.
    fn advance(&mut self, wanted: impl Fn(&Entry) -> bool, add: fn(&mut Index, Entry)) -> Option<Entry> {
        while let Some(entry) = self.unsorted.pop_front_if(|entry| !wanted(entry)) {
            add(self, entry);
        }
        self.unsorted.front().copied()
    }

    /// A receive is filed under its own pattern alone.
    fn add_receive(&mut self, entry: Entry) {
        self.posted += 1;
        self.shapes |= 1 << entry.envelope.shape();
        self.entries.insert((entry.envelope, self.posted), entry);
    }

    /// A message is filed under its envelope, and under each other pattern that may ask for it.
    fn add_message(&mut self, entry: Entry) {
        self.posted += 1;
        self.shapes |= 1;
        for shape in self.shapes() {
            self.entries.insert((entry.envelope.widened(shape), self.posted), entry);
        }
    }

    fn first_message(&mut self, pattern: Envelope) -> Option<(u64, Entry)> {
        let shape = pattern.shape();
        if self.shapes >> shape & 1 == 0 {
            self.shapes |= 1 << shape;
            let messages = self.entries.iter().filter(|(key, _)| key.0.shape() == 0);
            let refiled: Vec<_> =
                messages.map(|(key, entry)| ((key.0.widened(shape), key.1), *entry)).collect();
            self.entries.extend(refiled);
        }
        self.under(pattern).next()
    }

    fn remove_message(&mut self, order: u64, envelope: Envelope) {
        for shape in self.shapes() {
            self.entries.remove(&(envelope.widened(shape), order));
        }
    }
}

enum Queue {
    Short(SmallVec<[Entry; 1]>),
    Long(Box<Index>),
}

impl Default for Queue {
    fn default() -> Self {
        Queue::Short(SmallVec::new())
    }
}

impl Queue {
    #[inline(always)]
    fn push(&mut self, entry: Entry) {
        match self {
            Queue::Short(entries) if entries.len() < entries.capacity() => entries.push(entry),
            _ => self.push_long(entry),
        }
    }

    #[inline(never)]
    fn push_long(&mut self, entry: Entry) {
        if let Queue::Short(entries) = self {
            if entries.len() < SHORT {
                entries.grow(if entries.spilled() { SHORT.min(2 * entries.len()) } else { 3 });
                return entries.push(entry);
            }
            *self = Queue::Long(Box::new(Index {
                unsorted: entries.iter().copied().collect(),
                ..Index::default()
            }));
        }
        if let Queue::Long(index) = self {
            index.unsorted.push_back(entry);
        }
    }

    /// Removes the first entry that `wanted` accepts. `indexed` removes that one from the index if it
    /// is there, and `add` puts an entry there.
    #[inline(always)]
    fn take(
        &mut self,
        wanted: impl Fn(&Entry) -> bool,
        indexed: impl FnOnce(&mut Index) -> Option<Entry>,
        add: fn(&mut Index, Entry),
    ) -> Option<u32> {
        let Queue::Short(entries) = self else { return self.take_long(wanted, indexed, add) };
        let at = entries.iter().position(wanted)?;
        let id = entries[at].id;
        if entries.len() > 1 {
            entries.remove(at);
        } else if entries.spilled() {
            // A lone entry is found sooner in the rank's own state.
            *entries = SmallVec::new();
        } else {
            entries.clear();
        }
        Some(id)
    }

    #[inline(never)]
    fn take_long(
        &mut self,
        wanted: impl Fn(&Entry) -> bool,
        indexed: impl FnOnce(&mut Index) -> Option<Entry>,
        add: fn(&mut Index, Entry),
    ) -> Option<u32> {
        let Queue::Long(index) = self else { return None };
        let taken = if index.entries.is_empty() { None } else { indexed(index) };
        let taken = taken.or_else(|| index.advance(wanted, add).and_then(|_| index.unsorted.pop_front()))?;
        if index.entries.is_empty() && index.unsorted.is_empty() {
            *self = Queue::default();
        }
        Some(taken.id)
    }
}

/// One rank's unmatched receives and messages, known by the caller's numbers.
#[derive(Default)]
pub struct Matcher {
    receives: Queue,
    messages: Queue,
}

impl Matcher {
    /// Queues a receive that no message fits.
    #[inline]
    pub fn add_receive(&mut self, pattern: Envelope, id: u32) {
        self.receives.push(Entry { envelope: pattern, id });
    }

    /// Queues a message that fits no receive.
    #[inline]
    pub fn add_message(&mut self, envelope: Envelope, id: u32) {
        self.messages.push(Entry { envelope, id });
    }

    /// Removes the earliest receive that a message fits.
    #[inline]
    pub fn take_receive(&mut self, envelope: Envelope) -> Option<u32> {
        self.receives.take(
            |receive| envelope.fits(receive.envelope),
            |index| {
                let firsts = index.shapes().filter_map(|shape| index.under(envelope.widened(shape)).next());
                let (order, entry) = firsts.min_by_key(|first| first.0)?;
                index.entries.remove(&(entry.envelope, order))
            },
            Index::add_receive,
        )
    }

    /// Removes the earliest message that fits a receive.
    #[inline]
    pub fn take_message(&mut self, pattern: Envelope) -> Option<u32> {
        self.messages.take(
            |message| message.envelope.fits(pattern),
            |index| {
                let (order, entry) = index.first_message(pattern)?;
                index.remove_message(order, entry.envelope);
                Some(entry)
            },
            Index::add_message,
        )
    }

    /// The message that [`Matcher::take_message`] would remove.
    #[inline]
    pub fn peek_message(&mut self, pattern: Envelope) -> Option<u32> {
        let wanted = |message: &Entry| message.envelope.fits(pattern);
        let entry = match &mut self.messages {
            Queue::Short(entries) => entries.iter().copied().find(wanted)?,
            Queue::Long(index) => match index.first_message(pattern) {
                Some((_, entry)) => entry,
                None => index.advance(wanted, Index::add_message)?,
            },
        };
        Some(entry.id)
    }

    /// The envelopes of all queued messages.
    pub(crate) fn envelopes(&self) -> Vec<Envelope> {
        match &self.messages {
            Queue::Short(entries) => entries.iter().map(|entry| entry.envelope).collect(),
            Queue::Long(index) => {
                index.entries.values().chain(&index.unsorted).map(|entry| entry.envelope).collect()
            }
        }
    }

    /// Withdraws a receive, and says whether it was still queued.
    pub fn cancel_receive(&mut self, pattern: Envelope, id: u32) -> bool {
        let indexed = |index: &mut Index| {
            let (order, _) = index.under(pattern).find(|(_, entry)| entry.id == id)?;
            index.entries.remove(&(pattern, order))
        };
        self.receives.take(|entry| entry.id == id, indexed, Index::add_receive).is_some()
    }

    /// Withdraws a message, and says whether it was still queued.
    pub fn cancel_message(&mut self, envelope: Envelope, id: u32) -> bool {
        let indexed = |index: &mut Index| {
            let (order, entry) = index.under(envelope).find(|(_, entry)| entry.id == id)?;
            index.remove_message(order, envelope);
            Some(entry)
        };
        self.messages.take(|entry| entry.id == id, indexed, Index::add_message).is_some()
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    type Naive = Vec<(Envelope, u32)>;

    fn accepts(pattern: Envelope, message: Envelope) -> bool {
        pattern.context() == message.context()
            && pattern.source().is_none_or(|source| Some(source) == message.source())
            && pattern.tag().is_none_or(|tag| Some(tag) == message.tag())
    }

    fn take(queue: &mut Naive, wanted: impl Fn(Envelope) -> bool) -> Option<u32> {
        queue.iter().position(|entry| wanted(entry.0)).map(|at| queue.remove(at).1)
    }

    #[test]
    fn agrees_with_scanning_lists_on_random_traffic() {
        let mut random = SmallRng::seed_from_u64(1);
        let mut matcher = Matcher::default();
        let (mut receives, mut messages) = (Naive::new(), Naive::new());
        let mut longest = (0, 0);
        for id in 0..40_000 {
            // Senders and receivers lead by turns, so both queues grow long and drain again.
            let send = random.random_bool(if id / 500 % 2 == 0 { 0.9 } else { 0.1 });
            let context = random.random_range(0..2);
            let (source, tag) = (random.random_range(0..4), random.random_range(0..3));
            if send {
                let envelope = Envelope::new(context, Some(source), Some(tag));
                let expected = take(&mut receives, |pattern| accepts(pattern, envelope));
                assert_eq!(matcher.take_receive(envelope), expected);
                if expected.is_none() {
                    matcher.add_message(envelope, id);
                    messages.push((envelope, id));
                }
            } else {
                let (source, tag) =
                    (random.random_bool(0.7).then_some(source), random.random_bool(0.7).then_some(tag));
                let pattern = Envelope::new(context, source, tag);
                let expected = take(&mut messages, |message| accepts(pattern, message));
                assert_eq!(matcher.peek_message(pattern), expected);
                assert_eq!(matcher.take_message(pattern), expected);
                if expected.is_none() {
                    matcher.add_receive(pattern, id);
                    receives.push((pattern, id));
                }
            }
            longest = (longest.0.max(receives.len()), longest.1.max(messages.len()));
            if id % 7 == 0 && !receives.is_empty() {
                let (pattern, id) = receives.remove(random.random_range(0..receives.len()));
                assert!(matcher.cancel_receive(pattern, id) && !matcher.cancel_receive(pattern, id));
            }
            if id % 7 == 1 && !messages.is_empty() {
                let (envelope, id) = messages.remove(random.random_range(0..messages.len()));
                assert!(matcher.cancel_message(envelope, id) && !matcher.cancel_message(envelope, id));
            }
        }
        assert!(longest.0 > 4 * SHORT && longest.1 > 4 * SHORT, "the index was not exercised: {longest:?}");
    }
}
