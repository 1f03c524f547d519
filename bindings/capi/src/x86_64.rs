//! What is particular to x86-64.

/// Exports `$body` under each name, through a stub that notes the return address. No call is made
/// by way of another exported name, so a tool that interposes one sees only the program's calls.
macro_rules! export {
    ($name:ident, $profiling_name:ident, $body:ident) => {
        $crate::x86_64::export!($name, $body);
        $crate::x86_64::export!($profiling_name, $body);
    };
    ($name:ident, $body:ident) => {
        // SAFETY: the stub changes only a register that carries no argument, and then jumps.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "mov r11, [rsp]", "mov [rip + {site}], r11", "jmp {body}",
                site = sym $crate::caller::site::RETURN_ADDRESS, body = sym $body,
            );
        }
    };
}
pub(crate) use export;
