//! The bodies of naked functions that pass a call on with its arguments untouched.

/// Goes on to `$next`, which takes the same two arguments and then the return address.
macro_rules! pass_caller {
    ($next:path) => {
        std::arch::naked_asm!("mov rdx, [rsp]", "jmp {}", sym $next)
    };
}
pub(crate) use pass_caller;

/// Goes on to `$then` if the static `$flag`, of one byte, is set, and else to `$otherwise`.
macro_rules! jump_if {
    ($flag:path, $then:path, $otherwise:path) => {
        std::arch::naked_asm!(
            "mov r11, [rip + {flag}@GOTPCREL]",
            "cmp byte ptr [r11], 0",
            "je {otherwise}@PLT",
            "jmp {then}@PLT",
            flag = sym $flag,
            then = sym $then,
            otherwise = sym $otherwise,
        )
    };
}
pub(crate) use jump_if;
