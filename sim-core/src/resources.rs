//! From the numbers of hosts or links to the solver's.

const PAGE: usize = 256;

/// The solver's resource for each host or link, made at first use. Numbers may be sparse, so the
/// table comes in pages.
pub(crate) struct Resources {
    /// For each page of numbers, an index into `pages`. The first page stays empty.
    directory: Vec<u32>,
    /// Resources plus one, or zero.
    pages: Vec<[u32; PAGE]>,
}

impl Resources {
    pub(crate) fn new(count: u32) -> Self {
        Resources { directory: vec![0; (count as usize).div_ceil(PAGE)], pages: vec![[0; PAGE]] }
    }

    #[inline]
    pub(crate) fn get(&self, index: u32) -> Option<u32> {
        self.pages[self.directory[index as usize / PAGE] as usize][index as usize % PAGE].checked_sub(1)
    }

    #[inline]
    pub(crate) fn get_or_insert(&mut self, index: u32, make: impl FnOnce() -> u32) -> u32 {
        self.get(index).unwrap_or_else(|| self.insert(index, make()))
    }

    fn insert(&mut self, index: u32, resource: u32) -> u32 {
        let page = &mut self.directory[index as usize / PAGE];
        if *page == 0 {
            *page = self.pages.len() as u32;
            self.pages.push([0; PAGE]);
        }
        self.pages[*page as usize][index as usize % PAGE] = resource + 1;
        resource
    }
}
