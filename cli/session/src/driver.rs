//! What a session needs from the code that runs its ranks.

use maquette_analysis::Symbols;
use maquette_counters::Program;
use maquette_smpi::Settings;

/// What a session needs from the code that runs its ranks.
#[derive(Clone, Copy)]
pub struct Driver {
    /// Turns an address in the program into a source line.
    pub describe_site: fn(usize) -> String,
    /// Hears that the progress line must be erased before the program's next output.
    pub progress_drawn: fn(),
    /// Call stacks and their source lines.
    pub symbols: Symbols,
    /// Whether the ranks need workers, for tasks or threads.
    pub has_tasks: bool,
    /// Whether only a library might need them. If it starts no thread, the run counts one worker for each rank.
    pub may_not_use_tasks: bool,
    /// Why the ranks' standard output could not be written, if it could not.
    pub lost_output: fn() -> Option<std::io::Error>,
    /// What the ranks do towards counting themselves.
    pub program: Program,
}

/// For ranks that are not a program's: they have no source lines and print nothing.
impl Default for Driver {
    fn default() -> Self {
        let describe_site = Settings::default().describe_site;
        Driver {
            describe_site,
            progress_drawn: || {},
            symbols: Symbols::default(),
            has_tasks: false,
            may_not_use_tasks: false,
            lost_output: || None,
            program: Program::Declaring,
        }
    }
}
