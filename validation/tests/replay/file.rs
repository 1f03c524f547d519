//! Old, damaged and senseless files.

use maquette_validation::{Outcome, Scratch};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{built, calls, summary};

/// Release 0.1.0 made the recordings by `maquette run -n 4 --compute counted --record …`, and replayed them
/// on the platform beside them to give the summaries.
#[test]
fn recordings_of_version_2_replay_as_they_did() {
    for name in ["calls", "rest"] {
        let scratch = Scratch::default();
        for file in [&format!("{name}.rec"), &format!("{name}.json"), "platform.yaml"] {
            scratch.copy(&format!("validation/programs/replay/version-2/{file}"));
        }
        assert_eq!(scratch.bytes(&format!("{name}.rec"))[12..16], 2u32.to_le_bytes());
        let now = summary(&scratch, "replay", &format!("{name}.rec --platform platform.yaml"));
        for (key, then) in scratch.json(&format!("{name}.json")).as_object().unwrap() {
            assert_eq!(&now[key], then, "{key} of {name}");
        }
    }
}

#[test]
fn damage_is_found_before_a_replay_starts() {
    let scratch = calls();
    scratch.run("maquette run -n 2 --compute none --record r ./program wildcard").success();
    let whole = scratch.bytes("r");
    scratch.run("maquette replay r -n 3").fails_with(&["2 ranks were recorded"]);
    for at in (16..whole.len()).step_by(13).chain([whole.len() - 1]) {
        let mut flipped = whole.clone();
        flipped[at] ^= 4;
        for damaged in [&flipped[..], &whole[..at]] {
            scratch
                .write("bad", damaged)
                .run("maquette replay bad")
                .fails_with(&["bad is truncated or corrupt"]);
        }
    }
    for (version, remedy) in [(1, "to 3: record it again"), (4, "update Maquette")] {
        let mut other = whole.clone();
        other[12] = version;
        let refusal = [&format!("format version {version}"), remedy];
        scratch.write("bad", other).run("maquette replay bad").fails_with(&refusal);
    }
}

fn put_varint(mut value: u64, bytes: &mut Vec<u8>) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

fn take_varint(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    bytes.split_off(..length).unwrap().iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f))
}

/// A recording, taken apart as docs/replay.md describes it.
#[derive(Clone)]
struct Parts {
    /// The description before and after its list of ranks, and then each rank's actions.
    pieces: Vec<Vec<u8>>,
    cores: Vec<Vec<u8>>,
}

impl Parts {
    fn of(file: &[u8]) -> Parts {
        let word = |at: usize| u64::from_le_bytes(file[at..at + 8].try_into().unwrap()) as usize;
        let block = |at| {
            lz4_flex::decompress_size_prepended(&file[at + 20..][..word(at + 8) as u32 as usize]).unwrap()
        };
        let description = block(word(file.len() - 8));
        let (head, mut rest) = description.split_at(3 + usize::from(description[1]));
        let mut parts = Parts { pieces: vec![head.to_vec(), Vec::new()], cores: Vec::new() };
        for _ in 0..take_varint(&mut rest) {
            let chain = std::iter::successors(Some(take_varint(&mut rest) as usize), |&at| Some(word(at)));
            parts.pieces.push(chain.take_while(|&at| at != 0).flat_map(block).collect());
            let mut core = rest.split_off(..8).unwrap().to_vec();
            put_varint(take_varint(&mut rest), &mut core);
            parts.cores.push(core);
        }
        parts.pieces[1] = rest.to_vec();
        parts
    }

