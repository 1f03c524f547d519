//! Events' codes and names.

use std::ffi::{c_char, c_int};

use maquette_counters::{EventId, is_event, preset_index, presets};

use super::{Fault, Outcome, Ref, perform, warn, write_text};
use crate::caller::Caller;

const PRESET: c_int = c_int::MIN;
const NATIVE: c_int = 0x4000_0000;

/// The other events, in the order in which ranks first named them.
#[derive(Default)]
struct Natives(Vec<String>);

pub(super) fn code_of(me: &Caller, name: &str) -> Outcome<c_int> {
    if let Some(index) = preset_index(name) {
        return Ok(PRESET + index as c_int);
    }
    let natives = &mut me.shared::<Natives>().0;
    let index = natives.iter().position(|native| native == name).unwrap_or(natives.len());
    if index == natives.len() {
        natives.push(is_event(name).then(|| name.to_owned()).ok_or(Fault::NoEvent)?);
    }
    Ok(NATIVE + index as c_int)
}

pub(super) fn name_of(me: &Caller, code: c_int) -> Outcome<String> {
    match code {
        ..0 => presets().nth(code.abs_diff(PRESET) as usize),
        NATIVE.. => me.shared::<Natives>().0.get((code - NATIVE) as usize).cloned(),
        _ => None,
    }
    .ok_or(Fault::NoEvent)
}

/// An event that the program means to count.
pub(super) fn resolve(me: &Caller, name: &str) -> Outcome<(c_int, EventId)> {
    let id = me.meters().event(name).map_err(|error| warn(me, Fault::NoEvent, error))?;
    Ok((code_of(me, name)?, id))
}

fn query(me: &Caller, name: &str) -> Outcome {
    me.meters().event(name).map(drop).map_err(|_| Fault::NoEvent)
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_query_event(code: c_int) -> c_int {
    perform(|me, _| query(me, &name_of(me, code)?))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_query_named_event(name: Ref<c_char>) -> c_int {
    perform(|me, _| query(me, &name.text()?))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_event_name_to_code(name: Ref<c_char>, code: Ref<c_int>) -> c_int {
    perform(|me, _| {
        *code.get()? = code_of(me, &name.text()?)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_event_code_to_name(code: c_int, name: Ref<c_char>) -> c_int {
    perform(|me, _| {
        let text = name_of(me, code)?;
        write_text(name.slice(text.len().min(127) + 1)?, &text);
        Ok(())
    })
}

/// Steps through the presets, or through the other events named so far.
#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_enum_event(code: Ref<c_int>, modifier: c_int) -> c_int {
    const FIRST: c_int = 1;
    /// `PAPI_PRESET_ENUM_AVAIL`, before and since PAPI 7.2.
    const AVAILABLE: [c_int; 2] = [2, 3];
    perform(|me, _| {
        if !(0..=AVAILABLE[1]).contains(&modifier) {
            return Err(warn(
                me,
                Fault::Unsupported,
                "PAPI_enum_event lists all events, or the available ones",
            ));
        }
        let code = code.get()?;
        let mut next = if modifier == FIRST { *code & (PRESET | NATIVE) } else { code.saturating_add(1) };
        while query(me, &name_of(me, next)?).is_err() && AVAILABLE.contains(&modifier) {
            next += 1;
        }
        *code = next;
        Ok(())
    })
}

/// There is one component, so its number is ignored.
#[unsafe(no_mangle)]
extern "C" fn PAPI_enum_cmp_event(code: Ref<c_int>, modifier: c_int) -> c_int {
    PAPI_enum_event(code, modifier)
}

/// The part of `PAPI_event_info_t` that all versions share.
#[repr(C)]
pub(super) struct Info {
    code: c_int,
    symbol: [c_char; 1024],
    short_description: [c_char; 64],
    long_description: [c_char; 1024],
    component: c_int,
    unit: [c_char; 64],
    kinds: [c_int; 6],
    count: c_int,
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_get_event_info(code: c_int, info: Ref<Info>) -> c_int {
    perform(|me, _| {
        let (name, info) = (name_of(me, code)?, info.get()?);
        let marks = me.meters().event(&name).map(|id| me.meters().marks(id, me.index()));
        (info.code, info.component, info.kinds, info.count) = (code, 0, [0; 6], marks.is_ok().into());
        let description =
            marks.map_or(format!("{name} (not available)"), |marks| format!("{name} ({marks})"));
        write_text(&mut info.symbol, &name);
        write_text(&mut info.short_description, &description);
        write_text(&mut info.long_description, &description);
        write_text(&mut info.unit, "");
        Ok(())
    })
}
