//! `--tool`.

use anyhow::Result;
use maquette_analysis::Plugin;

use super::{Bench, Finisher, Products};

pub(super) fn prepare(options: &Products, bench: &Bench<'_>) -> Result<Option<Finisher>> {
    let mut tools = Vec::new();
    for path in &options.tool {
        // SAFETY: the user named this library, to have its code run here.
        #[allow(unsafe_code)]
        tools.push(bench.attach(unsafe { Plugin::load(path) }?));
    }
    Ok(Some(Box::new(move |_, _| {
        // A tool that has crashed is still borrowed.
        tools.iter().filter_map(|tool| tool.try_borrow_mut().ok()).for_each(|mut tool| tool.finalize());
        Ok(())
    })))
}
