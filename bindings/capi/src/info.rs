//! Info objects (MPI 4.0, chapter 10).

use crate::prelude::*;

/// Keys and values in the order in which they were first set. As an argument, `MPI_INFO_NULL` is empty.
#[derive(Clone, Default)]
pub(crate) struct Info(Vec<(String, String)>);

static INFOS: Table<Info> = Table::new(ObjectKind::Info);

impl Info {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|entry| entry.0 == key).map(|entry| entry.1.as_str())
    }

    pub(crate) fn set(&mut self, key: &str, value: impl Into<String>) {
        match self.0.iter_mut().find(|entry| entry.0 == key) {
            Some(entry) => entry.1 = value.into(),
            None => self.0.push((key.to_owned(), value.into())),
        }
    }

    /// Takes `hints`' values for the keys that this has, and ignores the rest.
    pub(crate) fn adopt(&mut self, hints: &Info) {
        for (key, value) in &mut self.0 {
            hints.get(key).into_iter().for_each(|hint| hint.clone_into(value));
        }
    }

    /// Hands it to the program.
    pub(crate) fn into_handle(self, me: &Process) -> Handle {
        INFOS.insert(me, self)
    }

    /// `MPI_INFO_ENV`.
    fn environment(me: &Process) -> Info {
        let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
        let directory = std::env::current_dir().unwrap_or_default();
        Info::from_iter([
            ("command", words.next().unwrap_or_default()),
            ("argv", words.collect::<Vec<_>>().join(" ")),
            ("maxprocs", me.rank().size().to_string()),
            ("host", me.host_name()),
            ("wdir", directory.display().to_string()),
        ])
    }
}

impl<'a, V: Into<String>> FromIterator<(&'a str, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (&'a str, V)>>(entries: I) -> Self {
        Info(entries.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect())
    }
}

impl FromC<Handle> for Info {
    fn from_c(me: &Process, info: Arg<Handle>) -> Result<Self> {
        if info.value == MPI_INFO_NULL { Ok(Info::default()) } else { read(me, info, Info::clone) }
    }
}

fn read<R>(me: &Process, info: Arg<Handle>, action: impl FnOnce(&Info) -> R) -> Result<R> {
    match info.value {
        MPI_INFO_ENV => Ok(action(&Info::environment(me))),
        _ => INFOS.with(me, info, |info| action(info)),
    }
}

/// Sets a key in the program's info object, if it passed one.
pub(crate) fn annotate(me: &Process, info: Handle, key: &str, value: &str) {
    INFOS.peek(me, info, |info| info.set(key, value));
}

/// A key of a permitted length.
pub(crate) struct Key(String);

impl FromC<Pointer> for Key {
    fn from_c(me: &Process, at: Arg<Pointer>) -> Result<Self> {
        let key: String = at.get(me)?;
        match (1..=MPI_MAX_INFO_KEY as usize).contains(&key.len()) {
            true => Ok(Key(key)),
            false => Err(at
                .invalid_as(ErrorClass::InfoKey, format_args!("it must have 1 to {MPI_MAX_INFO_KEY} bytes"))),
        }
    }
}

fn look_up(me: &Process, info: Arg<Handle>, key: &Key, flag: Out<bool>) -> Result<Option<String>> {
    let value = read(me, info, |info| info.get(&key.0).map(str::to_owned))?;
    flag.set(value.is_some());
    Ok(value)
}

pub(crate) fn mpi_info_create(me: &Process, info: Out<Handle>) -> Result<()> {
    info.answer(Info::default().into_handle(me))
}

pub(crate) fn mpi_info_create_env(me: &Process, _argc: i32, _argv: usize, info: Out<Handle>) -> Result<()> {
    info.answer(Info::environment(me).into_handle(me))
}

pub(crate) fn mpi_info_dup(me: &Process, info: Arg<Handle>, copy: Out<Handle>) -> Result<()> {
    copy.answer(read(me, info, Info::clone)?.into_handle(me))
}

pub(crate) fn mpi_info_free(me: &Process, info: Out<Handle>) -> Result<()> {
    INFOS.free(me, info).map(drop)
}

pub(crate) fn mpi_info_set(me: &Process, info: Arg<Handle>, key: Key, value: String) -> Result<()> {
    let (length, most) = (value.len(), MPI_MAX_INFO_VAL as usize);
    require!(
        length <= most,
        InfoValue,
        "invalid argument `value`: it has {length} bytes, but may have {most} at most"
    );
    INFOS.with(me, info, |info| info.set(&key.0, value))
}

pub(crate) fn mpi_info_delete(me: &Process, info: Arg<Handle>, Key(key): Key) -> Result<()> {
    let removed = INFOS.with(me, info, |info| info.0.extract_if(.., |entry| entry.0 == key).count())?;
    require!(removed > 0, InfoNokey, "the info object has no key {key:?}");
    Ok(())
}

pub(crate) fn mpi_info_get(
    me: &Process,
    info: Arg<Handle>,
    key: Key,
    most: usize,
    value: TextOut,
    flag: Out<bool>,
) -> Result<()> {
    look_up(me, info, &key, flag)?.map(|text| value.set(text, most + 1));
    Ok(())
}

pub(crate) fn mpi_info_get_string(
    me: &Process,
    info: Arg<Handle>,
    key: Key,
    room: Out<usize>,
    value: Arg<Pointer>,
    flag: Out<bool>,
) -> Result<()> {
    look_up(me, info, &key, flag)?.map_or(Ok(()), |text| write_sized(me, &text, room, value))
}

/// Writes as much of `text` as fits in `room` bytes, and sets `room` to what all of it needs.
pub(crate) fn write_sized(me: &Process, text: &str, room: Out<usize>, target: Arg<Pointer>) -> Result<()> {
    if room.argument().get::<usize>(me)? > 0 {
        target.get::<TextOut>(me)?.set(text, room.get());
    }
    room.answer(text.len() + 1)
}

pub(crate) fn mpi_info_get_valuelen(
    me: &Process,
    info: Arg<Handle>,
    key: Key,
    length: Out<usize>,
    flag: Out<bool>,
) -> Result<()> {
    look_up(me, info, &key, flag)?.map_or(Ok(()), |text| length.answer(text.len()))
}

pub(crate) fn mpi_info_get_nkeys(me: &Process, info: Arg<Handle>, count: Out<usize>) -> Result<()> {
    count.answer(read(me, info, |info| info.0.len())?)
}

pub(crate) fn mpi_info_get_nthkey(me: &Process, info: Arg<Handle>, n: Arg<i64>, key: TextOut) -> Result<()> {
    read(me, info, |info| {
        key.set(&info.0[n.below(info.0.len() as u32)? as usize].0, MPI_MAX_INFO_KEY as usize + 1);
        Ok(())
    })?
}
