"""Builds programs, times commands, and prints Markdown tables."""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

VALIDATION = Path(__file__).resolve().parent.parent
# Short enough that page tables are caught within a few percent of their peak.
POLL_SECONDS = 0.05


class Failed(Exception):
    """A command did not reach its end."""


@dataclass
class Cost:
    seconds: float
    megabytes: float
    """The peak resident memory, and the peak of the page tables, in units of 10^6 bytes."""
    output: str


def kilobytes(file: str, field: str) -> int:
    """A field of a file in /proc, or zero if its process has gone."""
    with suppress(OSError):
        for line in Path(file).read_text().splitlines():
            if line.startswith(field + ":"):
                return int(line.split()[1])
    return 0


def descendants(process: int) -> list[int]:
    with suppress(OSError):
        children = [int(word) for word in Path(f"/proc/{process}/task/{process}/children").read_text().split()]
        return children + [inner for child in children for inner in descendants(child)]
    return []


def figure(value: float) -> str:
    """Three significant digits, or a whole number."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def heading(title: str, *columns: str) -> None:
    """Begins a table. Columns whose names end in a colon hold numbers."""
    print(f"\n## {title}\n")
    row(*(column.rstrip(":") for column in columns))
    print("|" + "".join("--:|" if column.endswith(":") else "---|" for column in columns))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


@dataclass
class Bench:
    maquette: Path
    scratch: Path
    quick: bool
    repeats: int
    most_seconds: float
    most_megabytes: float
    failures: int = 0

    def words(self, line: str) -> list[str]:
        """Splits a command, in which `maquette` is the one under test."""
        first, *rest = shlex.split(line)
        return [str(self.maquette) if first == "maquette" else first, *rest]

    def build(self, source: str, flags: str = "", compiler: str = "maquette cc") -> str:
        """Compiles a file below validation/programs, and gives the executable's path."""
        name = "".join(letter for letter in f"{source}{flags}{compiler}" if letter.isalnum())
        if not (self.scratch / name).exists():
            path = shlex.quote(str(VALIDATION / "programs" / source))
            self.once(f"{compiler} -O2 -w {flags} {path} -o {name} -lm")
        return f"./{name}"

    def once(self, line: str) -> Cost:
        """Runs a command in the scratch folder, within the limits of time and memory."""
        usage, log, tables, stopped = self.scratch / "usage", self.scratch / "log", 0, ""
        ended = threading.Event()

        def watch() -> None:
            nonlocal tables, stopped
            while not ended.wait(POLL_SECONDS):
                files = [f"/proc/{inner}/status" for inner in descendants(process.pid)]
                tables = max(tables, sum(kilobytes(file, "VmPTE") for file in files))
                if (tables + sum(kilobytes(file, "VmRSS") for file in files)) * 1024e-6 > self.most_megabytes:
                    stopped = f"over {self.most_megabytes:,.0f} MB"
                elif time.perf_counter() - start > self.most_seconds:
                    stopped = f"over {self.most_seconds:g} s"
                if stopped:
                    return stop()

        def stop() -> None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        # Our own child would start with this process's peak memory, so GNU time stands between.
        command = ["/usr/bin/time", "-f", "%M", "-o", str(usage), *self.words(line)]
        with log.open("w") as output:
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=self.scratch, stdin=subprocess.DEVNULL, stdout=output,
                                       stderr=output, start_new_session=True)
        threading.Thread(target=watch, daemon=True).start()
        try:
            status = process.wait()
        except KeyboardInterrupt:
            stop()
            raise
        seconds = time.perf_counter() - start
        ended.set()
        text = log.read_text(errors="replace")
        if status:
            print(f"{line}\n{text[-1500:]}", file=sys.stderr)
            raise Failed(stopped or "failed")
        return Cost(seconds, (int(usage.read_text()) + tables) * 1024e-6, text)

    def run(self, line: str) -> Cost:
        """The median run by time. One that takes over ten seconds is not repeated."""
        costs = [self.once(line)]
        costs += [self.once(line) for _ in range(self.repeats - 1 if costs[0].seconds < 10 else 0)]
        return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]

    def summary(self) -> Any:
        """What the last command wrote to `--summary summary.json`."""
        return json.loads((self.scratch / "summary.json").read_text())

    def write(self, name: str, text: str) -> str:
        (self.scratch / name).write_text(text)
        return name

    def fail(self, name: str, why: Failed) -> None:
        """Ends a row whose command did not reach its end."""
        self.failures += 1
        row(name, f"**{why}**")
