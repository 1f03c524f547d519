//! A study's points, each checked and named by a digest of all that its result depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use maquette_session::{Options, quote};
use serde::{Deserialize, Serialize};

use crate::family::{self, Facets, Kin};
use crate::formula;
use crate::inputs::{Inputs, digest, digest_file};
use crate::options::{parse, source};
use crate::point::Point;
use crate::probes::{self, Probe};
use crate::reads::Surroundings;
use crate::store::Store;
use crate::study::{Explain, Replay, Study};

const MOST_POINTS: usize = 100_000;

/// The keys of `vary` that are options of a run. `speed-up.REGION` is one too, and all others go to `--cfg`.
const OPTIONS: [&str; 7] =
    ["platform", "placement", "hostfile", "rankfile", "ranks-per-host", "scheduler", "workers"];

/// The starts of the names of environment variables that change a simulation. Results for other values stay saved.
const VARIABLES: [&str; 6] = ["OMP_", "GOMP_", "MAQUETTE_", "MPIEXEC_", "PAPI_", "LD_PRELOAD"];

/// Finds a program by name. If it is source, builds it in the folder, for a run with the options.
pub type Builder<'a> = &'a dyn Fn(&Path, &Path, &Options) -> Result<PathBuf>;

/// What all points share.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) maquette: PathBuf,
    pub(crate) program: PathBuf,
    pub(crate) inputs: Inputs,
    pub(crate) surroundings: Surroundings,
    pub(crate) replay: Replay,
    pub(crate) is_confined: bool,
    /// Files that every run reads, and that the points' keys already stand for. No link is in their paths.
    pub(crate) exempt: Vec<PathBuf>,
}

impl Setup {
    pub(crate) fn shown(&self, point: &Point) -> String {
        let mut words: Vec<_> = point.options.iter().map(quote).collect();
        words.extend(point.arguments.iter().any(|word| word.starts_with('-')).then(|| "--".into()));
        words.push(quote(&self.program));
        words.extend(point.arguments.iter().map(quote));
        format!("maquette run {}", words.join(" "))
    }
}

pub(crate) struct Plan {
    pub(crate) setup: Setup,
    /// Each combination of the varied values, in the order of their keys.
    pub(crate) series: Vec<Vec<String>>,
    /// By ranks, so that small points show how much memory large ones need.
    pub(crate) points: Vec<Point>,
}

impl Plan {
    /// The points whose results came from something that has changed, each with what that is.
    pub(crate) fn stale(&self, store: &Store) -> Vec<(&Point, String)> {
        let change = |point| store.reads(point)?.change(&self.setup.surroundings);
        self.points.iter().filter_map(|point| Some((point, change(point)?))).collect()
    }

    /// The points that have no good result, each once.
    pub(crate) fn missing(&self, store: &Store) -> Vec<Point> {
        let mut seen = BTreeSet::new();
        let wanted = |point: &&Point| seen.insert(point.key.clone()) && store.load(point).is_err();
        self.points.iter().filter(wanted).cloned().collect()
    }
}

/// A series in words, such as `cluster.bandwidth=10Gbps`.
pub(crate) fn series_name(study: &Study, values: &[String]) -> String {
    let pairs = study.vary.keys().zip(values).map(|(key, value)| format!("{key}={value}"));
    pairs.collect::<Vec<_>>().join(" ")
}

fn options(study: &Study, values: &[String], ranks: u32, seed: u32) -> Vec<String> {
    let varied = study.vary.keys().zip(values).map(|(key, value)| match key.strip_prefix("speed-up.") {
        Some(region) => format!("--speed-up={region}={value}"),
        None if OPTIONS.contains(&key.as_str()) => format!("--{key}={value}"),
        None => format!("--cfg={key}:{value}"),
    });
    let own = [format!("--np={ranks}"), format!("--seed={seed}")];
    study.options.iter().cloned().chain(varied).chain(own).collect()
}

/// Finds or builds the program. One that is built is kept under its digest, where no later build replaces it.
fn program(name: &Path, options: &Options, store: &Store, build: Builder<'_>) -> Result<PathBuf> {
    let scratch = store.scratch()?;
    let program = build(name, scratch.path(), options)?;
    let Ok(file) = program.strip_prefix(scratch.path()) else { return Ok(program) };
    let folder = store.path("programs").join(digest_file(&program)?);
    std::fs::create_dir_all(&folder)?;
    std::fs::rename(&program, folder.join(file))?;
    Ok(folder.join(file))
}

