//! The functions and their parameters. `functions.txt` explains its own notation.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::{Kind, full_name, table_lines};

/// Which way a parameter carries information.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// MPI only reads it.
    In,
    /// MPI only writes it.
    Out,
    /// MPI reads and writes it.
    InOut,
}

/// One parameter of a function.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name in the standard.
    pub name: &'static str,
    /// What it means.
    pub kind: Kind,
    /// Which way it carries information.
    pub direction: Direction,
    /// Whether it is an array of its kind. A string is not.
    pub array: bool,
    /// The parameter or constant that gives the length of an array or an output string, if one does.
    pub length: Option<&'static str>,
    /// Whether C declares what it points to `const`.
    pub constant: bool,
}

impl Parameter {
    fn parse(word: &'static str) -> Self {
        let direction = match word.as_bytes()[0] {
            b'>' => Direction::Out,
            b'=' => Direction::InOut,
            _ => Direction::In,
        };
        let bare = word.trim_start_matches(['>', '=', '~']);
        let constant = bare.len() == word.len();
        let (bare, length) = match bare.split_once('[') {
            Some((bare, length)) => (bare, Some(length.trim_end_matches(']'))),
            None => (bare, None),
        };
        let (kind, name) = bare.split_once(':').unwrap_or((bare, bare));
        let kind = Kind::parse(kind);
        let array = length.is_some() && kind != Kind::String;
        Self { name, kind, direction, array, length: length.filter(|name| !name.is_empty()), constant }
    }

    /// Whether C passes an integer or a handle itself, rather than an address.
    pub fn by_value(&self) -> bool {
        self.direction == Direction::In && !self.array && !self.kind.c_type(false).ends_with('*')
    }

    /// Its declaration in C, such as `const int counts[]`.
    pub(crate) fn c_declaration(&self, large: bool) -> String {
        let (name, value) = (self.name, self.kind.c_type(large));
        let qualifier = if self.constant { "const " } else { "" };
        match self.kind {
            Kind::Varargs => value,
            Kind::Range => format!("int {name}[][3]"),
            Kind::Buffer | Kind::String | Kind::Status | Kind::F08Status => {
                format!("{qualifier}{value}{name}")
            }
            Kind::Argv if self.direction != Direction::In => format!("{value}*{name}"),
            _ if value.ends_with('*') => format!("{value}{name}"),
            _ if self.array => format!("{qualifier}{value} {name}[]"),
            _ if self.by_value() => format!("{value} {name}"),
            _ => format!("{value} *{name}"),
        }
    }
}

/// How a collective is run. Every other function counts as blocking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Such as `MPI_Bcast`.
    Blocking,
    /// Such as `MPI_Ibcast`.
    NonBlocking,
    /// Such as `MPI_Bcast_init`.
    Persistent,
}

/// One MPI function.
#[derive(Clone, Debug)]
pub struct Function {
    /// Such as `MPI_Ibcast`.
    pub name: String,
    /// For a collective, its blocking form's name; otherwise its own.
    pub family: String,
    /// Which form of its family it is.
    pub form: Form,
    /// Its heading in the support table.
    pub chapter: &'static str,
    /// Its parameters in C. Fortran adds `ierror`.
    pub parameters: Vec<Parameter>,
    /// What it returns instead of an error code.
    pub returns: Option<Kind>,
    /// Whether there is also a large-count form, named with `_c`. The few whose parameters differ
    /// from the plain form's are functions of their own.
    pub large: bool,
    /// Whether it may be called before `MPI_Init` and after `MPI_Finalize`.
    pub any_time: bool,
    /// Whether any thread may call it, whatever the thread level.
    pub any_thread: bool,
    /// Whether MPI-2 deprecated it, so that `mpi_f08` lacks it.
    pub deprecated: bool,
    /// Whether it has a Fortran binding.
    pub fortran: bool,
    /// Whether `mpi.h` declares it. If not, the table has only its name.
    pub declared: bool,
}

impl Function {
    /// Its names in C, each with whether that is the large-count form.
    pub fn c_names(&self) -> impl Iterator<Item = (String, bool)> {
        let large = self.large.then(|| (format!("{}_c", self.name), true));
        [(self.name.clone(), false)].into_iter().chain(large)
    }

    /// Its C prototype under `name`, without the semicolon.
    pub fn c_prototype(&self, name: &str, large: bool) -> String {
        let result = self.returns.unwrap_or(Kind::Int).c_type(large);
        let list: Vec<_> = self.parameters.iter().map(|parameter| parameter.c_declaration(large)).collect();
        format!("{result} {name}({})", if list.is_empty() { "void".to_owned() } else { list.join(", ") })
    }

    fn variant(&self, form: Form, name: String, more: &[&'static str]) -> Self {
        let mut parameters = self.parameters.clone();
        parameters.extend(more.iter().map(|word| Parameter::parse(word)));
        Self { name, form, parameters, ..self.clone() }
    }
}

/// Every function that the library exports, in the order of the manual.
pub fn functions() -> &'static [Function] {
    static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
        let mut runs: HashMap<&str, Vec<Parameter>> = HashMap::new();
        let mut functions = Vec::new();
        let mut chapter = "";
        for line in table_lines(include_str!("functions.txt")) {
            let parameters = |words: &'static str| -> Vec<Parameter> {
                let expand = |word: &'static str| match word.starts_with('$') {
                    true => runs[word].clone(),
                    false => vec![Parameter::parse(word)],
                };
                words.split_whitespace().flat_map(expand).collect()
            };
            if let Some(title) = line.strip_prefix("== ") {
                chapter = title;
            } else if let Some((name, words)) = line.split_once(" = ") {
                runs.insert(name, parameters(words));
            } else {
                let (head, words) = line.split_once(" :").expect("a function is NAME : PARAMETERS");
                declare(&mut functions, chapter, head, &parameters(words));
            }
        }
        functions
    });
    &FUNCTIONS
}

fn declare(
    functions: &mut Vec<Function>,
    chapter: &'static str,
    head: &'static str,
    parameters: &[Parameter],
) {
    let (names, flags) = head.split_once(' ').unwrap_or((head, ""));
    let has = |flag| flags.split(' ').any(|word| word == flag);
    for name in names.split(',') {
        let function = Function {
            name: full_name(name),
            family: full_name(name),
            form: Form::Blocking,
            chapter,
            parameters: parameters.to_vec(),
            returns: flags.split(' ').find_map(|word| word.strip_prefix("+returns=")).map(Kind::parse),
            large: has("+c"),
            any_time: has("+any") || has("+thread") || has("+hidden"),
            any_thread: has("+thread"),
            deprecated: has("+old"),
            fortran: !has("+nof") && !has("+hidden"),
            declared: !has("+hidden"),
        };
        functions.push(function.clone());
        if has("+i") {
            let immediate = format!("MPI_I{}", name.to_lowercase());
            functions.push(function.variant(Form::NonBlocking, immediate, &[">request"]));
            functions.push(function.variant(
                Form::Persistent,
                format!("MPI_{name}_init"),
                &["info", ">request"],
            ));
        }
    }
}
