//! The second and third levels. Each takes the misses of the one before in batches, and has no
//! branch that depends on them, so the real processor overlaps many look-ups.

use std::arch::x86_64::*;

use super::{Miss, Sets};

/// Tags in one vector register.
const LANES: usize = 8;
const HOST_LINE: usize = 64;

pub(super) struct Outer {
    sets: Sets,
    ways: usize,
    /// Each set's lines, most recently used first, with zero for none, padded to whole vectors.
    /// Untouched sets take no real memory.
    tags: Vec<u32>,
}

impl Outer {
    pub(super) fn new(sets: Sets, ways: usize) -> Outer {
        Outer { sets, ways, tags: vec![0; sets.count() * ways.next_multiple_of(LANES) + HOST_LINE] }
    }

    /// Uses each line, and moves those that were absent to the front. Returns their number.
    pub(super) fn filter(&mut self, misses: &mut [Miss]) -> usize {
        if self.ways > 2 * LANES || !is_x86_feature_detected!("avx2") {
            let ways = self.ways;
            return self.filter_by(misses, ways.div_ceil(LANES), |set, tag| {
                promote(&mut set.as_flattened_mut()[..ways], tag)
            });
        }
        #[allow(unsafe_code)]
        // SAFETY: this processor has AVX2.
        unsafe {
            if self.ways <= LANES {
                self.filter_vectors::<1>(misses)
            } else {
                self.filter_vectors::<2>(misses)
            }
        }
    }

    #[inline(always)]
    fn filter_by(
        &mut self,
        misses: &mut [Miss],
        vectors: usize,
        promote: impl Fn(&mut [[u32; LANES]], u32) -> bool,
    ) -> usize {
        let (sets, aligned) = (self.sets, self.tags.as_ptr().align_offset(HOST_LINE));
        let (tags, _) = self.tags[aligned..].as_chunks_mut::<LANES>();
        let mut kept = 0;
        for index in 0..misses.len() {
            let miss = misses[index];
            let start = sets.of(miss.colour) * vectors;
            misses[kept] = miss;
            kept += usize::from(!promote(&mut tags[start..start + vectors], miss.tag));
        }
        kept
    }

    /// [`promote`], by sliding the lanes up to the tag's old place.
    #[target_feature(enable = "avx2")]
    fn filter_vectors<const VECTORS: usize>(&mut self, misses: &mut [Miss]) -> usize {
        let last_way = 1u32 << (self.ways - 1);
        self.filter_by(misses, VECTORS, |set, tag| {
            let old: [__m256i; VECTORS] = std::array::from_fn(|vector| bytemuck::cast(set[vector]));
            let mut incoming = _mm256_set1_epi32(tag as i32);
            let mut found = 0;
            for (vector, &old) in old.iter().enumerate() {
                let equal = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(old, incoming)));
                found |= (equal as u32) << (vector * LANES);
            }
            let place = _mm256_set1_epi32((found | last_way).trailing_zeros() as i32);
            let mut lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            for (vector, &old) in old.iter().enumerate() {
                let rotated = _mm256_permutevar8x32_epi32(old, _mm256_setr_epi32(7, 0, 1, 2, 3, 4, 5, 6));
                let slid = _mm256_blend_epi32::<1>(rotated, incoming);
                set[vector] = bytemuck::cast(_mm256_blendv_epi8(slid, old, _mm256_cmpgt_epi32(lanes, place)));
                (incoming, lanes) = (rotated, _mm256_add_epi32(lanes, _mm256_set1_epi32(LANES as i32)));
            }
            found != 0
        })
    }
}

/// Makes a line the most recent of its set, and tells whether it was there.
fn promote(set: &mut [u32], tag: u32) -> bool {
    let found = set.iter().position(|&held| held == tag);
    set.copy_within(..found.unwrap_or(set.len() - 1), 1);
    set[0] = tag;
    found.is_some()
}
