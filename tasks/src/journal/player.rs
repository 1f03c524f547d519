//! Takes recorded steps again.

use std::cell::RefCell;
use std::collections::HashMap;
use std::future::poll_fn;
use std::ops::Range;
use std::task::Poll;

use maquette_sim_core::{Event, ProcessId, RegionKind, Span};
use maquette_text::{Error, Result};

use super::{Step, Strand};
use crate::runtime::Body;
use crate::{Future, Held, Promise, Tasks};

/// The most bytes in one parcel: 1 TiB.
const LARGEST_PARCEL: u64 = 1 << 40;

/// Things that steps mention by number. Each is made when it is first mentioned, and forgotten after its
/// last mention, whichever strands get there first.
#[derive(Default)]
pub struct Counted<T> {
    /// Each with how often it has been mentioned, and how often it will be.
    known: HashMap<u64, (T, u64, Option<u64>)>,
}

impl<T: Default> Counted<T> {
    fn change<R>(&mut self, number: u64, change: impl FnOnce(&mut (T, u64, Option<u64>)) -> R) -> R {
        let entry = self.known.entry(number).or_default();
        let result = change(entry);
        if entry.2.is_some_and(|uses| entry.1 >= uses) {
            self.known.remove(&number);
        }
        result
    }

    /// Uses one.
    pub fn mention<R>(&mut self, number: u64, using: impl FnOnce(&mut T) -> R) -> R {
        self.change(number, |entry| {
            entry.1 += 1;
            using(&mut entry.0)
        })
    }

    /// Hears of a [`Step::Retire`].
    pub fn retire(&mut self, number: u64, uses: u64) {
        self.change(number, |entry| entry.2 = Some(uses));
    }
}

/// A future, with its promise if nothing has taken that yet.
type Pair = Option<(Option<Promise<()>>, Future<()>)>;

fn pair(slot: &mut Pair) -> &mut (Option<Promise<()>>, Future<()>) {
    slot.get_or_insert_with(|| {
        let (promise, future) = Promise::new();
        (Some(promise), future)
    })
}

/// The futures and held tasks of one program that is replayed.
pub struct Futures {
    /// The runtime's localities that play its own.
    localities: Range<u32>,
    futures: RefCell<Counted<Pair>>,
    /// A held task, or else the process that waits to release it.
    held: RefCell<HashMap<u64, Result<Held, ProcessId>>>,
}

fn check(holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(problem)) }
}

fn check_worker(tasks: &Tasks, worker: Option<u32>) -> Result<()> {
    let workers = tasks.0.workers(tasks.place().locality);
    worker.filter(|&worker| worker >= workers).map_or(Ok(()), |worker| {
        Err(Error::new(format!("a task asks for worker {worker}, but --workers is {workers}")))
    })
}

impl Futures {
    /// For a program whose localities are played by these.
    pub fn new(localities: Range<u32>) -> Futures {
        Futures { localities, futures: RefCell::default(), held: RefCell::default() }
    }

    /// Hears of a [`Step::Retire`] of a future.
    pub fn retire(&self, number: u64, uses: u64) {
        self.futures.borrow_mut().retire(number, uses);
    }

    fn future(&self, number: u64) -> Future<()> {
        match number {
            0 => Future::ready(()),
            _ => self.futures.borrow_mut().mention(number, |slot| pair(slot).1.clone()),
        }
    }

    fn all(&self, numbers: &[u64]) -> Vec<Future<()>> {
        numbers.iter().map(|&number| self.future(number)).collect()
    }

    fn promise(&self, number: u64) -> Result<Promise<()>> {
        let promise = self.futures.borrow_mut().mention(number, |slot| pair(slot).0.take());
        promise.ok_or_else(|| Error::new(format!("future {number} is given two values")))
    }

    fn destination(&self, locality: u32, bytes: u64) -> Result<u32> {
        check(bytes <= LARGEST_PARCEL, "a parcel is larger than 1 TiB")?;
        let found = self.localities.clone().nth(locality as usize);
        found.ok_or_else(|| Error::new(format!("there is no locality {locality}")))
    }

