//! Names for tools: of tasks, of regions inside them, and of sampled values.

use maquette_sim_core::{Event, RegionKind};

use crate::Tasks;
use crate::journal::Step;
use crate::runtime::Name;

/// Closes a region even if the code in it is dropped unfinished, as by a timeout.
struct Open<'a> {
    tasks: &'a Tasks,
    is_noted: bool,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if self.tasks.0.0.current.get().is_some() {
            if self.is_noted {
                self.tasks.0.note(|_| Step::Leave);
            }
            self.tasks.emit(Event::Leave);
        }
    }
}

impl Tasks {
    /// Runs `code` inside a region. Regions nest to any depth, and follow the task through
    /// suspension and migration.
    pub fn region<T>(&self, name: &str, code: impl Future<Output = T>) -> impl Future<Output = T> {
        self.enclose(name, true, code)
    }

    pub(crate) async fn enclose<T>(&self, name: &str, is_noted: bool, code: impl Future<Output = T>) -> T {
        if is_noted {
            self.0.note(|_| Step::Enter(name.to_owned()));
        }
        self.emit(Event::Enter { name, kind: RegionKind::User, site: 0 });
        let _open = Open { tasks: self, is_noted };
        code.await
    }

    /// Renames this task, for all of its time.
    pub fn rename(&self, name: impl Into<Name>) {
        let name = name.into();
        self.0.note(|_| Step::Rename(name.to_string()));
        self.emit(Event::Rename { name: &name });
        self.task().name = name;
    }

    /// Names the next task that this one creates, in place of the name that its creation gives. This
    /// is for constructs that have no room for a name, such as OpenMP's.
    pub fn name_next(&self, name: impl Into<Name>) {
        let name = name.into();
        self.0.note(|_| Step::NameNext(name.to_string()));
        self.task().next_name = Some(name);
    }

    /// Reports a value to the tools.
    pub fn sample(&self, name: &str, value: f64) {
        self.0.note(|_| Step::Sample(name.to_owned(), value));
        self.emit(Event::Sample { name, value });
    }
}
