//! Memory that buffers own, recycled so that messages in flight cost no allocation.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// Aligned for every basic type. `Cell`, because buffers that share it write to it.
type Word = Cell<u128>;

/// The most memory kept for reuse.
const POOL_LIMIT: usize = 256 << 20;
/// The most blocks of one size, as a very large job has other uses for their memory.
const CLASS_LIMIT: usize = 1 << 15;

struct Pool {
    free: Vec<Vec<Rc<[Word]>>>,
    bytes: usize,
}

thread_local! {
    static POOL: RefCell<Pool> = const { RefCell::new(Pool { free: Vec::new(), bytes: 0 }) };
}

/// The size class that holds `words`, and its capacity. There are four classes to each doubling.
#[inline]
fn class_of(words: usize) -> (usize, usize) {
    let last = words.max(1) - 1;
    let shift = (last | 4).ilog2() - 2;
    (4 * shift as usize + (last >> shift), ((last >> shift) + 1) << shift)
}

/// Shared bytes, which are initialised but may hold an earlier user's data.
#[derive(Clone)]
pub(super) struct Storage(Rc<[Word]>);

impl Storage {
    #[inline]
    pub(super) fn new(bytes: u64) -> Storage {
        let (class, words) = class_of((bytes as usize).div_ceil(size_of::<Word>()));
        let recycled = POOL.try_with(|pool| {
            let pool = &mut *pool.borrow_mut();
            pool.free.get_mut(class)?.pop().inspect(|block| pool.bytes -= size_of_val(&**block))
        });
        // SAFETY: zero is a valid word.
        Storage(
            recycled.ok().flatten().unwrap_or_else(|| unsafe { Rc::new_zeroed_slice(words).assume_init() }),
        )
    }

    /// The place of `length` bytes from `offset`, which must lie within the storage.
    #[inline]
    pub(super) fn locate(&self, offset: usize, length: usize) -> *mut u8 {
        let capacity = size_of_val(&*self.0);
        assert!(offset <= capacity && length <= capacity - offset, "a buffer reaches outside its memory");
        self.0.as_ptr().cast::<u8>().cast_mut().wrapping_add(offset)
    }

    #[inline]
    pub(super) fn is(&self, other: &Storage) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    #[inline(never)]
    fn recycle(&self) {
        // While the thread is ending there is no pool, and the memory is simply freed.
        let _ = POOL.try_with(|pool| {
            let pool = &mut *pool.borrow_mut();
            let (class, bytes) = (class_of(self.0.len()).0, size_of_val(&*self.0));
            if pool.bytes + bytes <= POOL_LIMIT
                && pool.free.get(class).is_none_or(|free| free.len() < CLASS_LIMIT)
            {
                if pool.free.len() <= class {
                    pool.free.resize_with(class + 1, Vec::new);
                }
                pool.free[class].push(Rc::clone(&self.0));
                pool.bytes += bytes;
            }
        });
    }
}

impl Drop for Storage {
    #[inline]
    fn drop(&mut self) {
        if Rc::strong_count(&self.0) == 1 {
            self.recycle();
        }
    }
}

#[test]
fn size_classes_hold_their_sizes_and_waste_under_a_quarter() {
    for words in 1..5000 {
        let (class, capacity) = class_of(words);
        assert!(words <= capacity && capacity <= words + words / 4);
        assert_eq!(class_of(capacity), (class, capacity));
        assert_eq!(class_of(capacity + 1).0, class + 1);
    }
}
