//! What a strand asks of the runtime. Recordings store these types by position: add variants last.

use std::borrow::Cow;

use maquette_counters::Work;
use serde::{Deserialize, Serialize};

use crate::{Action, Spawn};

/// A call of [`Tasks`](crate::Tasks). Strands and futures are numbers, and times are in picoseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are the methods of `Tasks`, and their parameters")]
pub enum Step {
    /// The strand ends.
    End,
    /// A future, or else a gate, is mentioned that often in all. This step is no strand's.
    Retire {
        number: u64,
        is_future: bool,
        uses: u64,
    },
    /// Computation that takes the same time on every host.
    Compute(u64),
    /// Computation that was measured.
    Burst(u64),
    Declare(Work),
    Sleep(u64),
    Yield,
    Bind(u32),
    Migrate(u32),
    Enter(String),
    Leave,
    Rename(String),
    NameNext(String),
    Sample(String, f64),
    Spawn {
        how: Spawn,
        body: u64,
        result: u64,
    },
    Then {
        input: u64,
        how: Spawn,
        body: u64,
        result: u64,
    },
    Dataflow {
        inputs: Vec<u64>,
        how: Spawn,
        body: u64,
        result: u64,
    },
    Invoke {
        locality: u32,
        action: Action,
        body: u64,
        result: u64,
    },
    Hold {
        how: Spawn,
        body: u64,
    },
    Release {
        body: u64,
        worker: Option<u32>,
    },
    Set(u64),
    SetRemote {
        locality: u32,
        bytes: u64,
        promise: u64,
    },
    Wait(u64),
    WhenAll {
        inputs: Vec<u64>,
        result: u64,
    },
    WhenAny {
        inputs: Vec<u64>,
        result: u64,
    },
    /// What threads do.
    Thread(Waiting),
    /// A `Burst` that also moves bytes through main memory.
    MemoryBurst {
        picos: u64,
        bytes: u64,
    },
}

/// How threads wait for one another. `call` names the wait for tools.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the variants say what their fields are")]
pub enum Waiting {
    /// Adds one to a [`Gate`](super::Gate).
    Signal(u64),
    /// Waits until each gate has had that many signals. If it `depends`, it needs their results.
    Pass { gates: Vec<(u64, u64)>, call: Option<Cow<'static, str>>, depends: bool },
    /// Waits for a `Wake` of its number, or its `limit`, or until so many have come to its `meeting`.
    Park { number: u64, call: Cow<'static, str>, limit: Option<u64>, meeting: Option<(u64, u32)> },
    /// Ends a `Park`.
    Wake(u64),
    /// The locality's process exits, and its other threads drop what they are doing.
    Exit,
}
