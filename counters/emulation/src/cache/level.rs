//! One level. It takes its accesses in batches, and has no branch that depends on them, so the real
//! processor overlaps many look-ups.

use std::arch::x86_64::*;

use super::Touch;

/// Tags in one vector register.
const LANES: usize = 8;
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
        #[allow(unsafe_code)]
        let absent = if ways > 2 * LANES || !is_x86_feature_detected!("avx2") {
            self.filter_by(touches, ways.div_ceil(LANES), |set, touch| {
                promote(&mut set.as_flattened_mut()[..ways], touch)
            })
        } else {
            // SAFETY: this processor has AVX2.
            unsafe {
                if ways <= LANES {
                    self.filter_vectors::<1>(touches)
                } else {
                    self.filter_vectors::<2>(touches)
                }
            }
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

    /// [`promote`], by sliding the lanes up to the tag's old place.
    #[target_feature(enable = "avx2")]
    fn filter_vectors<const VECTORS: usize>(&mut self, touches: &mut [Touch]) -> usize {
        /// For each old place, the lanes that stay.
        static STAYING: [[[i32; LANES]; 2]; 2 * LANES] = {
            let (mut staying, mut index) = ([[[0; LANES]; 2]; 2 * LANES], 0);
            while index < 4 * LANES * LANES {
                let (place, lane) = (index / (2 * LANES), index % (2 * LANES));
                staying[place][lane / LANES][lane % LANES] = -((lane > place) as i32);
                index += 1;
            }
            staying
        };
        let last_way = 1u32 << (self.ways - 1);
        self.filter_by(touches, VECTORS, |set, touch| {
            let (tag, mut incoming) =
                (_mm256_set1_epi32(touch.tag as i32), _mm256_set1_epi32(touch.incoming as i32));
            let mut found = 0;
            for (vector, &old) in set.iter().enumerate() {
                let old = bytemuck::cast(old);
                let equal = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(old, tag)));
                found |= (equal as u32) << (vector * LANES);
            }
            let staying = &STAYING[(found | last_way).trailing_zeros() as usize % (2 * LANES)];
            for (lanes, &staying) in set.iter_mut().zip(staying) {
                let old = bytemuck::cast(*lanes);
                let rotated = _mm256_permutevar8x32_epi32(old, _mm256_setr_epi32(7, 0, 1, 2, 3, 4, 5, 6));
                let slid = _mm256_blend_epi32::<1>(rotated, incoming);
                *lanes = bytemuck::cast(_mm256_blendv_epi8(slid, old, bytemuck::cast(staying)));
                incoming = rotated;
            }
            found != 0
        })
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
