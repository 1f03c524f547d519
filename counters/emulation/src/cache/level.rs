//! One level. It takes its accesses in batches, and has no branch that depends on them, so the real
//! processor overlaps many look-ups.

use super::Touch;
use crate::arch::{LANES, Vectors};

const HOST_LINE: usize = 64;

pub(super) struct Level {
    pub(super) sets: u32,
    pub(super) ways: usize,
    /// Each set's lines, most recently used first, with zero for none, padded to whole vectors.
    /// Untouched sets take no real memory.
    tags: Vec<u32>,
}

impl Level {
    pub(super) fn new(sets: u32, ways: usize) -> Level {
        Level { sets, ways, tags: vec![0; sets as usize * ways.next_multiple_of(LANES) + HOST_LINE] }
    }

    /// Uses each line, and returns those that were absent.
    pub(super) fn filter<'a>(&mut self, touches: &'a mut [Touch]) -> &'a mut [Touch] {
        let ways = self.ways;
        let absent = match Vectors::detect().filter(|_| ways <= 2 * LANES) {
            Some(vectors) if ways <= LANES => self.filter_vectors::<1>(vectors, touches),
            Some(vectors) => self.filter_vectors::<2>(vectors, touches),
            None => self.filter_by(touches, ways.div_ceil(LANES), |set, touch| {
                promote(&mut set.as_flattened_mut()[..ways], touch)
            }),
        };
        &mut touches[..absent]
    }

    #[inline(always)]
    fn filter_by(
        &mut self,
        touches: &mut [Touch],
        vectors: usize,
        promote: impl Fn(&mut [[u32; LANES]], Touch) -> bool,
    ) -> usize {
        let (sets, aligned) = (self.sets as usize, self.tags.as_ptr().align_offset(HOST_LINE));
        let tags = &mut self.tags[aligned..].as_chunks_mut::<LANES>().0[..sets * vectors];
        let mut kept = 0;
        // Written once, and compiled for each way of choosing a set.
        macro_rules! each {
            ($set:expr) => {
                for index in 0..touches.len() {
                    let touch = touches[index];
                    let start = $set(touch.colour) * vectors;
                    touches[kept] = touch;
                    kept += usize::from(!promote(&mut tags[start..start + vectors], touch));
                }
            };
        }
        match sets.is_power_of_two() {
            true => each!(|colour| colour as usize & (sets - 1)),
            false => each!(|colour| (colour % sets as u32) as usize),
        }
        kept
    }

    fn filter_vectors<const VECTORS: usize>(&mut self, vectors: Vectors, touches: &mut [Touch]) -> usize {
        let ways = self.ways;
        vectors.enable(
            #[inline(always)]
            || {
                self.filter_by(
                    touches,
                    VECTORS,
                    #[inline(always)]
                    |set, touch| vectors.promote(set, ways, touch.tag, touch.incoming),
                )
            },
        )
    }
}

/// Takes a line or else the oldest out of a set, and puts the incoming one first. Tells whether the
/// line was there.
fn promote(set: &mut [u32], touch: Touch) -> bool {
    let found = set.iter().position(|&held| held == touch.tag);
    set.copy_within(..found.unwrap_or(set.len() - 1), 1);
    set[0] = touch.incoming;
    found.is_some()
}
