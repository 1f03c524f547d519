//! The truth file. Times are whole picoseconds, and a `path` is a position in `paths`.

use serde::{Deserialize, Serialize};

/// The version that this release writes and reads.
pub const TRUTH_VERSION: u32 = 1;

/// A way of losing time.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Pattern {
    /// A receive is entered before its send.
    LateSender,
    /// The part of that during which a message that is received later had already been sent.
    WrongOrder,
    /// A send blocks until its receive is entered.
    LateReceiver,
    /// A barrier is entered before the last rank enters it.
    WaitAtBarrier,
    /// A barrier is left after the first rank leaves it.
    BarrierCompletion,
    /// As at a barrier, in a collective from all to all.
    WaitAtNxn,
    /// As at a barrier, in a collective from all to all.
    NxnCompletion,
    /// A broadcast or a scatter is entered before its root enters it.
    LateBroadcast,
    /// The root enters a reduction or a gather before the last rank does.
    EarlyReduce,
    /// A scan is entered before a lower rank enters it.
    EarlyScan,
    /// Blocked until a message left.
    BlockedOnSender,
    /// Blocked until a receive was posted.
    BlockedOnReceiver,
    /// Blocked in a collective until a peer's part could move.
    BlockedInCollective,
    /// Blocked until the peers of a non-blocking collective or a one-sided operation were ready.
    BlockedOnOperation,
    /// Blocked until another gave up a lock: of a window or of threads, or the turn in an ordered loop.
    BlockedOnLock,
    /// Tests and probes that failed.
    Polling,
    /// What a rank's incoming transfers lost to other traffic. Transfers overlap, so this may exceed the run.
    Contention,
    /// Workers with no task to run.
    Starvation,
    /// Creating, switching and stealing tasks.
    TaskOverhead,
    /// What computation lost to the bandwidth of its host's memory.
    Memory,
    /// Waiting by its cause, and not by who suffers it. A truth file has these under `delay_costs`.
    DelayCost,
}

impl Pattern {
    /// Whether the entry and exit times of calls define it, so that a trace shows it.
    pub fn is_from_timestamps(self) -> bool {
        self <= Pattern::EarlyScan
    }
}

/// What a step of the critical path, or a delay, consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// The program's computation.
    Compute,
    /// The program's sleeps.
    Sleep,
    /// A message on its way. The rank and the path are its sender's.
    Transfer,
    /// Overheads of MPI and of the task runtime, one-sided operations and files.
    Library,
    /// Tests and probes that failed.
    Poll,
    /// A task that waited for a timer, a reply or nothing that is traced.
    Suspended,
    /// A task that waited for a worker.
    Queued,
}

/// A run's ground truth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Document {
    /// [`TRUTH_VERSION`].
    pub truth_version: u32,
    /// Why the run did not reach its end.
    pub failure: Option<String>,
    /// The run's length.
    pub duration: u64,
    /// Slow-downs, noise and other things that the platform did on purpose, in words.
    pub injected: Vec<String>,
    /// The POP metrics.
    pub efficiency: Efficiency,
    /// Where each rank's time went.
    pub ranks: Vec<RankTime>,
    /// Call paths, outermost step first.
    pub paths: Vec<Vec<String>>,
    /// The waits that timestamps define.
    pub timestamp_waits: Vec<Wait>,
    /// The waits that only a simulator knows.
    pub exact_waits: Vec<Wait>,
    /// The exact waits, charged to the excess work that caused them. The largest is first.
    pub delay_costs: Vec<Delay>,
    /// The longest chain of dependent work.
    pub critical_path: CriticalPath,
    /// The links that carried anything. The busiest is first, and fatpipes are last.
    pub links: Vec<LinkLoad>,
    /// Every transfer, in order of arrival.
    #[serde(default)]
    pub transfers: Vec<TransferTime>,
}

