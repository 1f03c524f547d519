//! Splits assembly text into statements, and follows its sections and labels.
//!
//! A compiler writes a small, regular part of the GNU assembler's language. An `asm` statement may
//! use all of it; one that goes beyond instructions and labels is kept whole, as an opaque step.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

const PREFIXES: &str = "lock rep repe repz repne repnz rex rex64 data16 addr32 notrack bnd xacquire xrelease \
                        cs ds es fs gs ss";
const ALIGNMENTS: &str = ".p2align .align .balign";
const DATA: &str = ".byte .value .word .short .long .int .quad .octa .2byte .4byte .8byte .zero .skip .space \
                    .fill .nops .ascii .asciz .string .insn .org .incbin";
/// Directives that make the text differ from the code.
const MACROS: &str = ".macro .rept .irp .irpc .include .if .ifdef .ifndef .subsection .code16 .code32";
/// Instructions that cannot be moved, or that need the flags across a call.
const IMMOVABLE: [&str; 9] = ["loop", "jrcxz", "jecxz", "xbegin", "call", "ret", "iret", "ljmp", "std"];

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind<'a> {
    /// A label within a function.
    Label(Cow<'a, str>),
    /// The label that starts a function.
    Function(&'a str),
    /// The `.size` that ends one.
    End,
    /// An instruction with its prefixes, or a sequence that the linker must find whole.
    Instruction {
        /// The symbol that it jumps to or calls.
        target: Option<Cow<'a, str>>,
    },
    /// An `asm` statement that is left as it is.
    Opaque,
    Alignment,
    Data,
    Other,
}

#[derive(Debug)]
pub(crate) struct Statement<'a> {
    pub(crate) text: &'a str,
    pub(crate) kind: Kind<'a>,
    /// Its place in [`Source::sections`].
    pub(crate) section: usize,
    pub(crate) intel_syntax: bool,
    /// Whether it comes from an `asm` statement.
    pub(crate) is_inline: bool,
}

#[derive(Default)]
pub(crate) struct Source<'a> {
    pub(crate) statements: Vec<Statement<'a>>,
    /// What follows `.section` to return to each section.
    pub(crate) sections: Vec<&'a str>,
    /// The name in the `.file` directive, unless this is not a compiler's output.
    pub(crate) compiled_from: Option<&'a str>,
    /// Labels that are used other than by a jump or in debugging information.
    pub(crate) taken: FxHashSet<Cow<'a, str>>,
    /// Every symbol that the file defines.
    pub(crate) defined: FxHashSet<Cow<'a, str>>,
    /// Those that opaque statements define.
    pub(crate) hidden: FxHashSet<Cow<'a, str>>,
    /// Other names of symbols.
    pub(crate) aliases: FxHashMap<&'a str, Vec<&'a str>>,
}

#[derive(Default)]
struct Parser<'a> {
    text: &'a str,
    source: Source<'a>,
    section_keys: FxHashMap<String, usize>,
    /// The current section and the one before.
    section: (usize, usize),
    pushed: Vec<(usize, usize)>,
    intel_syntax: bool,
    hand_written: bool,
    macros: FxHashSet<String>,
    /// How often each numeric label has been defined.
    numeric: FxHashMap<&'a str, usize>,
}

fn is_symbol_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '$') || !c.is_ascii()
}

fn symbols(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_symbol_char(c))
        .map(|word| word.trim_start_matches('$'))
        .filter(|word| !word.is_empty())
}

/// The digits of a reference to a numeric label, such as `1b`.
fn numeric_reference(word: &str) -> Option<&str> {
    word.strip_suffix(['b', 'f'])
        .filter(|digits| !digits.is_empty() && digits.bytes().all(|c| c.is_ascii_digit()))
}

/// The first word of a statement, and the rest.
fn head(text: &str) -> (&str, &str) {
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_ascii()))
}

/// An instruction's mnemonic and operands, without its prefixes.
pub(crate) fn operation(text: &str) -> (&str, &str) {
    let (mut word, mut rest) = head(text.rsplit([';', '\n']).next().unwrap_or(text).trim_ascii());
    while !rest.is_empty() && (is_among(word, PREFIXES) || word.starts_with('{')) {
        (word, rest) = head(rest);
    }
    (word, rest)
}

/// Splits a line at labels and semicolons, and drops its comment.
fn split_line<'a>(line: &'a str, pieces: &mut Vec<&'a str>) {
    let (mut start, mut quoted, mut escaped) = (0, false, false);
    let mut push = |piece: &'a str| pieces.extend(Some(piece.trim_ascii()).filter(|piece| !piece.is_empty()));
    for (at, byte) in line.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if quoted => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'/' if line[..at].trim_ascii().is_empty() && !line[at..].starts_with("/*") => return,
            b'#' => return push(&line[start..at]),
            b';' => push(&line[std::mem::replace(&mut start, at + 1)..at]),
            b':' if line[start..at].trim_ascii().chars().all(is_symbol_char) => {
                push(&line[std::mem::replace(&mut start, at + 1)..=at]);
            }
            _ => {}
        }
    }
    push(&line[start..]);
}

