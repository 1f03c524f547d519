//! Follows the program's code from one call into the simulator to the next, on ranges of values.
//!
//! It knows the instructions of which compilers make loops that wait. At any other, and at a branch
//! or an address that may differ between trips, it gives up. It changes nothing real.

mod float;
mod integer;

use std::ops::Range;

use iced_x86::{ConditionCode, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

use super::Returning;
use crate::waiting::memory::{Cell, Snapshot, Stores};
use crate::waiting::value::{Value, Whole};

/// Code that runs for longer between two calls is taken to be working.
const MOST_INSTRUCTIONS: u32 = 1000;
const LONGEST_INSTRUCTION: usize = 15;

const RAX: usize = 0;
const RCX: usize = 1;
const RDX: usize = 2;
const RSP: usize = 4;
const RBP: usize = 5;
const ARGUMENTS: [usize; 6] = [7, 6, RDX, RCX, 8, 9];
/// The registers that a call keeps, other than the stack pointer.
pub(crate) const KEPT_REGISTERS: [usize; 6] = [3, RBP, 12, 13, 14, 15];

/// `None` is a flag that may differ between trips.
#[derive(Clone, Copy, Default)]
struct Flags {
    zero: Option<bool>,
    sign: Option<bool>,
    carry: Option<bool>,
    overflow: Option<bool>,
    parity: Option<bool>,
}

impl Flags {
    fn meet(self, condition: ConditionCode) -> Option<bool> {
        use ConditionCode as C;
        let either = |one: Option<bool>, other: Option<bool>| {
            if one == Some(true) || other == Some(true) { Some(true) } else { one.and(other) }
        };
        let less = self.sign.zip(self.overflow).map(|(sign, overflow)| sign != overflow);
        let holds = match condition {
            C::o | C::no => self.overflow,
            C::b | C::ae => self.carry,
            C::e | C::ne => self.zero,
            C::be | C::a => either(self.carry, self.zero),
            C::s | C::ns => self.sign,
            C::p | C::np => self.parity,
            C::l | C::ge => less,
            C::le | C::g => either(less, self.zero),
            C::None => None,
        };
        Some(holds? != matches!(condition, C::no | C::ae | C::ne | C::a | C::ns | C::np | C::ge | C::g))
    }
}

/// The state of interpreted code.
#[derive(Clone)]
pub(crate) struct Machine {
    pub(crate) registers: [Value; 16],
    /// The two halves of each `xmm` register.
    vectors: [[Value; 2]; 16],
    flags: Flags,
    pub(crate) instruction: usize,
    pub(crate) stores: Stores,
}

impl Machine {
    /// The program as a call returns to it.
    pub(crate) fn new(real: &Returning) -> Machine {
        let mut machine = Machine {
            registers: real.general.map(|register| Value::of(register, 64)),
            vectors: [[Value::Junk; 2]; 16],
            flags: Flags::default(),
            instruction: real.instruction,
            stores: Stores::default(),
        };
        machine.clobber();
        machine.set_result(Value::of(real.result(), 64));
        machine.set_float_result(Value::of(real.float, 64));
        machine
    }

    fn clobber(&mut self) {
        for register in (0..16).filter(|register| *register != RSP && !KEPT_REGISTERS.contains(register)) {
            self.registers[register] = Value::Junk;
        }
        (self.vectors, self.flags) = ([[Value::Junk; 2]; 16], Flags::default());
    }

    pub(crate) fn set_result(&mut self, value: Value) {
        self.registers[RAX] = value;
    }

    pub(crate) fn set_float_result(&mut self, value: Value) {
        self.vectors[0][0] = value;
    }

    pub(crate) fn stack_pointer(&self) -> Option<usize> {
        self.registers[RSP].known(64).map(|pointer| pointer as usize)
    }

    /// On entry to a function: where it will return to.
    pub(crate) fn return_address(&self, real: &mut Snapshot) -> Option<u64> {
        self.stores.load(real, Cell(self.stack_pointer()?, 8))?.known(64)
    }

    /// On entry to a function: an argument that is an integer or a pointer.
    pub(crate) fn argument(&self, real: &mut Snapshot, index: usize) -> Option<u64> {
        match index.checked_sub(ARGUMENTS.len()) {
            None => self.registers[ARGUMENTS[index]],
            Some(slot) => self.stores.load(real, Cell(self.stack_pointer()? + 8 + 8 * slot, 8))?,
        }
        .known(64)
    }

    /// On entry to a function: returns from it.
    pub(crate) fn leave(&mut self, real: &mut Snapshot) -> Option<()> {
        self.instruction = self.return_address(real)? as usize;
        self.registers[RSP] = Value::of(self.stack_pointer()? as u64 + 8, 64);
        self.clobber();
        Some(())
    }

    /// Whether the registers that are known here are as the program really has them.
    pub(crate) fn agrees_with(&self, real: &Returning) -> bool {
        let mut registers = self.registers.iter().zip(real.general);
        registers.all(|(own, real)| own.bytes().zip(real.to_le_bytes()).all(|(own, real)| own == real))
    }

    /// Has the program go on from here, which must be the entry to a function or the return from one.
    pub(crate) fn transfer_to(&self, real: &mut Returning) {
        let values = self.registers.iter().chain([&self.vectors[0][0]]);
        for (own, real) in values.zip(real.general.iter_mut().chain([&mut real.float])) {
            let mut bytes = real.to_le_bytes();
            bytes.iter_mut().zip(own.bytes()).for_each(|(real, own)| *real = own);
            *real = u64::from_le_bytes(bytes);
        }
        real.instruction = self.instruction;
    }
}

/// Runs machines, and remembers the instructions that it has decoded.
pub(crate) struct Interpreter {
    /// The simulator's own code, at which machines stop.
    library: Range<usize>,
    decoded: FxHashMap<usize, Instruction>,
}

impl Interpreter {
    pub(crate) fn new(library: Range<usize>) -> Interpreter {
        Interpreter { library, decoded: FxHashMap::default() }
    }

    /// Runs a machine until it enters the simulator.
    pub(crate) fn run(&mut self, machine: &mut Machine, real: &mut Snapshot) -> Option<()> {
        for _ in 0..MOST_INSTRUCTIONS {
            // The proof is of the program's code, and not of the detours that order its shared accesses.
            let at = crate::sharing::origin(machine.instruction).unwrap_or(machine.instruction);
            if self.library.contains(&at) {
                return Some(());
            }
            let instruction = self.decoded.entry(at).or_insert_with(|| {
                // SAFETY: the program is about to run this code, and no byte past the instruction is read.
                let code = unsafe { std::slice::from_raw_parts(at as *const u8, LONGEST_INSTRUCTION) };
                let unpatched = crate::sharing::unpatched(at);
                Decoder::with_ip(64, unpatched.as_deref().unwrap_or(code), at as u64, DecoderOptions::NONE)
                    .decode()
            });
            machine.instruction = instruction.next_ip() as usize;
            Step { machine, real, instruction }.run()?;
        }
        None
    }
}

/// One instruction at work.
struct Step<'a> {
    machine: &'a mut Machine,
    real: &'a mut Snapshot,
    instruction: &'a Instruction,
}

