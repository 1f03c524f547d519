//! Runs every command that the README, the manual and the lessons show, and follows their links.
//!
//! A page's `sh` and `console` blocks run in order in one shell: a lesson's in its own folder, and the others
//! beside `examples`, `validation` and the stand-ins for the reader's files in `validation/programs/manual`.
//! A command must succeed, unless `echo $?` follows it. In a `console` block it must also print what is
//! shown, where `…` stands for anything. A comment before a block changes that:
//!
//! - `<!-- not run: REASON -->` leaves it out, and the test lists it;
//! - `<!-- file: NAME -->` saves it as a file.
//!
//! `PAGE=lessons/3 cargo test --test manual` runs only the pages with that in their path.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, thread};

use maquette_validation::{Outcome, Scratch, maquette, repository};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// The kinds of block that hold no commands. Rust is run by the examples' documentation tests.
const DATA: [&str; 8] = ["text", "yaml", "json", "csv", "toml", "c", "rust", "xml"];

struct Step {
    command: String,
    output: Option<String>,
}

#[derive(Default)]
struct Page {
    steps: Vec<Step>,
    not_run: Vec<String>,
    links: Vec<String>,
    anchors: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Page {
        let text = fs::read_to_string(path).unwrap();
        let (mut page, mut comment, mut content, mut kind) = <(Page, String, String, String)>::default();
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Html(html) => comment = html.trim().trim_end_matches("-->").trim().to_owned(),
                Event::Text(text) | Event::Code(text) => content += &text,
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::CodeBlock(block)) => {
                    content.clear();
                    kind = if let CodeBlockKind::Fenced(kind) = block {
                        kind.into_string()
                    } else {
                        String::new()
                    };
                }
                Event::Start(Tag::Heading { .. } | Tag::Paragraph) => (content, comment) = Default::default(),
                Event::End(TagEnd::Heading(_)) => {
                    let kept = content.chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
                    page.anchors.push(kept.collect::<String>().to_lowercase().replace(' ', "-"));
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.add_block(path, &kind, &std::mem::take(&mut comment), &content)
                }
                _ => {}
            }
        }
        page
    }

    fn add_block(&mut self, path: &Path, kind: &str, comment: &str, content: &str) {
        if let Some(reason) = comment.strip_prefix("<!-- not run: ") {
            return self.not_run.push(format!("`{}`: {reason}", content.lines().next().unwrap()));
        }
        if let Some(name) = comment.strip_prefix("<!-- file: ") {
            return self
                .steps
                .push(Step { command: format!("cat > {name} <<'END'\n{content}END"), output: None });
        }
        if DATA.contains(&kind) {
            return;
        }
        assert!(["sh", "console"].contains(&kind), "{}: what kind of block is `{kind}`?", path.display());
        for line in content.lines() {
            let continues = |step: &Step| step.command.ends_with('\\');
            match (self.steps.last_mut(), line.strip_prefix("$ ")) {
                (Some(step), _) if continues(step) => step.command += &format!("\n{line}"),
                (Some(step), _)
                    if kind == "sh" && (line.is_empty() || line.starts_with(' ') || line == "done") =>
                {
                    step.command += &format!("\n{line}");
                }
                _ if kind == "sh" => self.steps.push(Step { command: line.into(), output: None }),
                (_, Some(command)) => {
                    self.steps.push(Step { command: command.into(), output: Some(String::new()) })
                }
                (Some(Step { output: Some(output), .. }), None) => *output += &format!("{line}\n"),
                _ => panic!("{}: a console block starts with `$ `, not `{line}`", path.display()),
            }
        }
    }

    /// Runs the steps in `folder` of a scratch folder, and describes the first that goes wrong.
    fn run(&self, folder: &Path) -> Result<(), String> {
        let scratch = Scratch::default();
        if !self.steps.iter().any(|step| step.command == "maquette examples") {
            scratch.run("maquette examples").success();
        }
        std::os::unix::fs::symlink(repository("validation"), scratch.path("validation")).unwrap();
        let mut script = String::from("set -o pipefail; log=$PWD/.log; mkdir $log; last=0\n");
        script += "cp -rL validation/programs/manual/. .\n";
        if self.steps.iter().any(|step| step.command.contains("./solver")) {
            script += "maquette cc -O2 solver.c -o solver\n";
        }
        writeln!(script, "cd ./{}", folder.display()).unwrap();
        for (index, Step { command, .. }) in self.steps.iter().enumerate() {
            let files = format!("> $log/{index} 2>&1; last=$?; echo -n $last > $log/{index}.status");
            writeln!(script, "(exit $last); {{ {command}\n}} {files}").unwrap();
        }
        // The system's Python has the OTF2 reader.
        let path =
            format!("{}:/usr/bin:{}", maquette().parent().unwrap().display(), env::var("PATH").unwrap());
        // The home folder is its own, but the cache and PAPI are the user's.
        let own = |name, usual| env::var_os(name).map_or(env::home_dir().unwrap().join(usual), PathBuf::from);
        let variables = [
            ("PATH", path.into()),
            ("HOME", scratch.path("")),
            ("XDG_CACHE_HOME", own("XDG_CACHE_HOME", ".cache")),
            ("XDG_DATA_HOME", own("XDG_DATA_HOME", ".local/share")),
        ];
        let shell = Outcome::of(scratch.write(".script", script).command("bash .script").envs(variables));
        for (index, Step { command, output }) in self.steps.iter().enumerate() {
            let read = |ending| fs::read_to_string(scratch.path(&format!(".log/{index}{ending}")));
            let (Ok(printed), Ok(status)) = (read(""), read(".status")) else {
                return Err(format!("$ {command}\ndid not end: {}", shell.stderr));
            };
            let may_fail = self.steps.get(index + 1).is_some_and(|next| next.command == "echo $?");
            if status != "0" && !may_fail {
                return Err(format!("$ {command}\n{printed}ended with status {status}"));
            }
            if let Some(shown) = output.as_ref().filter(|shown| !fits(shown, &printed)) {
                return Err(format!("$ {command}\n{printed}but the page shows:\n{shown}"));
            }
        }
        Ok(())
    }
}