impl<'a> Source<'a> {
    pub(crate) fn parse(text: &'a str) -> Source<'a> {
        let mut parser = Parser { text, ..Parser::default() };
        parser.enter(".text");
        let mut pieces = Vec::new();
        let mut inline_start = None;
        for line in text.lines() {
            match (line.trim_ascii(), inline_start) {
                ("#APP", None) => {
                    parser.add(&std::mem::take(&mut pieces), false);
                    inline_start = Some(line);
                }
                ("#NO_APP", Some(start)) => {
                    parser.add_inline(&std::mem::take(&mut pieces), parser.span(start, line));
                    inline_start = None;
                }
                _ => split_line(line, &mut pieces),
            }
        }
        match inline_start {
            Some(start) => parser.add_inline(&pieces, parser.span(start, &text[text.len()..])),
            None => parser.add(&pieces, false),
        }
        parser.source.compiled_from.take_if(|_| parser.hand_written);
        parser.source
    }

    pub(crate) fn has_instructions(&self) -> bool {
        self.statements.iter().any(|statement| matches!(statement.kind, Kind::Instruction { .. }))
    }
}

impl<'a> Parser<'a> {
    /// The text from the start of `first` to the end of `last`.
    fn span(&self, first: &'a str, last: &'a str) -> &'a str {
        let offset = |piece: &str| piece.as_ptr() as usize - self.text.as_ptr() as usize;
        &self.text[offset(first)..offset(last) + last.len()]
    }

