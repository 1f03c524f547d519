//! The blocks of a `v` or `w` call. In a large job most are empty, and those take no room.

use std::rc::Rc;

use maquette_data::Buffer;

/// A block for each rank.
#[derive(Clone, Debug, Default)]
pub struct BlockList {
    len: usize,
    /// Those with elements, in the order of their ranks.
    filled: Rc<[(u32, Buffer)]>,
}

impl BlockList {
    /// `len` blocks, of which only the given ones have elements. Their ranks must rise.
    pub fn sparse(len: usize, filled: impl IntoIterator<Item = (u32, Buffer)>) -> BlockList {
        BlockList { len, filled: filled.into_iter().collect() }
    }

    /// How many blocks there are, empty ones included.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The block of a rank, unless it has no elements.
    #[inline]
    pub fn get(&self, rank: u32) -> Option<&Buffer> {
        let place = match self.filled.len() == self.len {
            true => rank as usize,
            false => self.filled.binary_search_by_key(&rank, |block| block.0).ok()?,
        };
        Some(&self.filled[place].1)
    }

    /// The blocks that have elements, each with its rank.
    pub fn filled(&self) -> impl Iterator<Item = (u32, &Buffer)> {
        self.filled.iter().map(|(rank, block)| (*rank, block))
    }

    /// Every block.
    pub fn iter(&self) -> impl Iterator<Item = Buffer> {
        let mut filled = self.filled().peekable();
        (0..self.len as u32).map(move |rank| {
            filled.next_if(|block| block.0 == rank).map_or(Buffer::empty(), |it| it.1.clone())
        })
    }
}

impl FromIterator<Buffer> for BlockList {
    fn from_iter<I: IntoIterator<Item = Buffer>>(blocks: I) -> BlockList {
        let mut len = 0;
        let filled = (0..).zip(blocks).inspect(|_| len += 1).filter(|(_, block)| block.count() > 0).collect();
        BlockList { len, filled }
    }
}
