//! What the hooks share that stand in for the checking forms that `_FORTIFY_SOURCE` calls.

unsafe extern "C" {
    safe fn __chk_fail() -> !;
}

/// Aborts as the C library does, if the call would use more than the compiler knows there is room for.
pub(super) fn check(used: usize, room: usize) {
    if used > room {
        __chk_fail();
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;

    use crate::hooks::TABLES;
    use crate::sys;

    #[test]
    fn every_other_form_of_a_replaced_function_is_replaced() {
        let hooks = TABLES.iter().copied().flatten();
        let names: Vec<_> = hooks.flat_map(|hook| hook.names).map(|name| name.to_str().unwrap()).collect();
        let forms = names
            .iter()
            .flat_map(|name| [format!("__{name}_chk"), format!("__{name}_2"), format!("{name}64")]);
        let forms: Vec<_> =
            forms.filter(|form| sys::symbol(&CString::new(form.as_str()).unwrap()).is_some()).collect();
        assert!(forms.contains(&"__read_chk".to_owned()), "{forms:?}");
        let missed: Vec<_> = forms.iter().filter(|form| !names.contains(&form.as_str())).collect();
        assert!(missed.is_empty(), "{missed:?}");
    }
}