    /// Takes a step for the running task. `play` gives the code of a strand, whose locality counts from
    /// the program's first.
    ///
    /// # Panics
    /// If it is [`Step::End`], [`Step::Retire`], a burst or [`Step::Thread`], which are the caller's.
    pub async fn take(
        &self,
        tasks: &Tasks,
        step: Step,
        play: impl FnOnce(Strand) -> Body + 'static,
    ) -> Result<()> {
        let here = tasks.place().locality - self.localities.start;
        let code = move |locality, number| move |_: Tasks| play(Strand { locality, number });
        let unrecorded = tasks.branch(None);
        if let Step::Spawn { how, .. }
        | Step::Then { how, .. }
        | Step::Dataflow { how, .. }
        | Step::Hold { how, .. } = &step
        {
            check_worker(tasks, how.worker)?;
        }
        match step {
            Step::Compute(picos) => tasks.compute_for(Span::from_picos(picos)).await,
            Step::Declare(work) => tasks.declare(&work).await,
            Step::Sleep(picos) => tasks.sleep(Span::from_picos(picos)).await,
            Step::Yield => tasks.yield_now().await,
            Step::Bind(worker) => check_worker(tasks, Some(worker)).map(|()| tasks.bind(worker))?.await,
            Step::Migrate(worker) => check_worker(tasks, Some(worker)).map(|()| tasks.migrate(worker))?.await,
            Step::Enter(name) => tasks.emit(Event::Enter { name: &name, kind: RegionKind::User, site: 0 }),
            Step::Leave => tasks.emit(Event::Leave),
            Step::Rename(name) => tasks.rename(name),
            Step::NameNext(name) => tasks.name_next(name),
            Step::Sample(name, value) => tasks.sample(&name, value),
            Step::Spawn { how, body, result } => {
                tasks.launch(how, self.promise(result)?, unrecorded, code(here, body)).await;
            }
            Step::Then { input, how, body, result } => {
                let code = code(here, body);
                let (input, promise) = (self.future(input), self.promise(result)?);
                tasks.attach(input, how, promise, unrecorded, |tasks, ()| code(tasks)).await;
            }
            Step::Dataflow { inputs, how, body, result } => {
                let code = code(here, body);
                let (inputs, promise) = (self.all(&inputs), self.promise(result)?);
                tasks.attach_all(inputs, how, promise, unrecorded, |tasks, _| code(tasks)).await;
            }
            Step::Invoke { locality, action, body, result } => {
                let there = self.destination(locality, action.bytes.max(action.reply_bytes))?;
                tasks.dispatch(there, action, self.promise(result)?, unrecorded, code(locality, body)).await;
            }
            Step::Hold { how, body } => {
                let held = tasks.hold(how, code(here, body)).await;
                if let Some(Err(waiter)) = self.held.borrow_mut().insert(body, Ok(held)) {
                    tasks.kernel().wake(waiter);
                }
            }
            Step::Release { body, worker } => {
                let held = poll_fn(|_| self.poll_held(tasks, body)).await;
                let locality = tasks.0.state().tasks[held.key].place.locality;
                check(locality == tasks.place().locality, "it releases a task of another locality")?;
                check_worker(tasks, worker)?;
                tasks.release(held, worker);
            }
            Step::Set(promise) => tasks.set(self.promise(promise)?, ()).await,
            Step::SetRemote { locality, bytes, promise } => {
                tasks.set_remote(self.destination(locality, bytes)?, bytes, self.promise(promise)?, ());
            }
            Step::Wait(future) => tasks.wait(&self.future(future)).await,
            Step::WhenAll { inputs, result } => tasks.join(self.all(&inputs), self.promise(result)?, drop),
            Step::WhenAny { inputs, result } => {
                check(!inputs.is_empty(), "it waits for the first of no futures")?;
                tasks.race(self.all(&inputs), self.promise(result)?, |_, ()| ());
            }
            Step::End | Step::Retire { .. } | Step::Burst(_) | Step::MemoryBurst { .. } | Step::Thread(_) => {
                unreachable!("the caller takes these")
            }
        }
        Ok(())
    }

    /// With other timing, the thread that ran a task may get there before the one that made it.
    fn poll_held(&self, tasks: &Tasks, body: u64) -> Poll<Held> {
        let mut held = self.held.borrow_mut();
        if let Some(Ok(task)) = held.remove(&body) {
            return Poll::Ready(task);
        }
        held.insert(body, Err(tasks.kernel().current()));
        Poll::Pending
    }
}