    fn add(&mut self, pieces: &[&'a str], inline: bool) {
        let mut rest = pieces;
        while let Some(&first) = rest.first() {
            let position =
                |ends: &dyn Fn(&str) -> bool| rest.iter().position(|piece| ends(piece)).unwrap_or(0);
            let finds_tls =
                || ["@tlsgd", "@tlsld", "@TLSGD", "@TLSLD"].iter().any(|name| first.contains(name));
            let last = match first.as_bytes()[0] {
                b'.' => 0,
                _ if finds_tls() => position(&|piece| operation(piece).0.starts_with("call")),
                _ => position(&|piece| !is_among(piece, PREFIXES)),
            };
            let (section, intel_syntax) = (self.section.0, self.intel_syntax);
            let text = self.span(first, rest[last]);
            let kind = self.classify(text, inline);
            self.source.statements.push(Statement { text, kind, section, intel_syntax, is_inline: inline });
            rest = &rest[last + 1..];
        }
    }

    fn add_inline(&mut self, pieces: &[&'a str], text: &'a str) {
        let comments = pieces.iter().any(|piece| piece.contains("/*") || piece.contains('\''));
        let dangling = |pair: &[&str]| is_among(pair[0], PREFIXES) && pair[1].ends_with(':');
        let plain = !comments
            && pieces.iter().all(|piece| self.is_plain(piece))
            && !pieces.windows(2).any(dangling)
            && !pieces.last().is_some_and(|piece| is_among(piece, PREFIXES));
        let (first, section, intel_syntax) =
            (self.source.statements.len(), self.section.0, self.intel_syntax);
        self.add(pieces, true);
        if plain {
            return;
        }
        let mut emits = comments;
        for statement in self.source.statements.drain(first..) {
            emits |= statement.section == section
                && matches!(statement.kind, Kind::Instruction { .. } | Kind::Data);
            match statement.kind {
                Kind::Label(name) => self.source.hidden.extend([name]),
                Kind::Instruction { target } => self.source.taken.extend(target),
                _ => {}
            }
        }
        let kind = if emits { Kind::Opaque } else { Kind::Data };
        self.source.statements.push(Statement { text, kind, section, intel_syntax, is_inline: true });
    }

    /// Whether a piece of an `asm` statement can be treated as the compiler's own.
    fn is_plain(&self, piece: &str) -> bool {
        let (word, operands) = operation(piece);
        let word = word.to_ascii_lowercase();
        if piece.ends_with(':') || is_among(&word, ALIGNMENTS) || word.starts_with(".cfi_") {
            return true;
        }
        if word.starts_with('.') {
            return is_among(&word, ".loc .file");
        }
        if self.macros.contains(&word)
            || piece.contains('=')
            || IMMOVABLE.iter().any(|name| word.starts_with(name))
        {
            return false;
        }
        if word.starts_with('j') {
            return operands != "." && operands.chars().all(is_symbol_char);
        }
        let moves_stack =
            operands.split(',').any(|operand| operand.trim_ascii().trim_start_matches('%') == "rsp");
        !moves_stack && !symbols(operands).any(|word| word == "." || numeric_reference(word).is_some())
    }

    /// Gives each definition of a numeric label a name of its own.
    fn resolve(&self, word: &'a str) -> Cow<'a, str> {
        numeric_reference(word).map_or(Cow::Borrowed(word), |digits| {
            let earlier = self.numeric.get(digits).copied().unwrap_or(0);
            format!("{digits}#{}", earlier + usize::from(word.ends_with('f'))).into()
        })
    }

    fn take_symbols(&mut self, operands: &'a str) {
        if !self.source.sections[self.section.0].starts_with(".debug") {
            // GCC's exception tables name the ends of regions, which nothing jumps to.
            for word in symbols(operands).filter(|word| !word.starts_with(".LEH")) {
                let name = self.resolve(word);
                self.source.taken.insert(name);
            }
        }
    }

    fn classify(&mut self, text: &'a str, inline: bool) -> Kind<'a> {
        if let Some(name) = text.strip_suffix(':').map(str::trim_ascii) {
            if name.bytes().all(|c| c.is_ascii_digit()) {
                let count = self.numeric.entry(name).or_default();
                *count += 1;
                return Kind::Label(format!("{name}#{count}").into());
            }
            self.source.defined.insert(name.into());
            return if inline || name.starts_with(".L") {
                Kind::Label(name.into())
            } else {
                Kind::Function(name)
            };
        }
        if text.starts_with('.') {
            return self.directive(text, inline);
        }
        let (word, operands) = operation(text);
        let word = word.to_ascii_lowercase();
        let target =
            if word.starts_with('j') || word.starts_with("call") { branch_target(operands) } else { None };
        if target.is_none() || word.starts_with("call") {
            self.take_symbols(operands);
        }
        Kind::Instruction { target: target.map(|name| self.resolve(name)) }
    }

    fn directive(&mut self, text: &'a str, inline: bool) -> Kind<'a> {
        let (word, operands) = head(text);
        match word {
            ".text" | ".data" | ".bss" => self.enter(word),
            ".section" => self.enter(operands),
            ".pushsection" => {
                self.pushed.push(self.section);
                self.enter(operands);
            }
            ".popsection" => self.section = self.pushed.pop().unwrap_or(self.section),
            ".previous" => self.section = (self.section.1, self.section.0),
            ".intel_syntax" | ".att_syntax" => self.intel_syntax = word == ".intel_syntax",
            ".file" if operands.starts_with('"') && !inline => {
                self.source.compiled_from.get_or_insert(operands.trim_matches('"'));
            }
            ".size" if !inline => return Kind::End,
            ".set" | ".equ" => {
                if let Some((alias, value)) = operands.split_once(',') {
                    self.source.defined.insert(alias.trim_ascii().into());
                    self.source.aliases.entry(value.trim_ascii()).or_default().push(alias.trim_ascii());
                    self.take_symbols(value);
                }
            }
            ".loc" | ".file" | ".type" | ".string" | ".ascii" => {}
            _ if word.starts_with(".cfi_") => {}
            _ if is_among(word, ALIGNMENTS) => return Kind::Alignment,
            _ if is_among(word, MACROS) => {
                self.hand_written |= !inline;
                self.macros
                    .extend(symbols(operands).next().filter(|_| word == ".macro").map(str::to_lowercase));
            }
            _ => self.take_symbols(operands),
        }
        if is_among(word, DATA) { Kind::Data } else { Kind::Other }
    }

    fn enter(&mut self, operands: &'a str) {
        // Sections of one name differ by their group or their unique number.
        let fields: Vec<&str> = operands.split(',').map(str::trim_ascii).collect();
        let key = fields[0].trim_matches('"').to_owned() + &fields.get(3..).unwrap_or_default().join(",");
        let section = *self.section_keys.entry(key).or_insert_with(|| {
            self.source.sections.push(operands);
            self.source.sections.len() - 1
        });
        self.section = (section, self.section.0);
    }
}

/// The symbol in `f`, `f@PLT`, or `*f@GOTPCREL(%rip)` and its Intel form. A register, in Intel
/// syntax, passes for a symbol; the decoder knows better.
fn branch_target(operand: &str) -> Option<&str> {
    let symbol = match operand.split_once("@GOTPCREL") {
        Some((before, _)) => before.rsplit(|c| !is_symbol_char(c)).next()?,
        None => operand.strip_suffix("@PLT").or(operand.strip_suffix("@plt")).unwrap_or(operand),
    };
    (!symbol.is_empty() && symbol.chars().all(is_symbol_char)).then_some(symbol)
}

/// The explicit memory operand of an instruction, as `lea` would take it in the same syntax.
pub(crate) fn memory_operand<'a>(statement: &Statement<'a>) -> Option<&'a str> {
    let mut depth = 0;
    let operands = operation(statement.text).1.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    let mut operands = operands.map(|operand| operand.split('{').next().unwrap_or(operand).trim_ascii());
    let operand = if statement.intel_syntax {
        operands.find_map(|operand| {
            let sized =
                operand.split_once("PTR ").or(operand.split_once("ptr ")).or(operand.split_once("BCST "));
            // An indirect call is written `[QWORD PTR f[rip]]`.
            let inner = |(size, rest): (&str, &'a str)| {
                rest.strip_suffix(']').filter(|_| size.starts_with('[')).unwrap_or(rest)
            };
            sized.map(inner).or(operand.contains('[').then_some(operand))
        })
    } else {
        let is_register = |operand: &str| operand.starts_with('%') && !operand.contains(':');
        operands
            .map(|operand| operand.trim_start_matches('*'))
            .find(|operand| !operand.is_empty() && !operand.starts_with('$') && !is_register(operand))
    };
    operand?.rsplit(':').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(text: &str) -> Vec<Kind<'_>> {
        Source::parse(text).statements.into_iter().map(|statement| statement.kind).collect()
    }

    #[test]
    fn strings_hide_comments_and_separators() {
        let source = Source::parse("x: .string \"a#b;c:\\\"\" # note\n // a; b\n");
        let texts: Vec<&str> = source.statements.iter().map(|statement| statement.text).collect();
        assert_eq!(texts, ["x:", ".string \"a#b;c:\\\"\""]);
    }

    #[test]
    fn prefixes_and_thread_local_sequences_stay_whole() {
        assert_eq!(kinds("lock; incl (%rax)\n").len(), 1);
        let sequence = "data16 leaq x@tlsgd(%rip), %rdi\n.value 0x6666\nrex64\ncall __tls_get_addr@PLT\n";
        assert_eq!(kinds(sequence), [Kind::Instruction { target: Some("__tls_get_addr".into()) }]);
    }

    #[test]
    fn numeric_labels_resolve_to_the_nearest() {
        let jump = |name: &'static str| Kind::Instruction { target: Some(name.into()) };
        let label = |name: &'static str| Kind::Label(name.into());
        assert_eq!(kinds("1: jz 1f\njz 1b\n1:"), [label("1#1"), jump("1#2"), jump("1#1"), label("1#2")]);
    }

    #[test]
    fn unusual_inline_assembly_is_opaque() {
        for body in
            [".byte 0x0f, 0x31", ".rept 3\nnop\n.endr", "1: loop 1b", "jmp .+2", "lea 1f(%rip), %rax\n1:"]
        {
            assert_eq!(kinds(&format!("#APP\n{body}\n#NO_APP\n")), [Kind::Opaque], "{body}");
        }
    }

    #[test]
    fn finds_the_memory_operand() {
        for (text, expected) in [
            ("movl $x, a+4(%rax,%rbx,8)", "a+4(%rax,%rbx,8)"),
            ("vaddpd .LC0(%rip){1to8}, %zmm0, %zmm1{%k1}", ".LC0(%rip)"),
            ("notrack jmp *.L4(,%rax,8)", ".L4(,%rax,8)"),
            ("movl %fs:x@tpoff, %eax", "x@tpoff"),
            (".intel_syntax\nmov eax, DWORD PTR a[rip+4]", "a[rip+4]"),
            (".intel_syntax\ncall [QWORD PTR f[rip]]", "f[rip]"),
        ] {
            let source = Source::parse(text);
            assert_eq!(memory_operand(source.statements.last().unwrap()), Some(expected));
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::prelude::ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// An `asm` statement may hold anything, and the assembler has not yet had its say.
        #[test]
        fn any_text_is_split_in_order(
            text in r#"(\n#APP\n|\n#NO_APP\n|\.(section|pushsection|popsection|previous|set|macro|intel_syntax|size) |lock|jmp |call |1[bf]?|x@tlsgd|\[?PTR |[\n\n\t ;:#"'\\,(){}\[\]%*.é]){0,40}"#,
        ) {
            let mut end = text.as_ptr();
            for statement in &Source::parse(&text).statements {
                let place = statement.text.as_bytes().as_ptr_range();
                proptest::prop_assert!(std::mem::replace(&mut end, place.end) <= place.start);
                proptest::prop_assert!(memory_operand(statement).is_none_or(|it| statement.text.contains(it)));
            }
        }
    }
}
