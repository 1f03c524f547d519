//! Rewrites the options of `smpirun` and `mpiexec`, which have one dash, as those of `run`.

use std::ffi::OsString;

use anyhow::{Result, bail, ensure};

use crate::mpiexec::{self, Translation};

/// Options that mean the same here, with a second dash.
const SAME: [&str; 11] =
    ["np", "platform", "hostfile", "machinefile", "map", "quiet", "wrapper", "gdb", "lldb", "vgdb", "help"];
/// Options that change nothing here, and whether a value follows.
const NEEDLESS: [(&str, bool); 5] = [
    ("analyze", false),
    ("foreground", false),
    ("keep-temps", false),
    ("no-privatize", false),
    ("tmpdir", true),
];

/// Translates a whole command line, if its command is `run`, which `definition` describes.
pub(crate) fn translate(line: Vec<OsString>, definition: &clap::Command) -> Result<Vec<OsString>> {
    crate::misplaced::check_command(&line)?;
    if line.get(1).is_none_or(|command| command != "run") {
        return Ok(line);
    }
    let takes_value = |name: &str| {
        definition.get_arguments().any(|option| {
            let mut names = option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
            let named = names.any(|long| long == name)
                || option.get_short().is_some_and(|short| name.chars().eq([short]));
            named && option.get_action().takes_values()
        })
    };
    let mut words = line.into_iter().peekable();
    let mut options: Vec<OsString> = words.by_ref().take(2).collect();
    let (mut traced, mut time_independent, mut trace_file, mut verbatim) = (false, false, None, false);
    // Where `mpiexec` has an option of the same name, two dashes choose ours. A list of hosts may need translating.
    let is_own = |text: &str| {
        let name = text.strip_prefix("--").and_then(|rest| rest.split('=').next());
        name != Some("hosts")
            && name.is_some()
            && definition.get_arguments().any(|option| option.get_long() == name)
    };
    let mut translation = Translation::default();
    while let Some(word) = words.next_if(|word| word.as_encoded_bytes().starts_with(b"-")) {
        let text = word.to_string_lossy().into_owned();
        let name = text.trim_start_matches('-');
        match name {
            "" => {
                verbatim = true;
                break;
            }
            "V" | "version" | "git-version" | "info" => {
                return Ok(vec![options.swap_remove(0), "--version".into()]);
            }
            "bandwidth" | "latency" => {
                let value = words.next().unwrap_or_default();
                options.push(format!("--cfg={name}:{}", value.display()).into());
            }
            _ if is_log(&word) => {}
            "replay" => {
                options[1] = "replay".into();
                options.extend(words.next());
            }
            "trace" => traced = true,
            "trace-ti" => (traced, time_independent) = (true, true),
            "trace-file" => (traced, trace_file) = (true, words.next()),
            _ if name.starts_with("trace") && !text.starts_with("--") => {
                bail!("{text} is not supported; -trace, -trace-ti and -trace-file are")
            }
            _ if !is_own(&text) && translation.take(&word, &mut words)? => {}
            _ => match NEEDLESS.iter().find(|needless| needless.0 == name) {
                Some(&(_, has_value)) => drop(words.next_if(|_| has_value)),
                None => {
                    let is_same = SAME.contains(&name.split('=').next().unwrap_or(name));
                    ensure!(
                        is_same || text.starts_with("--") || is_short(name),
                        mpiexec::unknown(&text, definition)
                    );
                    options.push(if is_same { format!("--{name}").into() } else { word });
                    options.extend(words.next_if(|_| takes_value(if name == "qn" { "n" } else { name })));
                }
            },
        }
    }
    translation.finish(&mut options)?;
    if traced {
        let (option, usual) =
            if time_independent { ("--ti", "smpi_simgrid.txt") } else { ("--paje", "smpi_simgrid.trace") };
        if trace_file.is_some() || !options.contains(&option.into()) {
            options.extend([option.into(), trace_file.unwrap_or(usual.into())]);
        }
    }
    let mut words: Vec<OsString> = words.collect();
    if options.iter().any(|word| word == "--paje" || word == "--perfetto") {
        let before = options.extract_if(.., |word| asks_for_internals(word)).count();
        let after = words.extract_if(.., |word| !verbatim && asks_for_internals(word)).count();
        options.extend((before + after > 0).then(|| "--trace-internals".into()));
    }
    if verbatim {
        // After `--`, even `--cfg` is the program's own.
        return Ok(options.into_iter().chain(["--".into()]).chain(words).collect());
    }
    let (cfg, program): (Vec<_>, Vec<_>) = words
        .into_iter()
        .filter(|word| !is_log(word))
        .partition(|word| word.as_encoded_bytes().starts_with(b"--cfg="));
    ensure!(
        options[1] == "run" || program.is_empty(),
        "-replay takes no program: a replayer of your own is not supported"
    );
    mpiexec::check_one_program(&program)?;
    crate::misplaced::note_option(&options, &program, definition);
    Ok([options, cfg, program].concat())
}

/// Whether these letters are short options of `run`, as in `-qn4`.
fn is_short(letters: &str) -> bool {
    let rest = letters.strip_prefix('q').unwrap_or(letters);
    let count = rest.strip_prefix('n').map(|count| count.trim_start_matches('='));
    ["", "h"].contains(&rest) || count.is_some_and(|count| count.bytes().all(|byte| byte.is_ascii_digit()))
}

fn asks_for_internals(word: &OsString) -> bool {
    let value = word.to_str().and_then(|word| word.strip_prefix("--cfg=tracing/smpi/internals:"));
    value.is_some_and(|value| ["yes", "on", "true", "1"].iter().any(|yes| yes.eq_ignore_ascii_case(value)))
}

/// SimGrid's logging has no counterpart. A program's own `--log=FILE` has no `.` or `:` of this form.
fn is_log(word: &OsString) -> bool {
    let setting = word.to_str().and_then(|word| word.strip_prefix("--log="));
    setting.is_some_and(|setting| {
        setting == "no_loc" || setting.split_once(':').is_some_and(|key| key.0.contains('.'))
    })
}
