//! The report: one HTML page that needs no script and no network.

use std::io::{self, Write};

use html_escape::encode_text as text;
use maquette_analysis::profile::Scaling;
use plotters::style::RGBColor;

use crate::answers::{Answers, Series, percent};
use crate::plot::{MOST_SERIES, Plot, colour};
use crate::table::{HEADINGS, SENSITIVITY, cells};

const STYLE: &str = "body{font:15px/1.5 system-ui,sans-serif;color:#222;background:#fff;max-width:1340px;margin:2em auto;padding:0 1em}
h1{font-size:1.5em;overflow-wrap:anywhere}h2{font-size:1.2em;margin-top:1.8em}
figure{display:inline-block;margin:0;max-width:100%}svg{max-width:100%;height:auto}figcaption{text-align:center}
table{border-collapse:collapse;margin:1em 0;display:block;overflow-x:auto;font-variant-numeric:tabular-nums}
td,th{padding:.2em .8em;text-align:right;border-bottom:1px solid #ddd}.paths :is(td,th):last-child{text-align:left}
.key{display:inline-block;margin-right:1.5em}";

fn table<const N: usize>(
    out: &mut dyn Write,
    class: &str,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: String = rows
        .map(|row| format!("<tr>{}\n", row.map(|cell| format!("<td>{}", text(&cell))).concat()))
        .collect();
    match rows.is_empty() {
        true => Ok(()),
        false => writeln!(out, "<table class={class}><tr><th>{}\n{rows}</table>", headings.join("<th>")),
    }
}

fn list(out: &mut dyn Write, heading: &str, lines: &[String]) -> io::Result<()> {
    let items: String = lines.iter().map(|line| format!("<li>{}\n", text(line))).collect();
    if items.is_empty() { Ok(()) } else { writeln!(out, "<h2>{}</h2><ul>{items}</ul>", text(heading)) }
}

fn plots(answers: &Answers, out: &mut dyn Write) -> io::Result<()> {
    for (plot, caption) in [
        (Plot::Time, "<b>Time</b>, with 95% intervals; dashes are extrapolation"),
        (Plot::Speedup, "<b>Speed-up</b>; dashes are the ideal"),
        (Plot::Efficiency, "<b>Efficiency</b>; dashes are the threshold"),
    ] {
        write!(out, "<figure><figcaption>{caption}</figcaption>{}</figure>", plot.svg(answers))?;
    }
    write!(out, "<p>")?;
    for (index, series) in
        answers.series.iter().take(MOST_SERIES).enumerate().filter(|it| !it.1.name.is_empty())
    {
        let RGBColor(red, green, blue) = colour(index);
        writeln!(
            out,
            "<span class=key><b style='color:rgb({red},{green},{blue})'>●</b> {}</span>",
            text(&series.name)
        )?;
    }
    match answers.series.len() > MOST_SERIES {
        true => writeln!(out, "<p>Only the first {MOST_SERIES} series are drawn."),
        false => Ok(()),
    }
}

fn section(answers: &Answers, series: &Series, out: &mut dyn Write) -> io::Result<()> {
    list(out, if series.name.is_empty() { "Results" } else { &series.name }, &answers.findings(series))?;
    table(out, "times", HEADINGS, series.rows.iter().map(cells))?;
    let pop = series.rows.iter().filter_map(|row| {
        let pop = row.pop()?;
        let [a, b, c, d, e] =
            [pop.parallel, pop.load_balance, pop.communication, pop.serialisation, pop.transfer].map(percent);
        Some([row.ranks.to_string(), a, b, c, d, e])
    });
    table(
        out,
        "pop",
        ["ranks", "POP parallel efficiency", "load balance", "communication", "serialisation", "transfer"],
        pop,
    )?;
    let losses = series.losses.iter().map(|loss| [percent(loss.loss), loss.path.join(" > ")]);
    table(out, "paths", ["scaling loss", "call path"], losses)
}

pub(crate) fn write(answers: &Answers, out: &mut dyn Write) -> io::Result<()> {
    let kind = if answers.scaling == Scaling::Weak { "Weak" } else { "Strong" };
    let title = format!("{kind} scaling of {}", text(&answers.command.join(" ")));
    writeln!(
        out,
        "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>"
    )?;
    writeln!(out, "<title>{title}</title><style>{STYLE}</style><h1>{title}</h1>")?;
    let failures = answers.failures.iter().map(ToString::to_string);
    list(out, "Failed points", &failures.collect::<Vec<_>>())?;
    list(out, "Warnings", &answers.warnings.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    if !answers.series.is_empty() {
        writeln!(
            out,
            "<p>{} Speed-up and efficiency are relative to each series' fewest ranks.</p>",
            answers.basis()
        )?;
        plots(answers, out)?;
    }
    list(out, SENSITIVITY, &answers.responses())?;
    answers.series.iter().try_for_each(|series| section(answers, series, out))
}