pub(crate) fn make(study: &Study, store: &Store, build: Builder<'_>) -> Result<Plan> {
    let sizes = study.vary.values().map(Vec::len).chain([study.ranks.len(), study.seeds as usize]);
    ensure!(
        sizes.fold(1, usize::saturating_mul) <= MOST_POINTS,
        "the study has more than {MOST_POINTS} points\nVary fewer values, or split it."
    );
    let series = study.vary.values().fold(vec![Vec::new()], |all, values| {
        let longer = |start: &Vec<String>| {
            values.iter().map(|v| [&start[..], std::slice::from_ref(v)].concat()).collect::<Vec<_>>()
        };
        all.iter().flat_map(longer).collect()
    });
    let most = study.ranks[study.ranks.len() - 1];
    let first = options(study, &series[0], most, 0);
    let probes = if study.sensitivity { probes::all(&source(&first)?, most)? } else { Vec::new() };

    let maquette = std::env::current_exe().context("cannot find Maquette's own executable")?;
    let program = program(Path::new(&study.command[0]), &parse(&first)?, store, build)?;
    let mut inputs = Inputs::default();
    let files = [&program].into_iter().chain(&study.inputs).map(|path| inputs.add(path));
    let files = files.collect::<Result<Vec<_>>>()?;
    let variables = std::env::vars_os().map(|(name, value)| (name.display().to_string(), value));
    let variables: BTreeMap<_, _> =
        variables.filter(|(name, _)| VARIABLES.iter().any(|start| name.starts_with(start))).collect();
    let folder = std::env::current_dir()?.into_os_string();
    let (installed, mut exempt) = inputs.add_installed(&maquette, &program)?;
    let shared = digest(&(files, installed, variables, folder, study.replay))?;
    // The list of libraries differs between the nodes of a cluster.
    exempt.push("/etc/ld.so.cache".into());
    for values in &series {
        exempt.extend(parse(&options(study, values, most, 0))?.platform.map(PathBuf::from));
    }
    let exempt: BTreeSet<_> =
        exempt.iter().filter(|it| it.is_file()).flat_map(std::fs::canonicalize).collect();

    let facets = series.iter().map(|values| Facets::of(&options(study, values, most, 0), most, &mut inputs));
    let facets = facets.collect::<Result<Vec<_>>>()?;
    let surroundings = Surroundings::new(!study.inputs.is_empty())?;

    let mut points = Vec::new();
    let mut add = |index: usize, ranks, seed, probe: Option<&(Probe, Vec<String>)>| -> Result<()> {
        let changes = probe.map_or(&[][..], |probe| &probe.1);
        let options = [&options(study, &series[index], ranks, seed), changes].concat();
        let arguments = study.command[1..].iter().map(|word| formula::expand(word, ranks, seed));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let explained = seed == 0
            && probe.is_none()
            && (study.explain == Explain::All || study.explain == Explain::First && index == 0);
        let run = digest(&(&shared, ranks, seed, &arguments, inputs.add_named(&arguments)?))?;
        let key = digest(&(&run, &options, &facets[index].whole))?;
        let kin = Kin::new(&run, &facets[index])?;
        let parts = [
            format!("ranks={ranks}"),
            series_name(study, &series[index]),
            if study.seeds > 1 { format!("seed={seed}") } else { String::new() },
            probe.map(|probe| probe.0.to_string()).unwrap_or_default(),
        ];
        let label = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ");
        let probe = probe.map(|probe| probe.0);
        points.push(Point {
            key,
            kin,
            label,
            series: index,
            ranks,
            seed,
            probe,
            explained,
            options,
            arguments,
        });
        Ok(())
    };
    for &ranks in &study.ranks {
        for index in 0..series.len() {
            (0..study.seeds).try_for_each(|seed| add(index, ranks, seed, None))?;
        }
    }
    probes.iter().try_for_each(|probe| add(0, most, 0, Some(probe)))?;
    if study.replay != Replay::Never {
        family::count(points.iter_mut().map(|point| &mut point.kin).collect());
    }
    Ok(Plan {
        setup: Setup {
            maquette,
            program,
            inputs,
            surroundings,
            replay: study.replay,
            is_confined: !study.unconfined,
            exempt: exempt.into_iter().collect(),
        },
        series,
        points,
    })
}