/// The multiplicative POP metrics, over workers. Each is at most 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Efficiency {
    /// mean(useful) / duration.
    pub parallel: f64,
    /// mean(useful) / max(useful), over ranks.
    pub load_balance: f64,
    /// max(useful) / duration.
    pub communication: f64,
    /// max(useful) / ideal duration.
    pub serialisation: f64,
    /// Ideal duration / duration.
    pub transfer: f64,
    /// The share of the useful time that was not lost to memory. It is no factor of the others.
    #[serde(default = "whole")]
    pub memory: f64,
    /// The run's length if messages and libraries took no time, with the same matches and order of locks.
    pub ideal_duration: u64,
    /// All computation, for comparing runs.
    pub useful: u64,
}

fn whole() -> f64 {
    1.0
}

/// The time of a rank's workers. The parts, but for `memory` and `misdealt`, add up to `workers` times the run's length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankTime {
    /// How many workers it has.
    pub workers: u32,
    /// The program's computation.
    pub compute: u64,
    /// The part of that which was lost to the bandwidth of its host's memory.
    #[serde(default)]
    pub memory: u64,
    /// The program's sleeps.
    pub sleep: u64,
    /// Blocked before its peers were ready, or on a lock.
    pub waiting: u64,
    /// Tests and probes that failed.
    pub polling: u64,
    /// Blocked after its peers were ready.
    pub transfer: u64,
    /// Overheads of MPI and of the task runtime.
    pub library: u64,
    /// With nothing to run, as after the rank has ended.
    pub idle: u64,
    /// The part of that during which tasks were queued for its other workers.
    #[serde(default)]
    pub misdealt: u64,
}

/// All the waits of one pattern, place and cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// The pattern.
    pub pattern: Pattern,
    /// Who waited.
    pub rank: u32,
    /// Where.
    pub path: usize,
    /// For whom.
    pub cause_rank: Option<u32>,
    /// Where that rank was when it came.
    pub cause_path: Option<usize>,
    /// How many waits.
    pub count: u64,
    /// Their total.
    pub time: u64,
}

/// The waiting that one rank caused in one place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delay {
    /// Who.
    pub rank: u32,
    /// Where.
    pub path: usize,
    /// By doing what.
    pub activity: Activity,
    /// How much waiting.
    pub time: u64,
    /// The time of workers that this cost. A task's wait may idle several, or none.
    #[serde(default)]
    pub idled: u64,
}

/// The chain of dependent work from the start of the run to its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CriticalPath {
    /// Its time by path and activity. The largest is first.
    pub profile: Vec<Share>,
    /// Its steps, in order and without gaps.
    pub steps: Vec<PathStep>,
}

/// A part of the critical path's profile.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// Where.
    pub path: usize,
    /// What.
    pub activity: Activity,
    /// Its time on the critical path.
    pub time: u64,
    /// For computation, how far that exceeds its mean over the workers.
    pub imbalance: Option<u64>,
}

/// A step of the critical path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathStep {
    /// Who.
    pub rank: u32,
    /// Where.
    pub path: usize,
    /// What.
    pub activity: Activity,
    /// From when.
    pub start: u64,
    /// Until when.
    pub end: u64,
}

/// What crossed a link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkLoad {
    /// The link's name.
    pub link: String,
    /// Payload.
    pub bytes: u64,
    /// Payload over what its described bandwidth could carry in the whole run.
    pub utilisation: f64,
    /// Whether each transfer has all its bandwidth. It is then never full, and `utilisation` may exceed 1.
    #[serde(default)]
    pub fatpipe: bool,
}

/// One transfer. Its last three fields add up to its time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TransferTime {
    /// The sending rank, unless it is part of a one-sided operation.
    pub from: Option<u32>,
    /// The receiving rank.
    pub to: u32,
    /// Payload.
    pub bytes: u64,
    /// When it left.
    pub start: u64,
    /// The latency of its route.
    pub latency: u64,
    /// The rest of its time if it had been alone, on the links as they are described.
    pub bandwidth: u64,
    /// What it took beyond that.
    pub contention: u64,
}