/// The number of a general register, other than `ah` and its like.
fn general(register: Register) -> Option<usize> {
    let is_high = matches!(register, Register::AH | Register::BH | Register::CH | Register::DH);
    (register.is_gpr() && !is_high).then(|| register.full_register().number())
}

impl Step<'_> {
    fn run(&mut self) -> Option<()> {
        use Mnemonic::*;
        let instruction = self.instruction;
        if instruction.has_lock_prefix() || instruction.op_mask() != Register::None {
            return None;
        }
        match instruction.mnemonic() {
            Nop | Endbr64 | Pause | Mfence | Lfence | Sfence | Vzeroupper => {}
            Mov => self.read(1).and_then(|value| self.write(0, value))?,
            Lea => self.effective_address(self.bits(0)).and_then(|sum| self.write(0, Value::Whole(sum)))?,
            Push if instruction.stack_pointer_increment() == -8 => {
                self.read(0).and_then(|it| self.push(it))?
            }
            Pop if instruction.stack_pointer_increment() == 8 => {
                self.pop(8).and_then(|it| self.write(0, it))?
            }
            Leave => {
                self.machine.registers[RSP] = self.machine.registers[RBP];
                self.machine.registers[RBP] = self.pop(8)?;
            }
            Call => {
                self.jump()?;
                self.push(Value::of(instruction.next_ip(), 64))?;
            }
            Ret => {
                self.machine.instruction =
                    self.pop(instruction.stack_pointer_increment())?.known(64)? as usize
            }
            Jmp => self.jump()?,
            Jrcxz if self.machine.registers[RCX].known(64)? == 0 => self.jump()?,
            Jrcxz => {}
            _ if instruction.condition_code() != ConditionCode::None => self.conditional()?,
            _ if (0..instruction.op_count()).any(|operand| self.register(operand).is_xmm()) => {
                self.float()?
            }
            _ => self.integer()?,
        }
        Some(())
    }

    /// A branch, a `setcc` or a `cmovcc`.
    fn conditional(&mut self) -> Option<()> {
        let holds = self.machine.flags.meet(self.instruction.condition_code())?;
        match (self.instruction.op0_kind(), self.instruction.op_count()) {
            (OpKind::NearBranch64, _) if !self.instruction.is_jcc_short_or_near() => None,
            (OpKind::NearBranch64, _) if holds => self.jump(),
            (OpKind::NearBranch64, _) => Some(()),
            (_, 1) => self.write(0, Value::of(holds.into(), 8)),
            (_, 2) => self.read(holds.into()).and_then(|value| self.write(0, value)),
            _ => None,
        }
    }

    fn jump(&mut self) -> Option<()> {
        self.machine.instruction = self.read(0)?.known(64)? as usize;
        Some(())
    }

    fn push(&mut self, value: Value) -> Option<()> {
        let top = self.machine.stack_pointer()? - 8;
        self.machine.registers[RSP] = Value::of(top as u64, 64);
        self.machine.stores.store(self.real, Cell(top, 8), value)
    }

    fn pop(&mut self, bytes: i32) -> Option<Value> {
        let top = self.machine.stack_pointer()?;
        self.machine.registers[RSP] = Value::of(top as u64 + bytes as u64, 64);
        self.machine.stores.load(self.real, Cell(top, 8))
    }

    /// The register that an operand is, or else [`Register::None`].
    fn register(&self, operand: u32) -> Register {
        let is_register = self.instruction.op_kind(operand) == OpKind::Register;
        if is_register { self.instruction.op_register(operand) } else { Register::None }
    }

    fn bits(&self, operand: u32) -> u32 {
        8 * match self.register(operand) {
            Register::None => self.instruction.memory_size().size() as u32,
            register => register.size() as u32,
        }
    }

    /// The lowest `bits` of the memory operand's address in its segment.
    fn effective_address(&self, bits: u32) -> Option<Whole> {
        let instruction = self.instruction;
        let term = |register: Register| match register {
            Register::None | Register::RIP => Some(Whole::of(0, bits)),
            _ if 8 * (register.size() as u32) < bits => None,
            _ => self.machine.registers[general(register)?].whole(bits),
        };
        let scaled =
            term(instruction.memory_index())?.times(Whole::of(instruction.memory_index_scale().into(), bits));
        Some(
            term(instruction.memory_base())?
                .plus(scaled)
                .plus(Whole::of(instruction.memory_displacement64(), bits)),
        )
    }

    fn address(&self) -> Option<usize> {
        let offset = self.effective_address(64)?.known()? as usize;
        match self.instruction.memory_segment() {
            Register::FS => Some(super::thread::thread_pointer().wrapping_add(offset)),
            Register::GS => None,
            _ => Some(offset),
        }
    }

    fn cell(&self) -> Option<Cell> {
        Some(Cell(self.address()?, self.instruction.memory_size().size()))
            .filter(|cell| (1..=8).contains(&cell.1))
    }

    /// An operand of at most 64 bits, or the lower half of a vector register.
    fn read(&mut self, operand: u32) -> Option<Value> {
        let register = self.register(operand);
        match self.instruction.op_kind(operand) {
            OpKind::Register if register.is_xmm() => Some(self.machine.vectors.get(register.number())?[0]),
            OpKind::Register => Some(self.machine.registers[general(register)?].narrowed(self.bits(operand))),
            OpKind::Memory => self.machine.stores.load(self.real, self.cell()?),
            OpKind::NearBranch64 => Some(Value::of(self.instruction.near_branch64(), 64)),
            _ => Some(Value::of(self.instruction.try_immediate(operand).ok()?, 64)),
        }
    }

    /// Writes to memory or to a general register.
    fn write(&mut self, operand: u32, value: Value) -> Option<()> {
        if self.instruction.op_kind(operand) == OpKind::Memory {
            let cell = self.cell()?;
            return self.machine.stores.store(self.real, cell, value);
        }
        self.set(general(self.register(operand))?, self.bits(operand), value)
    }

    /// Writes the lowest `bits` of a general register.
    fn set(&mut self, register: usize, bits: u32, value: Value) -> Option<()> {
        let (old, value) = (self.machine.registers[register], value.narrowed(bits));
        self.machine.registers[register] = match value.whole(bits) {
            Some(whole) if bits == 32 => Value::Whole(whole.resized(64, false)),
            _ if bits >= 32 || old == Value::Junk => value,
            // The rest of the register stays. Compilers never go on to use it if it varies.
            _ => match old.known(64).zip(value.known(bits)) {
                Some((old, new)) => Value::of(old >> bits << bits | new, 64),
                None if KEPT_REGISTERS.contains(&register) => return None,
                None => value,
            },
        };
        Some(())
    }
}
