//! Renumbers pages in the order of their first use, because addresses change from run to run.
//! A new page continues the colour of a neighbour, which keeps arrays contiguous in the caches.

use rustc_hash::FxHashMap;

pub(super) const PAGE_BITS: u32 = 12;
/// Pages in one piece of the page table.
const TABLE_PAGES: u64 = 1 << 11;
/// Pieces of the page table that are found without hashing.
const NEAR_TABLES: usize = 128;

#[derive(Clone, Copy, Default)]
pub(super) struct Page {
    /// Its first line's place in the order that chooses sets.
    pub(super) colour: u32,
    /// Its number from 1, above a byte for the line's; zero if the page is unused.
    pub(super) tag: u32,
}

pub(super) struct Pages {
    /// Lines in a page.
    pub(super) lines: u32,
    pages: Vec<Page>,
    used: u32,
    /// By a page's new number, the last of its lines to miss.
    last_misses: Vec<u8>,
    /// Where each piece of the page table starts in `pages`.
    tables: FxHashMap<u64, usize>,
    near_tables: [(u64, usize); NEAR_TABLES],
}

impl Pages {
    pub(super) fn new(line_bits: u32) -> Pages {
        Pages {
            lines: 1 << (PAGE_BITS - line_bits),
            pages: Vec::new(),
            used: 0,
            last_misses: Vec::new(),
            tables: FxHashMap::default(),
            near_tables: [(u64::MAX, 0); NEAR_TABLES],
        }
    }

    /// The page with the number `page`.
    #[inline(always)]
    pub(super) fn at(&mut self, page: u64) -> Page {
        let place = self.place(page);
        if self.pages[place].tag == 0 {
            self.pages[place] = self.new_page(page);
        }
        self.pages[place]
    }

    /// Notes that the line with `tag` missed, and tells whether its page's last miss was a neighbour.
    #[inline(always)]
    pub(super) fn continues_stream(&mut self, tag: u32) -> bool {
        let last = std::mem::replace(&mut self.last_misses[tag as usize >> 8], tag as u8);
        tag.wrapping_sub(last.into()).wrapping_add(1) & (self.lines - 1) & !2 == 0
    }

    #[inline(always)]
    fn place(&mut self, page: u64) -> usize {
        let table = page / TABLE_PAGES;
        if self.near_tables[table as usize % NEAR_TABLES].0 != table {
            self.fetch_table(table);
        }
        self.near_tables[table as usize % NEAR_TABLES].1 + (page % TABLE_PAGES) as usize
    }

    #[cold]
    fn fetch_table(&mut self, table: u64) {
        let start = *self.tables.entry(table).or_insert_with(|| {
            let start = self.pages.len();
            self.pages.resize(start + TABLE_PAGES as usize, Page::default());
            start
        });
        self.near_tables[table as usize % NEAR_TABLES] = (table, start);
    }

    #[cold]
    fn new_page(&mut self, number: u64) -> Page {
        self.used = self.used % 0xff_ffff + 1;
        let lines = self.lines;
        self.last_misses.resize(self.last_misses.len().max(self.used as usize + 1), u8::MAX);
        let continued = [-1i32, 1, -2, 2, -4, 4, -8, 8].into_iter().find_map(|distance| {
            let place = self.place(number.wrapping_add_signed(distance.into()));
            let neighbour = self.pages[place];
            (neighbour.tag != 0).then(|| neighbour.colour.wrapping_add_signed(-distance * lines as i32))
        });
        let fresh = (1 << 30) + (self.used.wrapping_mul(0x9e37_79b9) >> 12) * lines;
        Page { colour: continued.unwrap_or(fresh), tag: self.used << 8 }
    }
}
