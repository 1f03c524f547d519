//! Rewrites the options of MPICH's and Open MPI's `mpiexec` as those of `run`. Each works, means nothing
//! in a simulation, or is refused by its own name.

mod table;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use self::table::{Meaning, NO_SOCKETS, ONE_OUTPUT, ONE_PROGRAM, OPTIONS, TAG};

/// What a host is divided into. Mapping by any of them fills a host before the next.
const PARTS: [&str; 10] =
    ["slot", "hwthread", "core", "socket", "package", "numa", "board", "machine", "none", "fill"];
const THIS_MACHINE: [&str; 2] = ["localhost", "127.0.0.1"];

/// An option that cannot be used.
#[derive(Debug)]
pub(crate) struct Refusal(String);

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

fn unsupported(what: &str, reason: &str) -> Refusal {
    Refusal(format!("`{what}` is not supported: {reason}"))
}

fn names() -> impl Iterator<Item = (&'static str, Meaning)> {
    OPTIONS.iter().flat_map(|&(names, meaning)| names.split(' ').map(move |name| (name, meaning)))
}

/// For a word with one dash that is no option. Taken as letters, its `h` would print the help and succeed.
pub(crate) fn unknown(word: &str, run: &clap::Command) -> Refusal {
    let own = run.get_arguments().filter_map(|option| Some(format!("--{}", option.get_long()?)));
    let near = maquette_text::nearest(word, own.chain(names().map(|(name, _)| format!("-{name}"))));
    let help =
        near.map_or("`maquette run --help` lists them.".into(), |near| format!("Did you mean `{near}`?"));
    Refusal(format!("`{word}` is not an option\n{help}"))
}

/// Refuses the form `mpiexec -n 1 a : -n 3 b`.
pub(crate) fn check_one_program(words: &[OsString]) -> Result<(), Refusal> {
    let reason =
        format!("{ONE_PROGRAM}\nIf the colon is an argument of the program, put `--` before the program.");
    if words.iter().any(|word| word == ":") { Err(unsupported(":", &reason)) } else { Ok(()) }
}

/// The options that have been translated, and those that depend on others.
#[derive(Default)]
pub(crate) struct Translation {
    options: Vec<OsString>,
    hosts: Vec<String>,
    default_hostfile: Option<OsString>,
    /// Whether ranks are mapped, and numbered, over the hosts in turn. The second has its option as written.
    is_cyclic: Option<bool>,
    numbering: Option<(bool, String)>,
    /// The option that gives each rank several cores.
    widening: Option<String>,
}

impl Translation {
    fn pass(&mut self, option: &str, value: impl AsRef<OsStr>) {
        self.options.push([OsStr::new(&format!("--{option}=")), value.as_ref()].into_iter().collect());
    }

    /// Takes an option and its values, and says whether it is one of `mpiexec`'s.
    pub(crate) fn take(
        &mut self,
        word: &OsStr,
        rest: &mut impl Iterator<Item = OsString>,
    ) -> Result<bool, Refusal> {
        let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=');
        let written = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
        let mut attached = parts.next().map(|value| OsStr::from_bytes(value).to_owned());
        let Some((_, meaning)) = names().find(|(name, _)| *name == written.trim_start_matches('-')) else {
            return Ok(false);
        };
        let mut value = || {
            attached
                .take()
                .or_else(|| rest.next())
                .ok_or_else(|| Refusal(format!("`{written}` needs a value")))
        };
        match meaning {
            Meaning::Passed(option) => self.pass(option, value()?),
            Meaning::Fixed(option) => self.options.push(option.into()),
            Meaning::Nothing(values) => (0..values).try_for_each(|_| value().map(drop))?,
            Meaning::Refused(reason) => return Err(unsupported(&written, reason)),
            Meaning::Variable => {
                let name = value()?;
                let setting = if name.as_bytes().contains(&b'=') {
                    name
                } else {
                    [name, value()?].join(OsStr::new("="))
                };
                self.pass("setenv", setting);
            }
            Meaning::DefaultHostfile => self.default_hostfile = Some(value()?),
            Meaning::Maps(policy) => self.map_by(policy).map_err(|reason| unsupported(&written, reason))?,
            _ => {
                let text = value()?.to_string_lossy().into_owned();
                if let Meaning::Parameter = meaning {
                    value()?;
                }
                let whole = format!("{written} {text}");
                self.interpret(meaning, &text, &whole).map_err(|reason| unsupported(&whole, reason))?;
            }
        }
        attached.map_or(Ok(true), |_| Err(Refusal(format!("`{written}` takes no value"))))
    }

