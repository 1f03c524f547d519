//! Functions that fail by name when they are called. A program may import one and never call it.

use std::sync::{Mutex, PoisonError};

use crate::process::refuse;

static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());

extern "C" fn fail<const INDEX: usize>() -> ! {
    let names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    // The last function stands for all the names that did not get their own.
    let name = if INDEX == STUBS.len() - 1 { names[INDEX..].join(" or ") } else { names[INDEX].clone() };
    refuse(&format!("called {name}, which Maquette does not simulate; docs/threads.md lists what works"))
}

macro_rules! stubs {
    ($($index:literal)*) => { &[$(fail::<$index>),*] };
}
const STUBS: &[extern "C" fn() -> !] = stubs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23);

/// The address of a function that ends the run, saying that `name` was called.
pub(crate) fn stub(name: &str) -> usize {
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let index = names.iter().position(|known| known == name).unwrap_or_else(|| {
        names.push(name.to_owned());
        names.len() - 1
    });
    STUBS[index.min(STUBS.len() - 1)] as usize
}
