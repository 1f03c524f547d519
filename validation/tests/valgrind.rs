//! Emulated counters against callgrind, cachegrind and closed forms.
//!
//! Valgrind runs the kernel as built without counters. Its counts for each instruction are summed
//! over the kernel's own functions, under these conventions:
//!
//! - Alignment padding is no instruction.
//! - A `rep` is one instruction and no branch. Callgrind counts a pass for each element and one more.
//! - Branches are all the instructions that `objdump` shows as jumps, calls and returns.
//! - An instruction that changes memory also loads it. Callgrind counts only the store.

use std::collections::{HashMap, HashSet};

use maquette_validation::Scratch;
use maquette_validation::kernels::{CACHEGRIND, KERNELS, Size, build, for_each, printed, printing, result};

const EXACT: [&str; 5] = ["TOT_INS", "BR_INS", "BR_CN", "SR_INS", "LD_INS"];
const FLOPS: [&str; 3] = ["FP_OPS", "SP_OPS", "DP_OPS"];
/// Functions that come from the driver or the C library's start-up files.
const OUTSIDE: &str = "main _start frame_dummy register_tm_clones deregister_tm_clones __do_global_dtors_aux \
                       _dl_relocate_static_pie set_fast_math";
const PREFIXES: [&str; 7] = ["data16", "cs", "rex.W", "lock", "notrack", "addr32", "bnd"];

/// The kernel's instructions by address, without prefixes, and the names of its functions.
fn disassemble(scratch: &Scratch, object: &str) -> (HashMap<u64, String>, HashSet<String>) {
    let listing = scratch.run(&format!("objdump -d -j .text --no-show-raw-insn {object}")).success().stdout;
    let (mut instructions, mut functions, mut inside) = (HashMap::new(), HashSet::new(), false);
    for line in listing.lines() {
        if let Some((_, name)) = line.strip_suffix(">:").and_then(|line| line.split_once('<')) {
            inside = !OUTSIDE.split_whitespace().any(|outside| outside == name);
            functions.extend(inside.then(|| name.to_owned()));
        } else if let Some((address, text)) = line.split_once(":\t").filter(|_| inside) {
            let words: Vec<&str> =
                text.split_whitespace().skip_while(|word| PREFIXES.contains(word)).collect();
            instructions.insert(u64::from_str_radix(address.trim(), 16).unwrap(), words.join(" "));
        }
    }
    (instructions, functions)
}

/// Calls `visit` for each line of costs in a profile, with the latest value of `key`, the line's
/// position, and its costs by event.
fn read_profile(
    scratch: &Scratch,
    file: &str,
    key: &str,
    mut visit: impl FnMut(&str, &str, &dyn Fn(&str) -> u64),
) {
    let text = scratch.text(file);
    let (mut events, mut value, mut lines) = (Vec::new(), "", text.lines());
    while let Some(line) = lines.next() {
        if let Some(names) = line.strip_prefix("events: ") {
            events = names.split_whitespace().collect();
        } else if let Some(new) = line.strip_prefix(key) {
            value = new;
        } else if line.starts_with("calls=") {
            // The next line is the callee's cost.
            lines.next();
        } else if line.starts_with(|c: char| c.is_ascii_digit()) {
            let fields: Vec<&str> = line.split_whitespace().collect();
            let column = |event: &str| 1 + events.iter().position(|&name| name == event).unwrap();
            visit(value, fields[0], &|event| {
                fields.get(column(event)).map_or(0, |cost| cost.parse().unwrap())
            });
        }
    }
}

/// Callgrind's counts of [`EXACT`].
fn callgrind(scratch: &Scratch, flags: &str, (n, rounds): Size) -> [u64; 5] {
    let object = if flags.contains("-shared") { "plain.so" } else { "plain" };
    let options = "--dump-instr=yes --dump-line=no --compress-pos=no --compress-strings=no --skip-plt=no \
                   --cache-sim=yes --branch-sim=yes --callgrind-out-file=callgrind.out";
    scratch.run(&format!("valgrind --tool=callgrind {options} ./plain {n} {rounds}")).success();
    let (instructions, _) = disassemble(scratch, object);
    // Without optimisation there is no padding, but there are real `nop`s.
    let is_padded = flags.contains("-O2") || flags.contains("-O3");
    let mut totals = [0; 5];
    read_profile(scratch, "callgrind.out", "ob=", |file, address, cost| {
        let address = u64::from_str_radix(address.trim_start_matches("0x"), 16).unwrap();
        let Some(text) = instructions.get(&address).filter(|_| file.ends_with(&format!("/{object}"))) else {
            return;
        };
        let is = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
        let (runs, loads, stores) = (cost("Ir"), cost("Dr"), cost("Dw"));
        let only_stores = is(&[
            "mov", "vmov", "push", "call", "set", "fst", "fist", "fnst", "stos", "vextr", "pextr", "vpextr",
        ]);
        let counts = match () {
            _ if is_padded && is(&["nop", "xchg %ax,%ax"]) => [0; 5],
            _ if is(&["rep stos", "rep movs"]) => [runs - stores, 0, 0, stores, loads],
            _ if is(&["j", "call", "ret"]) => [runs, runs, cost("Bc"), stores, loads],
            // Valgrind splits gathers and locked instructions into several accesses.
            _ => [runs, 0, 0, stores.min(runs), (loads + if only_stores { 0 } else { stores }).min(runs)],
        };
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    });
    totals
}