/// Whether `text` is `pattern` with each `…` filled in. One at a line's end may take the line break too.
fn fits(pattern: &str, text: &str) -> bool {
    let pattern = pattern.replace("…\n", "…");
    let mut parts = pattern.split('…');
    let Some(rest) = text.strip_prefix(parts.next().unwrap()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)).is_some_and(|rest| rest.ends_with(last))
}

/// Relative to the repository.
fn pages() -> Vec<PathBuf> {
    let mut pages = ["README.md", "CHANGELOG.md"].map(PathBuf::from).to_vec();
    let mut folders = ["docs", "examples"].map(PathBuf::from).to_vec();
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(repository("").join(&folder)).unwrap().map(Result::unwrap) {
            let path = folder.join(entry.file_name());
            if entry.path().is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "md") {
                pages.push(path);
            }
        }
    }
    pages
}

#[test]
fn every_command_runs_and_prints_what_is_shown() {
    let wanted = env::var("PAGE").unwrap_or_default();
    let chosen: Vec<_> =
        pages().into_iter().filter(|page| page.to_str().unwrap().contains(&wanted)).collect();
    assert!(!chosen.is_empty(), "no page has `{wanted}` in its path");
    let (queue, failures) = (Mutex::new(chosen), Mutex::new(String::new()));
    let next = || queue.lock().unwrap().pop();
    let work = || {
        while let Some(path) = next() {
            let page = Page::read(&repository("").join(&path));
            for block in &page.not_run {
                // Past the test harness, which would hide it.
                writeln!(std::io::stderr(), "{}: not run: {block}", path.display()).unwrap();
            }
            let folder =
                path.parent().filter(|folder| folder.starts_with("examples")).unwrap_or(Path::new(""));
            if let Err(failure) = if page.steps.is_empty() { Ok(()) } else { page.run(folder) } {
                writeln!(failures.lock().unwrap(), "\n--- {}\n{failure}", path.display()).unwrap();
            }
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
    });
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn a_wrong_page_is_noticed() {
    let try_page =
        |text: &str| Page::read(&Scratch::default().write("p.md", text).path("p.md")).run(Path::new(""));
    assert_eq!(try_page("```console\n$ echo 1 2 3; false\n1 … 3\n$ echo $?\n1\n```"), Ok(()));
    for text in [
        "```sh\ntrue\nfalse && true\ntrue\n```",
        "```sh\nfalse | cat\n```",
        "```console\n$ echo 1 2\n… 1\n```",
    ] {
        assert!(try_page(text).is_err(), "{text}");
    }
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked() {
    let mut unlinked: Vec<_> =
        pages().iter().map(|page| repository("").join(page).canonicalize().unwrap()).collect();
    let mut broken = Vec::new();
    for path in unlinked.clone() {
        for link in Page::read(&path).links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { Ok(path.clone()) } else { path.with_file_name(file).canonicalize() };
            match target {
                Ok(target)
                    if anchor.is_empty() || Page::read(&target).anchors.iter().any(|it| it == anchor) =>
                {
                    unlinked.retain(|page| *page != target);
                }
                _ => broken.push(format!("{}: {link}", path.display())),
            }
        }
    }
    assert!(broken.is_empty() && unlinked.is_empty(), "broken: {broken:#?}\nnot linked: {unlinked:#?}");
}

#[test]
fn copying_the_examples_again_keeps_edits_and_restores_what_was_deleted() {
    let (scratch, edited, deleted) = (Scratch::default(), "examples/ring.c", "examples/lessons/course.yaml");
    scratch.run("maquette examples").success();
    fs::remove_file(scratch.write(edited, "mine").path(deleted)).unwrap();
    let again = scratch.run("maquette lessons").success().stdout;
    assert!(again.contains("Kept your examples/ring.c") && again.contains("Copied 1 file."), "{again}");
    assert_eq!(scratch.bytes(edited), b"mine");
    assert_eq!(scratch.bytes(deleted), fs::read(repository(deleted)).unwrap());
    scratch.run("maquette examples examples/ring.c").fails_with(&["cannot write examples/ring.c/"]);
}

#[test]
fn bash_completes_options_and_man_shows_examples() {
    let scratch = Scratch::default();
    let completions = scratch.run("maquette completions bash").success().stdout;
    let ask =
        "COMP_WORDS=(maquette run --max-me); COMP_CWORD=2; _maquette maquette --max-me run; echo $COMPREPLY";
    scratch.write("ask", completions + ask);
    assert_eq!(scratch.run("bash ask").success().stdout, "--max-messages\n");
    scratch.run("maquette man pages").success();
    for (page, text) in
        [("run", "--max-host-time"), ("run", "maquette run -n 16"), ("platform-draw", "--output")]
    {
        let shown = scratch.run(&format!("man --warnings --local-file pages/maquette-{page}.1")).success();
        assert!(shown.stdout.contains(text) && shown.stderr.is_empty(), "{shown:#?}");
    }
}
