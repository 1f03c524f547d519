//! OpenMP's environment variables (OpenMP 5.0, chapter 6).

use super::schedule::{Kind, Setting};

/// No team is larger, whatever the program asks for.
pub(super) const MOST_THREADS: u32 = 65_536;
/// As deep as libgomp nests.
pub(super) const MOST_LEVELS: u32 = 255;

/// What the environment says of OpenMP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenMp {
    /// The size of teams at each level of nesting.
    pub(super) threads: Vec<u32>,
    pub(super) thread_limit: u32,
    pub(super) active_levels: u32,
    pub(super) schedule: Setting,
    pub(super) is_dynamic: bool,
    pub(super) may_cancel: bool,
    pub(super) stack_size: usize,
}

/// A variable that cannot be understood.
#[derive(Debug, thiserror::Error)]
#[error("{name} is `{value}`, but must be {expected}")]
pub struct BadVariable {
    name: &'static str,
    value: String,
    expected: &'static str,
}

fn count(text: &str) -> Option<u32> {
    text.trim().parse().ok().filter(|count| (1..=MOST_THREADS).contains(count))
}

fn schedule(text: &str) -> Option<Setting> {
    let (modifier, text) = text.split_once(':').unwrap_or(("", text));
    let (kind, chunk) = text.split_once(',').unwrap_or((text, "0"));
    let kind = if kind.trim() == "auto" { Setting::AUTO } else { Kind::named(kind.trim())? as u32 };
    let is_monotonic = match modifier.trim() {
        "" => kind == Kind::Static as u32,
        "monotonic" => true,
        "nonmonotonic" => false,
        _ => return None,
    };
    let chunk = chunk.trim().parse().ok().filter(|&chunk| chunk >= 0)?;
    Some(Setting::INITIAL.changed(kind | (u32::from(is_monotonic) * Setting::MONOTONIC), chunk))
}

fn size(text: &str) -> Option<usize> {
    let unit =
        [('b', 0), ('k', 10), ('m', 20), ('g', 30)].into_iter().find(|(unit, _)| text.ends_with(*unit));
    let (digits, shift) = unit.map_or((text, 10), |(_, shift)| (&text[..text.len() - 1], shift));
    digits.trim().parse::<usize>().ok()?.checked_mul(1 << shift)
}

impl OpenMp {
    /// Reads this process's environment.
    pub fn from_environment() -> Result<OpenMp, BadVariable> {
        OpenMp::read(&|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    fn read(variable: &dyn Fn(&str) -> Option<String>) -> Result<OpenMp, BadVariable> {
        macro_rules! setting {
            ($name:literal, $expected:literal, $parse:expr) => {{
                let parse = |value: String| {
                    let bad = BadVariable { name: $name, expected: $expected, value: value.clone() };
                    $parse(value.trim().to_lowercase().as_str()).ok_or(bad)
                };
                variable($name).filter(|value| !value.trim().is_empty()).map(parse).transpose()?
            }};
        }
        let list = |text: &str| text.split(',').map(count).collect::<Option<Vec<_>>>();
        let threads =
            setting!("OMP_NUM_THREADS", "from 1 to 65536, or a list such as 4,2", list).unwrap_or_default();
        let number = |text: &str| text.parse::<u32>().ok();
        let truth = |text: &str| text.parse::<bool>().ok();
        let has_lists = threads.len() > 1 || variable("OMP_PROC_BIND").is_some_and(|list| list.contains(','));
        let is_nested = setting!("OMP_NESTED", "true or false", truth).unwrap_or(has_lists);
        let levels = setting!("OMP_MAX_ACTIVE_LEVELS", "a whole number", number);
        let stack_size = setting!("OMP_STACKSIZE", "a size such as 64M", size);
        let limit = setting!("OMP_THREAD_LIMIT", "a whole number", number);
        let schedule = setting!("OMP_SCHEDULE", "static, dynamic, guided or auto, as in dynamic,4", schedule);
        Ok(OpenMp {
            threads,
            thread_limit: limit.unwrap_or(u32::MAX).clamp(1, i32::MAX as u32),
            active_levels: levels.unwrap_or(if is_nested { MOST_LEVELS } else { 1 }).min(MOST_LEVELS),
            schedule: schedule.unwrap_or(Setting::INITIAL),
            is_dynamic: setting!("OMP_DYNAMIC", "true or false", truth).unwrap_or(false),
            may_cancel: setting!("OMP_CANCELLATION", "true or false", truth).unwrap_or(false),
            stack_size: stack_size.or(setting!("GOMP_STACKSIZE", "a size such as 64M", size)).unwrap_or(0),
        })
    }

    /// How many threads the outermost parallel regions have, if the environment says.
    pub fn threads(&self) -> Option<u32> {
        self.threads.first().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<OpenMp, BadVariable> {
        OpenMp::read(&|asked| (asked == name).then(|| value.to_owned()))
    }

    #[test]
    fn values_are_read_as_the_standard_writes_them() {
        let nested = with("OMP_NUM_THREADS", " 4, 2 ").unwrap();
        assert_eq!((nested.threads, nested.active_levels), (vec![4, 2], MOST_LEVELS));
        let schedule = with("OMP_SCHEDULE", "nonmonotonic:Guided, 7").unwrap().schedule;
        assert_eq!(schedule, Setting { kind: Kind::Guided as u32, chunk: 7 });
        for (text, bytes) in
            [("2000500B", 2_000_500), ("3000 k ", 3000 << 10), ("10M", 10 << 20), ("20", 20 << 10)]
        {
            assert_eq!(with("OMP_STACKSIZE", text).unwrap().stack_size, bytes);
        }
    }

    #[test]
    fn bad_values_are_named() {
        for (name, value) in [("OMP_NUM_THREADS", "0"), ("OMP_NUM_THREADS", "four"), ("OMP_SCHEDULE", "fast")]
        {
            assert!(with(name, value).unwrap_err().to_string().starts_with(&format!("{name} is `{value}`")));
        }
    }
}