/// Cachegrind's first-level misses in the kernel's functions and in those that we model.
fn cachegrind(scratch: &Scratch, (n, rounds): Size) -> u64 {
    scratch.run(&format!("{CACHEGRIND} ./plain {n} {rounds}")).success();
    let (_, functions) = disassemble(scratch, "plain");
    let mut misses = 0;
    read_profile(scratch, "cachegrind.out", "fn=", |function, _, cost| {
        if functions.contains(function)
            || ["memcpy", "memmove", "memset"].iter().any(|name| function.contains(name))
        {
            misses += cost("D1mr") + cost("D1mw");
        }
    });
    misses
}

/// Checks that counting and tracing change neither the result nor each other's counts. Returns
/// [`EXACT`], [`FLOPS`] and the first-level misses.
fn emulate(scratch: &Scratch, what: &str, (n, rounds): Size) -> ([u64; 5], [u64; 3], u64) {
    let (expected, _) = result(&scratch.run(&format!("./plain {n} {rounds}")).success());
    let [counted, traced] = [&[][..], &["L1_DCM"]].map(|more| {
        let events = printing(&[&EXACT, &FLOPS[..], more].concat());
        let options = "--platform machine.yaml --compute counted --counter-source emulated";
        let outcome =
            scratch.run(&format!("maquette run -n 1 {options} {events} ./counted {n} {rounds}")).success();
        assert_eq!(result(&outcome).0, expected, "{what}");
        outcome
    });
    let value = |event| {
        assert_eq!(printed(&counted, event), printed(&traced, event), "{what}: {event} changes with tracing");
        printed(&counted, event)[0]
    };
    (EXACT.map(value), FLOPS.map(value), printed(&traced, "L1_DCM")[0])
}

#[test]
fn kernels_agree_with_callgrind_cachegrind_and_their_flops() {
    /// These miss seldom, or share the cache with `malloc` and the unwinder, which we do not see.
    const WITHOUT_MISSES: [&str; 5] = ["nbody.c", "machine.c", "queens.c", "table.cpp", "shapes.cpp"];
    for_each(KERNELS.iter().flat_map(|kernel| [(kernel, "-O2"), (kernel, "-O3")]), |(kernel, flags)| {
        let (scratch, what) = (build(kernel.file, flags), format!("{} {flags}", kernel.file));
        let (exact, flops, misses) = emulate(&scratch, &what, kernel.small);
        assert_eq!(exact, callgrind(&scratch, flags, kernel.small), "{what}: {EXACT:?}");
        let all = (kernel.flops)(kernel.small.0, kernel.small.1);
        assert_eq!(flops, if kernel.single { [all, all, 0] } else { [all, 0, all] }, "{what}: {FLOPS:?}");
        if !kernel.in_library && !WITHOUT_MISSES.contains(&kernel.file) {
            let expected = cachegrind(&scratch, kernel.small);
            println!("{what}: {misses} misses, cachegrind {expected}");
            assert!(misses.abs_diff(expected) * 100 <= expected, "{what}: {misses} misses, not {expected}");
        }
    });
}

#[test]
fn every_way_of_building_agrees_with_callgrind() {
    let awkward = [
        "-O0",
        "-O1 -g3 -pipe",
        "-O2 -fno-pie -no-pie -fstack-protector-all",
        "-O2 -masm=intel -fcf-protection",
        "-O3 -march=haswell -funroll-loops",
        "-Os -ffunction-sections -Wl,--gc-sections",
        "-O2 -shared -fPIC",
        "-O2 -flto",
    ];
    let others = [
        ("shapes.cpp", "-O0"),
        ("shapes.cpp", "-O2 -g -flto -ffunction-sections -Wl,--gc-sections"),
        ("shapes.cpp", "-O2 -shared -fPIC -fno-plt"),
        ("spmv.c", "-O3 -march=skylake -ffast-math"),
        ("heat.f90", "-O3 -march=haswell -flto"),
    ];
    for_each(awkward.map(|flags| ("awkward.c", flags)).into_iter().chain(others), |(file, flags)| {
        let (scratch, what) = (build(file, flags), format!("{file} {flags}"));
        let size = KERNELS.iter().find(|kernel| kernel.file == file).map_or((300, 7), |kernel| kernel.small);
        assert_eq!(emulate(&scratch, &what, size).0, callgrind(&scratch, flags, size), "{what}: {EXACT:?}");
    });
}

/// Valgrind may not know this processor's instructions, but the flops are known.
#[test]
fn native_instructions_keep_the_flops() {
    for_each(KERNELS.iter().filter(|kernel| ["matmul.c", "heat.f90"].contains(&kernel.file)), |kernel| {
        let scratch = build(kernel.file, "-O3 -march=native -mprefer-vector-width=512");
        let (_, [flops, ..], _) = emulate(&scratch, kernel.file, kernel.small);
        assert_eq!(flops, (kernel.flops)(kernel.small.0, kernel.small.1), "{}", kernel.file);
    });
}
