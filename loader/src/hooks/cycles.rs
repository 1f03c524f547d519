//! The processor's cycle counter reads simulated time, at the frequency of the rank's host.
//!
//! Linux can make the instruction fault, but only for a whole thread, and the simulator's stopwatch uses
//! it too. So wherever the program's code has one it is replaced by a trap, and a program that has none
//! pays nothing.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use object::{Object as _, ObjectSymbol as _};

use super::clock;
use crate::arch::float::DefaultFloats;
use crate::arch::{self, CounterRead, Registers};
use crate::catalog::{self, Object, Role};
use crate::local::RankLocal;
use crate::start::prepared;
use crate::{data, memory, signals, sys, unwind};

/// What was at each trap, by its address in the original object. Never swapped.
static SITES: RankLocal<BTreeMap<usize, CounterRead>> = RankLocal::new(BTreeMap::new());
/// The real time that a trap takes, which the instruction would not.
static TRAP_COST: OnceLock<Duration> = OnceLock::new();

/// The functions in an object's table of symbols.
fn listed_functions(object: &Object) -> Option<Vec<Range<usize>>> {
    let reader = object::ReadCache::new(std::fs::File::open(object.elf.path()).ok()?);
    let file = object::File::parse(&reader).ok()?;
    let functions = file.symbols().filter(|symbol| symbol.kind() == object::SymbolKind::Text);
    let start = |symbol: &object::Symbol<'_, '_, _>| object.elf.bias + symbol.address() as usize;
    Some(functions.map(|symbol| start(&symbol)..start(&symbol) + symbol.size() as usize).collect())
}

/// Its bytes also occur inside other instructions, so each function that has them is decoded from its start.
fn find_reads(object: &Object, code: &[u8]) -> Vec<(usize, CounterRead)> {
    let (base, mut listed) = (code.as_ptr() as usize, None);
    let mut functions = BTreeMap::new();
    for address in arch::possible_counter_reads(code).map(|offset| base + offset) {
        let start = unwind::function_start(address).or_else(|| {
            let listed = listed.get_or_insert_with(|| listed_functions(object).unwrap_or_default());
            listed.iter().find(|function| function.contains(&address)).map(|function| function.start)
        });
        if let Some(start) = start.filter(|&start| start >= base) {
            let last = functions.entry(start).or_insert(address);
            *last = address.max(*last);
        }
    }
    functions.into_iter().flat_map(|(start, last)| arch::counter_reads(&code[start - base..], last)).collect()
}

/// Replaces the instruction in `object`. A debugger would stop at each trap, so there it stays.
pub(super) fn install(object: &Object) -> io::Result<()> {
    if object.role != Role::Program || object.is_fortran_runtime() || object.is_cxx_runtime() {
        return Ok(());
    }
    let segments = object
        .elf
        .segments()
        .filter(|segment| segment.p_flags & (libc::PF_X | libc::PF_R) == libc::PF_X | libc::PF_R);
    let reads: Vec<_> = segments.flat_map(|segment| find_reads(object, object.elf.bytes(segment))).collect();
    if reads.is_empty() || sys::is_traced() {
        return Ok(());
    }
    // The handler may block, so it runs on the rank's stack, and must not leave the signal masked.
    signals::handle(arch::TRAP, on_trap, libc::SA_NODEFER)?;
    TRAP_COST.get_or_init(|| {
        let mut costs = [(); 31].map(|()| {
            let start = Instant::now();
            arch::trap();
            start.elapsed()
        });
        *costs.select_nth_unstable(15).1
    });
    for (address, read) in reads {
        object.patch(address, &arch::TRAP_CODE)?;
        SITES.with(|sites| sites.insert(address, read));
    }
    Ok(())
}

extern "C" fn on_trap(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: this is a handler.
    let mut registers = unsafe { Registers::of(context) };
    if TRAP_COST.get().is_none() && catalog::in_simulator(registers.instruction()) {
        return registers.skip(arch::TRAP_CODE.len());
    }
    let site = memory::original(registers.instruction());
    let read = catalog::in_program(site).then(|| SITES.with(|sites| sites.get(&site).copied())).flatten();
    match read {
        Some(read) => read.emulate(&mut registers, sys::keeping_errno(cycles)),
        None => signals::on_fault(signal, info, context),
    }
}

fn cycles() -> u64 {
    let (services, _floats) = (prepared().services, DefaultFloats::enter());
    if clock::simulated_rank().is_some() {
        data::discount(TRAP_COST.get().copied().unwrap_or_default());
    }
    (clock::read_clock().as_nanos() * u128::from(services.frequency(memory::resident())) / 1_000_000_000)
        as u64
}
