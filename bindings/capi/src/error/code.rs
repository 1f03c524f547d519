//! Error codes and classes. Each of our own codes is its class; a program may add more of both.

use crate::prelude::*;

/// A rank's own codes and classes, numbered from just above `MPI_ERR_LASTCODE`.
#[derive(Default)]
pub(crate) struct Codes {
    added: Vec<Option<Added>>,
    /// The value of `MPI_LASTUSEDCODE`, which the program reads through a pointer.
    last_used: i32,
    /// The latest error returned to the program, whose details `MPI_Error_string` gives.
    pub(crate) latest: Option<Error>,
}

struct Added {
    class: i32,
    text: String,
}

impl Codes {
    pub(crate) fn last_used(&mut self) -> &i32 {
        self.last_used = MPI_ERR_LASTCODE + self.added.len() as i32;
        &self.last_used
    }

    fn add(&mut self, class: Option<i32>) -> i32 {
        let code = self.last_used() + 1;
        self.added.push(Some(Added { class: class.unwrap_or(code), text: String::new() }));
        *self.last_used()
    }

    fn slot(&mut self, code: i64) -> Option<&mut Option<Added>> {
        self.added.get_mut(usize::try_from(code - i64::from(MPI_ERR_LASTCODE) - 1).ok()?)
    }

    fn own(&mut self, code: Arg<i64>) -> Result<&mut Added> {
        let unknown = || code.invalid(format_args!("{} is no error code that this rank added", code.value));
        self.slot(code.value).and_then(Option::as_mut).ok_or_else(unknown)
    }

    fn class_of(&mut self, code: Arg<i64>) -> Result<i32> {
        match code.value as i32 {
            class @ MPI_SUCCESS..=MPI_ERR_LASTCODE => Ok(class),
            _ => Ok(self.own(code)?.class),
        }
    }

    /// What a code means.
    pub(crate) fn describe(&mut self, code: i32) -> String {
        match (numbers::error_class(code), self.slot(code.into())) {
            (Some(class), _) => format!("{}: {}", class.name(), class.description()),
            (_, Some(Some(added))) => added.text.clone(),
            _ if code == MPI_SUCCESS => "MPI_SUCCESS: no error".to_owned(),
            _ => format!("unknown error code {code}"),
        }
    }
}

pub(crate) fn mpi_error_class(me: &Process, code: Arg<i64>, class: Out<i32>) -> Result<()> {
    class.answer(me.rare().codes.class_of(code)?)
}

pub(crate) fn mpi_error_string(me: &Process, code: i32, string: TextOut, length: Out<usize>) -> Result<()> {
    let codes = &mut me.rare().codes;
    let text = match (&codes.latest, numbers::error_class(code)) {
        (Some(latest), Some(class)) if numbers::error_code(latest) == code => {
            format!("{}: {latest}", class.name())
        }
        _ => codes.describe(code),
    };
    length.answer(string.set(text, MPI_MAX_ERROR_STRING as usize))
}

pub(crate) fn mpi_add_error_class(me: &Process, class: Out<i32>) -> Result<()> {
    class.answer(me.rare().codes.add(None))
}

pub(crate) fn mpi_add_error_code(me: &Process, class: Arg<i64>, code: Out<i32>) -> Result<()> {
    let codes = &mut me.rare().codes;
    let class = codes.class_of(class)?;
    code.answer(codes.add(Some(class)))
}

pub(crate) fn mpi_add_error_string(me: &Process, code: Arg<i64>, text: String) -> Result<()> {
    me.rare().codes.own(code)?.text = text;
    Ok(())
}

pub(crate) fn mpix_delete_error_string(me: &Process, code: Arg<i64>) -> Result<()> {
    mpi_add_error_string(me, code, String::new())
}

pub(crate) fn mpix_delete_error_code(me: &Process, code: Arg<i64>) -> Result<()> {
    let codes = &mut me.rare().codes;
    codes.own(code)?;
    codes.slot(code.value).map(Option::take);
    while codes.added.pop_if(|last| last.is_none()).is_some() {}
    Ok(())
}

pub(crate) use mpix_delete_error_code as mpix_delete_error_class;
