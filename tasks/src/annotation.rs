//! Names for tools: of tasks, of regions inside them, and of sampled values.

use maquette_sim_core::{Event, RegionKind};

use crate::Tasks;
use crate::runtime::Name;

/// Closes a region even if the code in it is dropped unfinished, as by a timeout.
struct Open<'a>(&'a Tasks);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if self.0.0.0.current.get().is_some() {
            self.0.emit(Event::Leave);
        }
    }
}

impl Tasks {
    /// Runs `code` inside a region. Regions nest to any depth, and follow the task through
    /// suspension and migration.
    pub async fn region<T>(&self, name: &str, code: impl Future<Output = T>) -> T {
        self.emit(Event::Enter { name, kind: RegionKind::User, site: 0 });
        let _open = Open(self);
        code.await
    }

    /// Renames this task, for all of its time.
    pub fn rename(&self, name: impl Into<Name>) {
        let name = name.into();
        self.emit(Event::Rename { name: &name });
        self.task().name = name;
    }

    /// Names the next task that this one creates, in place of the name that its creation gives. This
    /// is for constructs that have no room for a name, such as OpenMP's.
    pub fn name_next(&self, name: impl Into<Name>) {
        self.task().next_name = Some(name.into());
    }

    /// Reports a value to the tools.
    pub fn sample(&self, name: &str, value: f64) {
        self.emit(Event::Sample { name, value });
    }
}
