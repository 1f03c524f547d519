//! The friendly interface: what a process can do on its host.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};

use crate::mailbox::PostOffice;
use crate::{Activity, HostId, Kernel, Mailbox, ProcessId, Span, Time};

struct Inner {
    kernel: Kernel,
    post: Rc<PostOffice>,
    host: HostId,
    data: RefCell<Vec<Rc<dyn Any>>>,
}

/// A process's view of the simulation.
///
/// Sleeps, computations and transfers start when they are called, so a process can start several
/// and await them later.
#[derive(Clone)]
pub struct Process(Rc<Inner>);

impl Process {
    pub(crate) fn new(kernel: &Kernel, post: &Rc<PostOffice>, host: HostId) -> Self {
        let hosts = kernel.topology().host_count();
        assert!(host.0 < hosts, "there is no host {}: the machine has {hosts}", host.0);
        Process(Rc::new(Inner {
            kernel: kernel.clone(),
            post: Rc::clone(post),
            host,
            data: RefCell::default(),
        }))
    }

    pub(crate) fn start<F>(self, body: impl FnOnce(Process) -> F, daemon: bool) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
    {
        let kernel = self.kernel().clone();
        let ending =
            Rc::new(Ending { kernel: kernel.clone(), result: Cell::new(None), joiner: Cell::new(None) });
        let (body, end) = (body(self), Rc::clone(&ending));
        let body = async move {
            end.result.set(Some(body.await));
            if let Some(joiner) = end.joiner.take() {
                end.kernel.wake(joiner);
            }
        };
        let id = if daemon { kernel.launch_daemon(body) } else { kernel.launch(body) };
        JoinHandle { id, ending }
    }

    /// The lean interface.
    pub fn kernel(&self) -> &Kernel {
        &self.0.kernel
    }

    /// Where the process runs.
    pub fn host(&self) -> HostId {
        self.0.host
    }

    /// The simulated time.
    pub fn now(&self) -> Time {
        self.kernel().now()
    }

    /// Lets `span` pass.
    pub fn sleep(&self, span: Span) -> Activity {
        self.sleep_until(self.now() + span)
    }

    /// Lets time pass until `time`.
    pub fn sleep_until(&self, time: Time) -> Activity {
        self.kernel().timer(time)
    }

    /// Computes `flops` on one core of this host.
    pub fn compute(&self, flops: f64) -> Activity {
        self.compute_for(self.kernel().length_of(self.host(), flops))
    }

    /// Computes what takes `length` on one free core of this host, at its described speed.
    pub fn compute_for(&self, length: Span) -> Activity {
        self.kernel().start_computation(self.host(), length)
    }

    /// Moves `bytes` from this host to another.
    pub fn transfer(&self, to: HostId, bytes: u64) -> Activity {
        self.kernel().transfer(self.host(), to, bytes)
    }

    /// Awaits `future` for at most `limit`. Pass `&mut future` to be able to await it again.
    pub async fn timeout<F: Future>(&self, limit: Span, future: F) -> Option<F::Output> {
        let (mut future, mut deadline) = (pin!(future), self.sleep(limit));
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => Pin::new(&mut deadline).poll(context).map(|()| None),
        })
        .await
    }

    /// Starts another process.
    pub fn spawn<F>(&self, host: HostId, body: impl FnOnce(Process) -> F) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
    {
        Process::new(self.kernel(), &self.0.post, host).start(body, false)
    }

    /// Starts another process, which does not keep the run alive.
    pub fn spawn_daemon<F>(&self, host: HostId, body: impl FnOnce(Process) -> F) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
    {
        Process::new(self.kernel(), &self.0.post, host).start(body, true)
    }

    /// This process's end of the mailbox with that name and type of message.
    pub fn mailbox<T: 'static>(&self, name: &str) -> Mailbox<T> {
        self.0.post.mailbox(self, name)
    }

    /// Attaches a value to this process, in place of any other of its type.
    pub fn set_data<T: 'static>(&self, value: T) {
        let mut data = self.0.data.borrow_mut();
        data.retain(|other| !other.is::<T>());
        data.push(Rc::new(value));
    }

    /// The value of this type that is attached to this process.
    pub fn data<T: 'static>(&self) -> Option<Rc<T>> {
        self.0.data.borrow().iter().find_map(|value| Rc::clone(value).downcast().ok())
    }
}

struct Ending<T> {
    kernel: Kernel,
    result: Cell<Option<T>>,
    joiner: Cell<Option<ProcessId>>,
}

/// A process's result. Await it to join the process; dropping it lets the process go on.
pub struct JoinHandle<T> {
    id: ProcessId,
    ending: Rc<Ending<T>>,
}

impl<T> JoinHandle<T> {
    /// The process's number, as [`RunError::Deadlock`](crate::RunError::Deadlock) lists it.
    pub fn id(&self) -> ProcessId {
        self.id
    }

    /// Takes the result, if the process has ended.
    pub fn take(&self) -> Option<T> {
        self.ending.result.take()
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<T> {
        self.ending.joiner.set(Some(self.ending.kernel.current()));
        self.take().map_or(Poll::Pending, Poll::Ready)
    }
}
