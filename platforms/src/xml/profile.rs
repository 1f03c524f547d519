//! SimGrid's profiles: lines of a date and a value, which may repeat.

use maquette_text::{Bandwidth, Error, Fraction, Result, Seconds, shorten};

use crate::description::{Event, State};

/// The words that make dates or values random.
const RANDOM: [&str; 9] =
    ["STOCHASTIC", "NORM", "NORMAL", "GAUSS", "GAUSSIAN", "EXP", "EXPONENTIAL", "UNIF", "UNIFORM"];

/// What a profile's values are.
#[derive(Clone, Copy)]
pub(super) enum Quantity {
    HostSpeed,
    HostState,
    Bandwidth,
    Latency,
    LinkState,
}

/// The events of a profile for `target`. An error comes with its line's index.
pub(super) fn events(
    text: &str,
    quantity: Quantity,
    target: &str,
    mut period: Option<Seconds>,
) -> Result<Vec<Event>, (usize, Error)> {
    let (mut events, mut pause, mut period_line) = (Vec::<Event>::new(), None, 0);
    for (index, line) in text.lines().enumerate() {
        let words = line.split(['#', '%']).next().unwrap_or_default().split_whitespace();
        // `DET` says that the number after it is not random.
        let words: Vec<&str> = words.filter(|word| *word != "DET").collect();
        let mut read =
            || -> Result<()> {
                match (words.first().map(|word| word.to_uppercase()).as_deref(), &words[..]) {
                    (None, _) => {}
                    _ if words.iter().take(2).any(|word| RANDOM.contains(&word.to_uppercase().as_str())) => {
                        return Err(Error::new("stochastic profiles are not supported")
                            .help("list the dates and values"));
                    }
                    (Some("PERIODICITY"), [_, time]) => {
                        (period, period_line) = (Some(Seconds::parse_or_bare(time)?), index)
                    }
                    (Some("LOOPAFTER"), [_, time]) => pause = Some(Seconds::parse_or_bare(time)?),
                    (_, [date, value, ..]) => {
                        let event = event(Seconds::parse_or_bare(date)?, value, quantity, target)?;
                        if events.last().is_some_and(|last| last.at > event.at) {
                            return Err(
                                Error::new("this date is before the last one").help("sort the lines by date")
                            );
                        }
                        events.push(event);
                    }
                    _ => {
                        let error = Error::new(format!("cannot read `{}`", shorten(line.trim())));
                        return Err(error
                            .help("write a date and a value, or `LOOPAFTER` or `PERIODICITY` and a time"));
                    }
                }
                Ok(())
            };
        read().map_err(|error| (index, error))?;
    }
    let last = events.last().map_or(0.0, |event| event.at.0);
    let every = pause.map(|pause| Seconds(last + pause.0)).or(period).filter(|every| every.0 > 0.0);
    if every.is_some_and(|every| every.0 < last) {
        return Err((
            period_line,
            Error::new("the period ends before the last date").help("give a longer one"),
        ));
    }
    Ok(events.into_iter().map(|event| Event { every, ..event }).collect())
}

fn event(at: Seconds, value: &str, quantity: Quantity, target: &str) -> Result<Event> {
    let mut event = Event { at, ..Event::default() };
    match quantity {
        Quantity::HostSpeed | Quantity::HostState => event.hosts = Some(target.into()),
        _ => event.links = Some(target.into()),
    }
    match quantity {
        Quantity::HostSpeed => event.speed = Some(value.parse()?),
        Quantity::Bandwidth if value.parse() == Ok(0.0) => event.speed = Some(Fraction(0.0)),
        Quantity::Bandwidth => event.bandwidth = Some(Bandwidth::parse_or_bare(value)?),
        Quantity::Latency => event.latency = Some(Seconds::parse_or_bare(value)?),
        Quantity::HostState | Quantity::LinkState => {
            // Older files have -1 for down.
            let size: Fraction = value.trim_start_matches('-').parse()?;
            event.state = Some(if size.0 > 0.0 && !value.starts_with('-') { State::Up } else { State::Down });
        }
    }
    Ok(event)
}