    /// A file whose checksums are right.
    fn join(&self) -> Vec<u8> {
        let mut file = [&b"MAQUETTE-REC"[..], &3u32.to_le_bytes()].concat();
        let mut append = |contents: &[u8]| {
            let (offset, packed) = (file.len(), lz4_flex::compress_prepend_size(contents));
            file.extend([0, 0, packed.len() as u32, crc32fast::hash(&packed)].map(u32::to_le_bytes).concat());
            file.extend(crc32fast::hash(&file[offset..]).to_le_bytes().into_iter().chain(packed));
            offset as u64
        };
        let mut description = self.pieces[0].clone();
        put_varint(self.cores.len() as u64, &mut description);
        for (actions, core) in self.pieces[2..].iter().zip(&self.cores) {
            put_varint(append(actions), &mut description);
            description.extend(core);
        }
        description.extend(&self.pieces[1]);
        let last = append(&description);
        [file, last.to_le_bytes().to_vec()].concat()
    }

    /// Changes one piece, or all ranks alike so that they still agree on their collectives.
    fn mutate(&mut self, random: &mut SmallRng) {
        let chosen = random.random_range(0..self.pieces.len() + 2);
        let (place, kind, length) =
            (random.random::<f64>(), random.random_range(0..7), random.random_range(1..24));
        let huge = [u32::MAX.into(), u64::MAX, 1 << 40, (1 << 20) + 1, 1 << 31][random.random_range(0..5)];
        let (small, pieces) = (random.random_range(0..64), self.pieces.len());
        let at = (place * self.pieces[if chosen < pieces { chosen } else { 2 }].len() as f64) as usize;
        let range = if chosen < pieces { chosen..chosen + 1 } else { 2..pieces };
        for piece in self.pieces[range].iter_mut().filter(|piece| at < piece.len()) {
            let (end, mut number) = (piece.len().min(at + length), Vec::new());
            put_varint(huge, &mut number);
            match kind {
                0 => piece[at] = small,
                1 => piece[at] = piece[at].wrapping_add(1),
                2 => piece[at] = piece[at].wrapping_sub(1),
                3 | 4 => drop(piece.splice(at..=at, number)),
                5 => drop(piece.drain(at..end)),
                _ => drop(piece.splice(at..at, piece[at..end].to_vec())),
            }
        }
    }
}

/// `MUTATIONS=20000` searches longer.
#[test]
fn senseless_contents_end_in_a_result_or_an_error() {
    let mutations = std::env::var("MUTATIONS").map_or(100, |count| count.parse().unwrap());
    let programs =
        [("calls.c", "", "-n 4"), ("rest.c", "", "-n 4"), ("hybrid.c", "-fopenmp", "-n 2 --workers 2")];
    let recorded = programs.map(|(source, flags, options)| {
        let scratch = built(&format!("validation/programs/replay/{source}"), flags);
        scratch.run(&format!("maquette run {options} --compute none --record r ./program")).success();
        (source, scratch)
    });
    let of_tasks = Scratch::default();
    crate::tasks::record_random_program(&of_tasks, 1);
    let mut faults = Vec::new();
    for (name, scratch) in recorded.iter().chain([&("tasks", of_tasks)]) {
        let (whole, mut played) = (Parts::of(&scratch.bytes("r")), 0);
        scratch.write("bad", whole.join());
        assert_eq!(summary(scratch, "replay", "bad"), summary(scratch, "replay", "r"));
        for seed in 0..mutations {
            let mut parts = whole.clone();
            parts.mutate(&mut SmallRng::seed_from_u64(seed));
            let outputs = if seed % 4 == 0 { "--timers --truth t --profile p --perfetto f" } else { "" };
            let line = format!("maquette replay -q bad --max-messages 20000 {outputs}");
            let Outcome { status, stderr, .. } = scratch.write("bad", parts.join()).run(&line);
            played += u64::from(!stderr.contains("corrupt"));
            let is_told =
                status == Some(1) && stderr.contains("maquette: error: ") && !stderr.contains("memory");
            if !(status == Some(0) || is_told) || stderr.contains("panicked") {
                faults.push(format!("{name}, seed {seed}, {status:?}: {stderr}"));
            }
        }
        assert!(played > mutations / 4, "{name}: only {played} reached the player");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
