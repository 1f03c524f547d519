//! Reads an executable or a library, and says why a file is neither.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::elf::{DT_NEEDED, DT_STRTAB, EM_X86_64, FileHeader64, PT_LOAD, SHT_DYNSYM};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, ReadCache, ReadRef};

pub(super) const REBUILD: &str = "Rebuild it with `maquette cc`, `maquette c++` or `maquette fc`.";

/// What the dynamic linker would learn from a file.
#[derive(Default)]
pub(super) struct Elf {
    pub(super) interpreter: Option<PathBuf>,
    pub(super) needed: Vec<String>,
    pub(super) defines_mpi: bool,
}

impl Elf {
    pub(super) fn read(path: &Path) -> Result<Elf> {
        let name = path.display();
        let kind = path.metadata().with_context(|| format!("cannot read {name}"))?;
        ensure!(
            kind.is_file(),
            "{name} is {}, not a program",
            if kind.is_dir() { "a folder" } else { "a device" }
        );
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        let mut start = Vec::new();
        (&file).take(20).read_to_end(&mut start).with_context(|| format!("cannot read {name}"))?;
        ensure!(
            !start.starts_with(b"#!"),
            "{name} is a script, and only compiled programs can be simulated\n\
             Put `maquette run` inside the script, in front of the MPI program."
        );
        ensure!(
            !maquette_replay::Recording::is_one(path),
            "{name} is a recording, not a program\nSimulate it with `maquette replay`."
        );
        ensure!(
            start.starts_with(b"\x7fELF"),
            "{name} is neither a Linux executable nor C, C++ or Fortran source"
        );
        ensure!(
            start.get(18..) == Some(&EM_X86_64.to_le_bytes()),
            "{name} is not built for x86-64\n{REBUILD}"
        );
        ensure!(start[16] != 1, "{name} is an object file, not a program\nLink it with `maquette cc`.");
        Elf::parse(&ReadCache::new(file))
            .with_context(|| format!("{name} is damaged or cut short\n{REBUILD}"))
    }

    fn parse(data: &ReadCache<File>) -> Option<Elf> {
        let header = FileHeader64::<Le>::parse(data).ok()?;
        let segments = header.program_headers(Le, data).ok()?;
        let mut elf = Elf::default();
        for segment in segments {
            if segment.p_offset(Le).checked_add(segment.p_filesz(Le))? > data.len().ok()? {
                return None;
            }
            if let Some(path) = segment.interpreter(Le, data).ok()? {
                elf.interpreter = Some(OsStr::from_bytes(path).into());
            }
            let Some(entries) = segment.dynamic(Le, data).ok()? else { continue };
            let values = |tag| entries.iter().filter(move |e| e.tag32(Le) == Some(tag)).map(|e| e.d_val(Le));
            for offset in values(DT_NEEDED) {
                let address = values(DT_STRTAB).next()?.checked_add(offset)?;
                let holder =
                    segments.iter().rfind(|s| s.p_type(Le) == PT_LOAD && s.p_vaddr(Le) <= address)?;
                let start = (address - holder.p_vaddr(Le)).checked_add(holder.p_offset(Le))?;
                let name = data.read_bytes_at_until(start..data.len().ok()?, 0).ok()?;
                elf.needed.push(String::from_utf8_lossy(name).into_owned());
            }
        }
        elf.defines_mpi = elf.interpreter.is_none() && defines_mpi(header, data).unwrap_or(false);
        Some(elf)
    }
}

fn defines_mpi(header: &FileHeader64<Le>, data: &ReadCache<File>) -> Option<bool> {
    let sections = header.sections(Le, data).ok()?;
    let symbols = sections.symbols(Le, data, SHT_DYNSYM).ok()?;
    let names = sections.section(symbols.string_section()).ok()?.data(Le, data).ok()?;
    Some(symbols.iter().filter(|symbol| !symbol.is_undefined(Le)).any(|symbol| {
        let start = symbol.st_name(Le) as usize;
        names.get(start..start + 4).is_some_and(|prefix| prefix.eq_ignore_ascii_case(b"mpi_"))
    }))
}
