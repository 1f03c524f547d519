//! Tells the recorder, if there is one, what ranks do.
//!
//! A call that waits through [`Caller::block_on`] ends the recording by name. One that has recorded
//! its action waits through [`Caller::perform`], and one that records it afterwards through [`Caller::act`].

use maquette_smpi::Journal;
use maquette_smpi::action::{Action, Dependence};

use super::Caller;

impl Caller {
    #[inline]
    pub(crate) fn recorder(&self) -> Option<&dyn Journal> {
        self.rank().journal()
    }

    #[inline]
    pub(crate) fn record(&self, action: impl FnOnce() -> Action) {
        self.rank().record(action);
    }

    /// Notes that the program may act on something that depends on timing, if it does.
    #[inline]
    pub(crate) fn depend(&self, does: bool, dependence: Dependence) {
        self.rank().depend(does, dependence);
    }

    /// Notes that the program has learnt where it runs.
    pub(crate) fn note_host(&self) {
        self.recorder().inspect(|recorder| recorder.note_host(self.index()));
    }

    /// Says that no action stands for the call under way.
    pub(crate) fn cannot_record(&self, how: &str) {
        if let Some(recorder) = self.recorder() {
            let call = self.rank().job().describe(self.rank().call());
            recorder.refuse(format!("{call} (rank {}){how}", self.index()));
        }
    }

    /// Lets the time of an action that is recorded pass.
    #[inline(always)]
    pub(crate) fn perform<F: Future>(&self, future: F) -> F::Output {
        maquette_loader::block_on_deep(future)
    }

    /// The same for the small future of a plain message.
    #[inline(always)]
    pub(crate) fn pass<F: Future + Unpin>(&self, future: F) -> F::Output {
        maquette_loader::block_on_movable(future)
    }

    /// Lets the time of a call pass, and records it if it succeeds. One that fails at once did nothing.
    #[inline]
    pub(crate) fn act<T, E>(
        &self,
        call: impl Future<Output = Result<T, E>>,
        action: impl FnOnce(&T) -> Action,
    ) -> Result<T, E> {
        let since = self.rank().now();
        let result = self.perform(call);
        match &result {
            Ok(value) => self.record(|| action(value)),
            Err(_) if self.rank().now() > since => self.cannot_record(", which failed half-way"),
            Err(_) => {}
        }
        result
    }

    /// The time, for a reading of the program's that costs none.
    pub(crate) fn glance_at_clock(&self) -> maquette_sim_core::Time {
        self.recorder().inspect(|recorder| recorder.note_clock());
        self.rank().now()
    }
}
