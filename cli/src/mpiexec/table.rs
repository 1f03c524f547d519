//! The options of MPICH's and Open MPI's `mpiexec`, and what each means here.

/// What an option comes to. A number is how many values follow it.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// An option of `run`, which takes the same value.
    Passed(&'static str),
    /// An option of `run`, with its value if it has one.
    Fixed(&'static str),
    /// It concerns real hosts, their cores or the launcher itself.
    Nothing(usize),
    /// It cannot be honoured, for this reason.
    Refused(&'static str),
    /// A variable's name and then its value, or both in one word.
    Variable,
    Timeout,
    Hosts,
    DefaultHostfile,
    MapBy,
    RankBy,
    /// As `-map-by` with this value.
    Maps(&'static str),
    /// As `-map-by ppr:` with the value.
    PerResource,
    CoresPerRank,
    Parameter,
    Stdin,
    Display,
    Output,
}

use Meaning::*;

pub(super) const ONE_PROGRAM: &str =
    "all ranks run one program, with the same arguments; give it on the command line";
pub(super) const NO_SOCKETS: &str = "a simulated host has cores but no sockets; give --ranks-per-host";
pub(super) const ONE_OUTPUT: &str = "ranks share one plain output; label its lines with -l, and redirect it";
const NO_SERVER: &str = "a simulation is one process, with no daemon or server to reach";

/// Open MPI's label, which names the job, the rank and the stream.
pub(super) const TAG: &str = "--label=[1,%r]<%s>:";

/// Each row's names are separated by spaces. Any of them may have one dash or two.
pub(super) const OPTIONS: &[(&str, Meaning)] = &[
    ("n c", Passed("np")),
    ("f", Passed("hostfile")),
    ("default-hostfile", DefaultHostfile),
    ("H host hosts hostlist", Hosts),
    ("ppn N npernode perhost", Passed("ranks-per-host")),
    ("pernode", Maps("ppr:1:node")),
    ("ppr", PerResource),
    ("rf rankfile", Passed("rankfile")),
    ("map-by", MapBy),
    ("rank-by", RankBy),
    ("bynode", Maps("node")),
    ("byslot bycore", Maps("slot")),
    ("cpus-per-proc cpus-per-rank", CoresPerRank),
    ("display-map display-devel-map display-diffable-map", Fixed("--map")),
    ("display", Display),
    ("genv env", Variable),
    ("x set-env", Passed("setenv")),
    ("genvlist envlist", Passed("keep-env")),
    ("genvnone envnone", Fixed("--keep-env=")),
    ("wdir wd", Passed("wdir")),
    ("path", Passed("path")),
    ("l prepend-rank", Fixed("--label=[%r] ")),
    ("prepend-pattern", Passed("label")),
    ("tag-output", Fixed(TAG)),
    ("output", Output),
    ("merge-stderr-to-stdout", Fixed("--merge-stderr")),
    ("stdin", Stdin),
    ("timeout", Timeout),
    ("mca gmca pmixmca gpmixmca prtemca omca gomca", Parameter),
    ("genvall envall oversubscribe nooversubscribe nolocal skip-launch-node use-hwthread-cpus", Nothing(0)),
    (
        "bind-to-core bind-to-socket report-bindings display-allocation display-devel-allocation display-topo",
        Nothing(0),
    ),
    (
        "allow-run-as-root enable-x disable-x pmi-port noprefix s preload-binary novm use-regexp do-not-resolve",
        Nothing(0),
    ),
    (
        "enable-hostname-propagation disable-hostname-propagation enable-auto-cleanup disable-recovery",
        Nothing(0),
    ),
    (
        "fwd-mpirun-port enable-instant-on-support leave-session-attached report-child-jobs-separately",
        Nothing(0),
    ),
    (
        "v verbose show-progress print-all-exitcodes output-proctable get-stack-traces report-state-on-timeout",
        Nothing(0),
    ),
    ("d debug-devel debug-daemons debug-daemons-file 1", Nothing(0)),
    ("bind-to binding membind topolib gpus-per-proc cf cartofile arch stream-buffering", Nothing(1)),
    ("launcher launcher-exec bootstrap bootstrap-exec launch-agent rmk demux iface localhost", Nothing(1)),
    ("prefix preload-files max-vm-size personality", Nothing(1)),
    ("app configfile file soft", Refused(ONE_PROGRAM)),
    ("index-argv-by-rank", Refused(ONE_PROGRAM)),
    ("npersocket", Refused(NO_SOCKETS)),
    (
        "cpu-set cpu-list",
        Refused("ranks cannot be tied to cores; to use fewer of each host's, give --ranks-per-host"),
    ),
    ("order-nodes", Refused("hosts are taken in the order of the platform; list them in a hostfile")),
    ("outfile-pattern errfile-pattern outfile errfile output-filename output-from", Refused(ONE_OUTPUT)),
    ("xml xml-file xterm timestamp-output", Refused(ONE_OUTPUT)),
    ("usize", Refused("the universe is the ranks that are started, since no more can be spawned")),
    ("nameserver ompi-server hnp dvm terminate continuous report-events report-uri", Refused(NO_SERVER)),
    ("report-pid", Refused("the simulation has the number of the process that you start")),
    ("disable-auto-cleanup enable-recovery max-restarts with-ft", Refused("a rank that fails ends the run")),
    ("initial-errhandler", Refused("errors are fatal until the program sets a handler")),
    ("memory-alloc-kinds", Refused("all of a rank's memory is the host's")),
    ("debug debugger tv", Refused("give --gdb, or --wrapper with another debugger")),
    ("profile", Refused("to write a profile, give --profile FILE")),
    (
        "do-not-launch",
        Refused("to see the hosts, give --map; to check the platform, use `maquette platform check`"),
    ),
    (
        "am tune runtime-options",
        Refused("its settings are Open MPI's own; give variables with -x, and the rest with --cfg"),
    ),
    ("set-cwd-to-session-dir", Refused("there is no session folder; give -wdir")),
];
