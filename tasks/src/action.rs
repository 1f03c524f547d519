//! Actions: work that a task starts on another locality, by sending it a parcel.

use std::future::Future as Code;

use maquette_sim_core::{Event, Message, Place, Transfer};
use serde::{Deserialize, Serialize};

use crate::journal::{Branch, Step};
use crate::runtime::Name;
use crate::{Future, Launch, Priority, Promise, Runtime, Spawn, Tasks};

/// The task in which a direct action from elsewhere runs, and a reply's continuations.
const HANDLER: &str = "parcel handler";

/// How to invoke work on a locality.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    name: Name,
    pub(crate) bytes: u64,
    pub(crate) reply_bytes: u64,
    direct: bool,
}

impl Action {
    /// An action that runs as a task of its own, and whose parcels are empty.
    pub fn named(name: impl Into<Name>) -> Action {
        Action { name: name.into(), bytes: 0, reply_bytes: 0, direct: false }
    }

    /// The sizes of the parcels that carry its arguments and its result.
    pub fn bytes(self, arguments: u64, result: u64) -> Action {
        Action { bytes: arguments, reply_bytes: result, ..self }
    }

    /// Runs it as a region of the task that invokes it, or that handles its parcel. If it suspends,
    /// so does that task.
    pub fn direct(self) -> Action {
        Action { direct: true, ..self }
    }
}

impl Tasks {
    /// Runs `body` on a locality, and gives the future of its result.
    ///
    /// # Panics
    /// If there is no such locality.
    pub async fn invoke<T: 'static, F: Code<Output = T> + 'static>(
        &self,
        locality: u32,
        action: Action,
        body: impl FnOnce(Tasks) -> F + 'static,
    ) -> Future<T> {
        let localities = self.0.localities();
        assert!(locality < localities, "there is no locality {locality}: there are {localities}");
        let ((promise, future), branch) = (Promise::new(), self.branch(Some(locality)));
        let _call = self.0.note(|pen| Step::Invoke {
            locality,
            action: action.clone(),
            body: branch.number(),
            result: pen.future(&future),
        });
        self.dispatch(locality, action, promise, branch, body).await;
        future
    }

    pub(crate) async fn dispatch<T: 'static, F: Code<Output = T> + 'static>(
        &self,
        locality: u32,
        Action { name, bytes, reply_bytes, direct }: Action,
        promise: Promise<T>,
        branch: Branch,
        body: impl FnOnce(Tasks) -> F + 'static,
    ) {
        let home = self.place().locality;
        if locality == home {
            self.0.state().localities[home as usize].stats.local_actions += 1;
            let launch = if direct { Launch::Sync } else { Launch::Async };
            return self.launch(Spawn::named(name).launch(launch), promise, branch, body).await;
        }

        self.0.state().localities[home as usize].stats.remote_actions += 1;
        self.pay_spawn().await;
        let tasks = self.clone();
        let how =
            if direct { Spawn::named(HANDLER).priority(Priority::High) } else { Spawn::named(name.clone()) };
        let work = async move {
            let code = tasks.follow(branch, body);
            let value = if direct { tasks.enclose(&name, false, code).await } else { code.await };
            tasks.set_remote(home, reply_bytes, promise, value);
        };
        let key = self.0.create(locality, how, Box::pin(work));
        self.send_parcel(locality, bytes, Some(key), move |runtime| {
            runtime.enqueue(&mut runtime.state(), key, false)
        });
    }

    /// Gives a promise its value when a parcel of that size has reached a locality.
    pub(crate) fn set_remote<T: 'static>(&self, home: u32, bytes: u64, promise: Promise<T>, value: T) {
        self.0.note(|pen| Step::SetRemote { locality: home, bytes, promise: pen.future(&promise.0) });
        let origin = self.origin();
        self.send_parcel(home, bytes, None, move |runtime| {
            promise.fulfil(runtime, value, origin);
            if !runtime.state().continuations.is_empty() {
                let ready = std::mem::take(&mut runtime.state().continuations);
                runtime.start_as(
                    Branch(None),
                    home,
                    Spawn::named(HANDLER).priority(Priority::High),
                    |tasks| async move {
                        tasks.0.state().continuations.extend(ready);
                        tasks.run_continuations().await;
                    },
                );
            }
        });
    }

    /// Sends a parcel, for the task `key` if it starts one, and calls `arrived` at the other end.
    fn send_parcel(&self, to: u32, bytes: u64, key: Option<usize>, arrived: impl FnOnce(&Runtime) + 'static) {
        let (runtime, kernel, from) = (self.0.clone(), self.kernel(), self.place().locality);
        let message = Message {
            id: kernel.observers().new_message(),
            peer: to,
            peer_rank: to,
            bytes,
            ..Message::default()
        };
        self.emit(Event::Send(message));
        let hosts = {
            let localities = &mut self.0.state().localities;
            let stats = &mut localities[from as usize].stats;
            (stats.parcels_sent, stats.bytes_sent) = (stats.parcels_sent + 1, stats.bytes_sent + bytes);
            (localities[from as usize].host, localities[to as usize].host)
        };
        let transfer =
            Transfer { message: message.id, since: kernel.now(), from: hosts.0, to: hosts.1, bytes };
        kernel.launch(async move {
            runtime.0.kernel.transfer(hosts.0, hosts.1, bytes).await;
            let place = {
                let state = &mut *runtime.state();
                let stats = &mut state.localities[to as usize].stats;
                (stats.parcels_received, stats.bytes_received) =
                    (stats.parcels_received + 1, stats.bytes_received + bytes);
                key.map_or(Place { locality: to, ..Place::default() }, |key| state.tasks[key].place)
            };
            runtime.0.kernel.emit(place, Event::Arrive(transfer));
            runtime.0.kernel.emit(place, Event::Receive(Message { peer: from, peer_rank: from, ..message }));
            arrived(&runtime);
        });
    }
}
