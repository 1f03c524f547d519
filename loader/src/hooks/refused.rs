//! Functions whose state the C library or the kernel keeps for the whole process, and that therefore end
//! the run by name. A program may import one and never call it.

use super::{has_other_ranks, hooks};
use crate::{memory, rank};

fn refuse(name: &str) -> ! {
    rank::fail(&format!(
        "rank {} called {name}, whose state Maquette cannot keep apart for each rank; docs/ranks.md lists what works",
        memory::resident()
    ))
}

macro_rules! refused {
    ($($name:literal => $function:ident $(if $applies:path)?;)*) => {
        hooks! { $($name => $function $(if $applies)?;)* }
        $(extern "C" fn $function() -> ! {
            refuse(stringify!($function))
        })*
    };
}

refused! {
    c"signalfd" => signalfd;
    c"sigblock" => sigblock;
    c"sigsetmask" => sigsetmask;
    c"sighold" => sighold;
    c"sigset" => sigset;
    c"mq_notify" => mq_notify if has_other_ranks;
    c"getutent" => getutent if has_other_ranks;
    c"getutxent" => getutxent if has_other_ranks;
    c"getfsent" => getfsent if has_other_ranks;
    c"getttyent" => getttyent if has_other_ranks;
    c"getnetgrent" => getnetgrent if has_other_ranks;
    c"getaliasent" => getaliasent if has_other_ranks;
    c"getrpcent" => getrpcent if has_other_ranks;
    c"re_comp" => re_comp if has_other_ranks;
    c"chroot" => chroot if has_other_ranks;
    c"daemon" => daemon if has_other_ranks;
}
