//! Named meeting points. Sends and receives pair up in the order in which they were posted, the
//! message then crosses the network, and both end when it arrives.

use std::any::{Any, TypeId};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::{HostId, Kernel, Listener, ListenerId, Process, ProcessId, Span};

type ByName = FxHashMap<String, Rc<dyn Any>>;

/// All of a simulation's mailboxes, and the messages in transit.
pub(crate) struct PostOffice {
    kernel: Kernel,
    listener: OnceCell<ListenerId>,
    queues: RefCell<FxHashMap<TypeId, ByName>>,
    in_transit: RefCell<Slab<[Rc<dyn Party>; 2]>>,
}

impl PostOffice {
    pub(crate) fn open(kernel: &Kernel) -> Rc<Self> {
        let (queues, in_transit) = Default::default();
        let post =
            Rc::new(PostOffice { kernel: kernel.clone(), listener: OnceCell::new(), queues, in_transit });
        post.listener.get_or_init(|| kernel.listen(post.clone()));
        post
    }

    /// Drops undelivered messages, which may hold handles on this office.
    pub(crate) fn close(&self) {
        drop((self.queues.take(), self.in_transit.take()));
    }

    pub(crate) fn mailbox<T: 'static>(self: &Rc<Self>, process: &Process, name: &str) -> Mailbox<T> {
        let mut queues = self.queues.borrow_mut();
        let queue = queues.entry(TypeId::of::<T>()).or_default().entry(name.into());
        let queue = queue.or_insert_with(|| Rc::new(Queue::<T>::default()));
        let queue = Rc::clone(queue).downcast().expect("queues are filed by type");
        Mailbox { post: Rc::clone(self), process: process.clone(), queue }
    }
}

impl Listener for PostOffice {
    fn done(&self, token: u64) {
        let parties = self.in_transit.borrow_mut().remove(token as usize);
        parties.iter().for_each(|party| self.kernel.wake(party.finish()));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Posted,
    InTransit,
    Done,
}

/// A send, which has a size, or a receive.
struct Posting<T> {
    host: HostId,
    bytes: Option<u64>,
    message: Cell<Option<T>>,
    stage: Cell<Stage>,
    waiter: Cell<ProcessId>,
}

/// A posting, whatever its type of message.
trait Party {
    /// Marks it done, and returns who waits for it.
    fn finish(&self) -> ProcessId;
}

impl<T> Party for Posting<T> {
    fn finish(&self) -> ProcessId {
        self.stage.set(Stage::Done);
        self.waiter.get()
    }
}

/// Unpaired postings: all sends, or all receives.
type Queue<T> = RefCell<VecDeque<Rc<Posting<T>>>>;

/// One process's end of a mailbox for messages of type `T`.
///
/// Sends and receives are posted when they are called: await them at once to block, or later to
/// overlap them with other work.
pub struct Mailbox<T> {
    post: Rc<PostOffice>,
    process: Process,
    queue: Rc<Queue<T>>,
}

impl<T: 'static> Mailbox<T> {
    /// Sends a message that counts as `bytes` on the network. It is delivered even if the result
    /// is dropped.
    pub fn send(&self, message: T, bytes: u64) -> Sending<T> {
        Sending(self.post(Some(message), Some(bytes)))
    }

    /// Receives a message. If the result is dropped before a sender has come, it takes none.
    pub fn receive(&self) -> Receiving<T> {
        Receiving(self.post(None, None))
    }

    /// Sends, or gives the message back if no receiver comes within `limit`. A transfer that has
    /// started by then is awaited to its end.
    pub async fn send_timeout(&self, message: T, bytes: u64, limit: Span) -> Result<(), T> {
        let mut sending = self.send(message, bytes);
        if self.process.timeout(limit, &mut sending).await.is_none() {
            if sending.0.withdraw() {
                return Err(sending.0.posting.message.take().expect("an unpaired send has its message"));
            }
            sending.await;
        }
        Ok(())
    }

    /// Receives, or gives up if no sender comes within `limit`. A transfer that has started by
    /// then is awaited to its end, so no message is lost.
    pub async fn receive_timeout(&self, limit: Span) -> Option<T> {
        let mut receiving = self.receive();
        match self.process.timeout(limit, &mut receiving).await {
            None if !receiving.0.withdraw() => Some(receiving.await),
            outcome => outcome,
        }
    }

    /// Whether a sender is waiting for a receiver.
    pub fn has_message(&self) -> bool {
        self.queue.borrow().front().is_some_and(|posting| posting.bytes.is_some())
    }

    fn post(&self, message: Option<T>, bytes: Option<u64>) -> Handle<T> {
        let kernel = self.process.kernel();
        let posting = Rc::new(Posting {
            host: self.process.host(),
            bytes,
            message: Cell::new(message),
            stage: Cell::new(Stage::Posted),
            waiter: Cell::new(kernel.current()),
        });
        let mut queue = self.queue.borrow_mut();
        if let Some(other) = queue.pop_front_if(|other| other.bytes.is_some() != bytes.is_some()) {
            let (send, receive) =
                if bytes.is_some() { (Rc::clone(&posting), other) } else { (other, Rc::clone(&posting)) };
            receive.message.set(send.message.take());
            send.stage.set(Stage::InTransit);
            receive.stage.set(Stage::InTransit);
            let (from, to, bytes) = (send.host, receive.host, send.bytes.unwrap_or_default());
            let token = self.post.in_transit.borrow_mut().insert([send, receive]);
            let listener = *self.post.listener.get().expect("the office is open");
            kernel.start_transfer(from, to, bytes, listener, token as u64);
        } else {
            queue.push_back(Rc::clone(&posting));
        }
        Handle { kernel: kernel.clone(), queue: Rc::clone(&self.queue), posting }
    }
}

struct Handle<T> {
    kernel: Kernel,
    queue: Rc<Queue<T>>,
    posting: Rc<Posting<T>>,
}

impl<T> Handle<T> {
    fn is_done(&self) -> bool {
        self.posting.stage.get() == Stage::Done
    }

    fn poll(&self) -> Poll<()> {
        self.posting.waiter.set(self.kernel.current());
        if self.is_done() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Takes the posting back, unless it has been paired.
    fn withdraw(&self) -> bool {
        let unpaired = self.posting.stage.get() == Stage::Posted;
        if unpaired {
            let mut queue = self.queue.borrow_mut();
            let position = queue.iter().position(|other| Rc::ptr_eq(other, &self.posting));
            queue.remove(position.expect("an unpaired posting is queued"));
            self.posting.stage.set(Stage::Done);
        }
        unpaired
    }
}

/// A posted send, which ends when the message has arrived.
pub struct Sending<T>(Handle<T>);

impl<T> Sending<T> {
    /// Whether the message has arrived.
    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }
}

impl<T> Future for Sending<T> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        self.0.poll()
    }
}

/// A posted receive, which ends with the message.
pub struct Receiving<T>(Handle<T>);

impl<T> Receiving<T> {
    /// Whether the message has arrived.
    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }
}

impl<T> Future for Receiving<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<T> {
        self.0.poll().map(|()| self.0.posting.message.take().expect("a receive yields its message once"))
    }
}

impl<T> Drop for Receiving<T> {
    fn drop(&mut self) {
        self.0.withdraw();
    }
}