    /// For an option whose meaning depends on its value, which is `text`.
    fn interpret(&mut self, meaning: Meaning, text: &str, whole: &str) -> Result<(), &'static str> {
        let lower = text.to_lowercase();
        let directives = || lower.split([',', ':']);
        match meaning {
            Meaning::Hosts => self.hosts.push(text.into()),
            Meaning::Timeout if text.parse::<i32>().is_err() => return Err("give a whole number of seconds"),
            Meaning::Timeout => self.pass("setenv", format!("MPIEXEC_TIMEOUT={text}")),
            Meaning::MapBy | Meaning::PerResource => {
                let start = if let Meaning::MapBy = meaning { "" } else { "ppr:" };
                self.map_by(&format!("{start}{text}"))?;
                if directives().any(|it| it.starts_with("pe=") && it != "pe=1") {
                    self.widening = Some(whole.into());
                }
            }
            Meaning::CoresPerRank => self.widening = Some(whole.into()).filter(|_| text != "1"),
            Meaning::RankBy if lower == "node" || is_part(&lower) => {
                self.numbering = Some((lower == "node", whole.into()))
            }
            Meaning::RankBy => return Err("ranks are numbered by `slot` or by `node`"),
            Meaning::Parameter if lower.starts_with("coll_") && lower.contains("algorithm") => {
                return Err("choose an algorithm as in --cfg=smpi/allreduce:ring");
            }
            Meaning::Parameter if lower.starts_with("rmaps_") && !lower.contains("oversubscribe") => {
                return Err("place ranks with --map-by or --rankfile");
            }
            Meaning::Parameter if lower == "mca_base_env_list" => return Err("give each variable with -x"),
            Meaning::Stdin if lower == "none" => self.options.push("--no-stdin".into()),
            Meaning::Stdin if lower != "0" => {
                return Err("standard input goes to rank 0, or with `none` to no rank");
            }
            Meaning::Display if directives().any(|it| it.starts_with("map")) => {
                self.options.push("--map".into())
            }
            Meaning::Output => {
                for directive in directives() {
                    self.options.push(match directive {
                        "tag" => TAG.into(),
                        "merge" | "merge-stderr-to-stdout" => "--merge-stderr".into(),
                        _ => return Err(ONE_OUTPUT),
                    });
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn map_by(&mut self, policy: &str) -> Result<(), &'static str> {
        let mut words = policy.split([':', ',']);
        let object = words.next().unwrap_or_default().to_lowercase();
        match &*object {
            "ppr" => match (words.next(), words.next().map(str::to_lowercase).as_deref()) {
                (Some(count), Some("node")) => self.pass("ranks-per-host", count),
                (Some("1"), Some("core" | "hwthread")) => self.is_cyclic = Some(false),
                _ => return Err(NO_SOCKETS),
            },
            "rankfile" => {
                let file = words
                    .next()
                    .and_then(|it| it.split_once('='))
                    .filter(|it| it.0.eq_ignore_ascii_case("file"));
                self.pass("rankfile", file.ok_or("name the file, as in rankfile:file=FILE")?.1);
            }
            "node" => self.is_cyclic = Some(true),
            "" => {}
            part if is_part(part) => self.is_cyclic = Some(false),
            _ => return Err("map by `slot`, `node`, `ppr:K:node` or a part of a host, or give a hostfile"),
        }
        let harmless = ["oversubscribe", "nooversubscribe", "nolocal", "hwtcpus", "corecpus"];
        // MPICH follows a part with a number.
        let is_known = |it: &str| {
            harmless.contains(&it)
                || it.trim_start_matches("pe=").parse::<u32>().is_ok()
                || it == "span" && object == "node"
        };
        match words.all(|word| is_known(&word.to_lowercase())) {
            true => Ok(()),
            false => Err("to spread ranks over the hosts, give `--map-by node` or --ranks-per-host"),
        }
    }

    /// Adds the translated options to those that were `run`'s already.
    pub(crate) fn finish(mut self, own: &mut Vec<OsString>) -> Result<(), Refusal> {
        let given: Vec<_> =
            own.iter().chain(&self.options).map(|it| it.to_string_lossy().into_owned()).collect();
        let has = |option: &str| given.iter().any(|word| word.starts_with(option));
        let is_counted = has("--ranks-per-host") || has("--rankfile");
        let is_dealt = self.is_cyclic == Some(true);
        if let Some(option) = self.widening.take().filter(|_| !is_counted && !is_dealt) {
            return Err(unsupported(
                &option,
                "a rank has its share of its host's cores; give --ranks-per-host",
            ));
        }
        let is_cyclic = match self.numbering.take() {
            Some((by_node, option)) if by_node != is_dealt && !is_counted => {
                return Err(unsupported(
                    &option,
                    "ranks are numbered as they are mapped, unless you give --ranks-per-host",
                ));
            }
            numbering => numbering.map(|it| it.0).or(self.is_cyclic),
        };
        if let Some(is_cyclic) = is_cyclic.filter(|_| !has("--rankfile")) {
            self.pass("placement", if is_cyclic { "cyclic" } else { "block" });
        }
        if let Some(file) =
            self.default_hostfile.take().filter(|_| !has("--hostfile") && !has("--machinefile"))
        {
            self.pass("hostfile", file);
        }
        let hosts = self.hosts.join(",");
        match local_slots(&hosts) {
            _ if self.hosts.is_empty() => {}
            None => self.pass("hosts", hosts),
            Some(slots) if !["-n", "--np", "--ranks"].into_iter().any(has) => {
                self.pass("np", slots.to_string())
            }
            Some(_) => {}
        }
        own.extend(self.options);
        Ok(())
    }
}

fn is_part(word: &str) -> bool {
    PARTS.contains(&word) || word.starts_with('l') && word.ends_with("cache")
}

/// The slots of a list that names only the machine that it runs on, for which the whole platform stands.
fn local_slots(hosts: &str) -> Option<u64> {
    let slots = |entry: &str| {
        let (name, slots) = entry.split_once(':').unwrap_or((entry, "1"));
        slots.parse::<u32>().ok().filter(|_| THIS_MACHINE.contains(&name)).map(u64::from)
    };
    hosts.split(',').map(slots).sum()
}
