"""Fetches MPICH's test suite from Debian's source package, and reads its lists of tests."""

from __future__ import annotations

import fcntl
import functools
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

C_DIRECTORIES = ["attr", "coll", "comm", "datatype", "errhan", "group", "info", "init", "io", "pt2pt", "rma", "topo"]
FORTRAN_DIRECTORIES = ["f77", "f90", "f08"]

COMPILERS = {"CC": "mpicc", "CXX": "mpicxx", "F77": "mpif77", "FC": "mpif90"}
CONFIGURE = [f"{prefix}{name}={tool}.mpich" for name, tool in COMPILERS.items() for prefix in ("", "MPI")]
CONFIGURE += ["MPIEXEC=mpiexec.mpich", "--enable-f08", "--disable-spawn", "--disable-cxx", "--disable-threads"]
CONFIGURE += ["--disable-dependency-tracking"]


@dataclass(frozen=True)
class Test:
    """One line of a test list."""

    name: str  # `coll/allred`, then `coll/allred.2` for the program's second line
    program: str
    ranks: int
    arguments: tuple[str, ...]
    must_fail: bool  # it checks that an error or an exit status reaches the shell

    @property
    def directory(self) -> str:
        return self.name.split("/")[0]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other threads and other runs of the script from making the same thing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(path.name + ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def must(command: list[str], directory: Path) -> None:
    """Runs a step without which nothing can be tested."""
    try:
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error}")
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed in {directory}:\n{(done.stdout + done.stderr)[-3000:]}")


def download(into: Path) -> Path:
    """Asks the machine's Debian mirrors for the source, without root or a change to apt's state."""
    for folder in ["lists/partial", "sources", "cache"]:
        (into / folder).mkdir(parents=True, exist_ok=True)
    for listed in [Path("/etc/apt/sources.list"), *Path("/etc/apt/sources.list.d").glob("debian*")]:
        if listed.is_file():
            text = re.sub(r"(?m)^Types:.*", "Types: deb-src", listed.read_text())
            (into / "sources" / listed.name).write_text(re.sub(r"(?m)^deb ", "deb-src ", text))
    apt = ["apt-get", "-o", "Dir::Etc::sourcelist=/dev/null", "-o", f"Dir::Etc::sourceparts={into}/sources"]
    apt += ["-o", f"Dir::State::lists={into}/lists", "-o", f"Dir::Cache={into}/cache"]
    must([*apt, "update"], into)
    must([*apt, "source", "--download-only", "mpich"], into)
    return next(into.glob("mpich_*.orig.tar.*"))


class Suite:
    """The unpacked and configured suite."""

    def __init__(self, work: Path) -> None:
        self.root = work / "suite"
        with locked(self.root):
            if not (self.root / "configured").exists():
                print("Fetching and configuring MPICH's test suite", file=sys.stderr)
                self.root.mkdir(exist_ok=True)
                archive = download(work / "apt")
                must(["tar", "xf", str(archive), "--strip-components=3", "--wildcards", "*/test/mpi"], self.root)
                must(["./configure", *CONFIGURE], self.root)
                shutil.rmtree(work / "apt")
                (self.root / "configured").touch()

    def _lines(self, directory: str) -> Iterator[tuple[str, list[str]]]:
        for line in (self.root / directory / "testlist").read_text().splitlines():
            words = line.split("#")[0].split()
            if words and (self.root / directory / words[0]).is_dir():
                yield from self._lines(f"{directory}/{words[0]}")
            elif words:
                yield f"{directory}/{words[0]}", words[1:]
        # Generated lists repeat a program over many counts. Keep, for each program and datatype,
        # the first line that moves more than one element, or else its only line.
        generated = self.root / directory / "testlist.dtp"
        groups: dict[tuple[str, ...], list[list[str]]] = {}
        for line in generated.read_text().splitlines() if generated.exists() else []:
            words = line.split()
            kind = (word for word in words if not re.search(r"(cnt|count|seed|testsize|Limit|mem)=", word))
            groups.setdefault(tuple(kind), []).append(words)
        for lines in groups.values():
            several = (words for words in lines if not {"arg=-count=1", "arg=-sendcnt=1"} & set(words))
            words = next(several, lines[0])
            yield f"{directory}/{words[0]}", words[1:]

    def tests(self) -> list[Test]:
        """Every test. Lines that differ only in MPICH's own tuning variables count once."""
        found: dict[tuple[str, int, tuple[str, ...]], Test] = {}
        uses: Counter[str] = Counter()
        for directory in C_DIRECTORIES + FORTRAN_DIRECTORIES:
            for program, words in self._lines(directory):
                arguments = tuple(word.removeprefix("arg=") for word in words if word.startswith("arg="))
                key = (program, int(words[0]) if words else 2, arguments)
                if key not in found:
                    uses[program] += 1
                    name = program if uses[program] == 1 else f"{program}.{uses[program]}"
                    found[key] = Test(name, *key, any(word.startswith("resultTest=") for word in words))
        return list(found.values())

    def sources(self, program: str) -> list[str]:
        """A program's source files, some of which the suite's Makefiles generate."""
        names = [name for name in self.variable(program, "SOURCES") if re.search(r"\.(c|f|f90)$", name)]
        folder = (self.root / program).parent
        with locked(folder):
            for name in names:
                if not (folder / name).exists():
                    must(["make", name], folder)
        return names

    def variable(self, program: str, suffix: str) -> list[str]:
        """The words of one of a program's Automake variables, such as `SOURCES`."""
        path = Path(program)
        variables = makefile(self.root / path.parent)
        name = f"{path.name.replace('-', '_')}_{suffix}"
        return f"{variables.get(name, '')} {variables.get('nodist_' + name, '')}".split()


@functools.cache
def makefile(directory: Path) -> dict[str, str]:
    text = (directory / "Makefile").read_text().replace("\\\n", " ")
    return dict(re.findall(r"(?m)^(\w+) = (.*)$", text))
