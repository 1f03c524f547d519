"""Builds and runs the suite's tests under one MPI."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from suite import FORTRAN_DIRECTORIES, Suite, Test, locked, must

HERE = Path(__file__).resolve().parent
# A test's limit is processor time, so that a busy machine fails nothing; this ends those that sleep.
WALL_TIME_FACTOR = 8
# How launchers report a process that reached its limit.
KILLED = "CPU time limit|EXIT CODE: (9|24)\n"


@dataclass(frozen=True)
class Result:
    passed: bool
    reason: str
    seconds: float
    command: str
    output: str


class BuildError(Exception):
    """Holds the compiler's messages."""


class Builder:
    """Compiles as the suite's Makefiles do, without libtool, which would triple the time."""

    def __init__(self, suite: Suite, folder: Path, cc: list[str], fc: list[str]) -> None:
        self.suite, self.folder, self.cc, self.fc = suite, folder, cc, fc

    def _make(self, target: Path, command: list[str]) -> str:
        with locked(target):
            if not target.exists():
                partial = target.with_name("partial-" + target.name)
                done = subprocess.run(
                    [*command, "-o", str(partial)], cwd=target.parent, capture_output=True, text=True, check=False
                )
                if done.returncode:
                    raise BuildError(done.stderr)
                partial.rename(target)
        return str(target)

    def _object(self, source: Path, target: Path, flags: list[str]) -> str:
        root = self.suite.root
        folders = [source.parent, root / "include", root / "dtpools", root / "dtpools/include", self.folder / "util"]
        compiler = [*self.cc, "-DHAVE_CONFIG_H"]
        if source.suffix != ".c":
            compiler = [*self.fc, "-fcray-pointer", "-fallow-argument-mismatch", f"-I{root}/f77/attr"]
        includes = [f"-I{folder}" for folder in folders]
        return self._make(target, [*compiler, "-w", "-O0", *includes, *flags, "-c", str(source)])

    def _support(self, names: list[str]) -> list[str]:
        sources = [source for name in names for source in sorted(self.suite.root.glob(name))]
        optimise = {".c": ["-O1"]}
        return [self._object(s, self.folder / "util" / f"{s.stem}.o", optimise.get(s.suffix, [])) for s in sources]

    def build(self, program: str) -> str:
        target = self.folder / program
        if target.exists():
            return str(target)
        language = program.split("/")[0]
        sources = self.suite.sources(program)
        fortran = any(not name.endswith(".c") for name in sources)
        libraries = " ".join(self.suite.variable(program, "LDADD"))
        support = [f"util/mtest_{language}.f*"] if fortran else ["dtpools/src/*.c"]
        if not fortran or "mtest_c_objects" in libraries:
            support += ["util/mtest.c", "util/mtest_common.c", "util/mtest_single.c"]
        if "LDADDDATA" in libraries:
            support += ["util/dtypes.c"]
        shared = self._support(support)
        flags = [flag for flag in self.suite.variable(program, "CPPFLAGS") if flag.startswith("-D")]
        folder = (self.suite.root / program).parent
        own = [self._object(folder / name, Path(f"{target}.objects/{Path(name).stem}.o"), flags) for name in sources]
        # As an archive, the support code adds only what the test uses.
        archive = self.folder / "util" / f"{hashlib.sha256(str(shared).encode()).hexdigest()[:8]}.a"
        with locked(archive):
            if not archive.exists():
                must(["ar", "rc", str(archive), *shared], self.folder)
        return self._make(target, [*(self.fc if fortran else self.cc), *own, str(archive), "-lm"])


class Mpi:
    """One implementation: how it compiles and launches, and where its results are kept."""

    name: str

    def __init__(self, suite: Suite, work: Path) -> None:
        self.suite, self.work = suite, work
        self.mpich = Builder(suite, work / "build/mpich", ["mpicc.mpich"], ["mpif90.mpich"])

    def build(self, test: Test) -> str:
        raise NotImplementedError

    def launcher(self, ranks: int) -> list[str]:
        raise NotImplementedError

    def _file(self, test: Test) -> Path:
        return self.work / "results" / self.name / f"{test.name}.json"

    def saved(self, test: Test) -> Result | None:
        file = self._file(test)
        return Result(**json.loads(file.read_text())) if file.exists() else None

    def run(self, test: Test, limit: int) -> Result:
        try:
            result = execute(test, [*self.launcher(test.ranks), self.build(test), *test.arguments], limit)
        except BuildError as error:
            cause = re.search(r"(?i)(error:|undefined reference).*", str(error))
            result = Result(False, f"does not build: {cause[0] if cause else ''}", 0, "", str(error)[:4000])
        file = self._file(test)
        with locked(file):
            file.write_text(json.dumps(asdict(result), indent=1))
        return result


class Mpich(Mpi):
    name = "mpich"

    def build(self, test: Test) -> str:
        return self.mpich.build(test.program)

    def launcher(self, ranks: int) -> list[str]:
        shim = self.work / "build/yield.so"
        with locked(shim):
            if not shim.exists():
                must(["cc", "-O2", "-shared", "-fPIC", str(HERE / "yield.c"), "-o", str(shim)], self.work)
        settings = {"LD_PRELOAD": str(shim), "UCX_LOG_LEVEL": "error", "UCX_TLS": "self,sm"}
        return ["mpiexec.mpich", *(word for pair in settings.items() for word in ("-genv", *pair)), "-n", str(ranks)]


class SimGrid(Mpi):
    name = "simgrid"

    def build(self, test: Test) -> str:
        return Builder(self.suite, self.work / "build/simgrid", ["smpicc"], ["smpif90"]).build(test.program)

    def launcher(self, ranks: int) -> list[str]:
        platform = self.work / "build/cluster.xml"
        with locked(platform):
            if not platform.exists():
                platform.with_name("no-files.txt").touch()
                platform.write_text(cluster_with_disks(72))
        return ["smpirun", "-np", str(ranks), "-platform", str(platform), "--cfg=smpi/host-speed:1Gf"]


def cluster_with_disks(size: int) -> str:
    """SimGrid does MPI-IO only on hosts with disks, which `<cluster>` cannot describe."""
    settings = '<prop id="size" value="500GiB"/><prop id="mount" value="/scratch"/>'
    settings += '<prop id="content" value="no-files.txt"/>'
    disk = f'<disk id="disk" read_bw="1GBps" write_bw="1GBps">{settings}</disk>'
    hosts = (
        f'<host id="h{n}" speed="10Gf">{disk}</host><link id="l{n}" bandwidth="12.5GBps" latency="1us"/>'
        f'<host_link id="h{n}" up="l{n}" down="l{n}"/>'
        for n in range(size)
    )
    return (
        '<?xml version="1.0"?><!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">'
        f'<platform version="4.1"><zone id="all" routing="Cluster">{"".join(hosts)}</zone></platform>'
    )


class Maquette(Mpi):
    name = "maquette"

    def __init__(self, suite: Suite, work: Path, binary: Path, recompile: bool) -> None:
        super().__init__(suite, work)
        self.binary, self.recompile = str(binary), recompile

    def _builder(self) -> Builder:
        """Builds are kept for as long as Maquette's headers stay the same."""
        shown = subprocess.run([self.binary, "cc", "-show"], capture_output=True, text=True, check=True).stdout
        include = next(Path(word[2:]) for word in shlex.split(shown) if word.startswith("-I"))
        headers = b"".join(file.read_bytes() for file in sorted(include.glob("mpi*")))
        folder = self.work / f"build/maquette-{hashlib.sha256(headers).hexdigest()[:12]}"
        return Builder(self.suite, folder, [self.binary, "cc"], [self.binary, "fc"])

    def build(self, test: Test) -> str:
        own = self.recompile or test.directory in FORTRAN_DIRECTORIES
        return (self._builder() if own else self.mpich).build(test.program)

    def launcher(self, ranks: int) -> list[str]:
        return [self.binary, "run", "-n", str(ranks)]


def execute(test: Test, command: list[str], limit: int) -> Result:
    """Runs a test in a folder of its own, and judges it by the suite's rule."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "run").mkdir()
        # `init/timeout` checks that the launcher obeys this variable.
        environment = {**os.environ, "MPIEXEC_TIMEOUT": "5"} if test.must_fail else None
        start = time.monotonic()
        with (folder / "out").open("wb") as out, (folder / "err").open("wb") as err:
            process = subprocess.Popen(
                ["prlimit", f"--cpu={limit}:{limit + 2}", "--core=0", *command],
                cwd=folder / "run", stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=environment,
            )  # fmt: skip
            status = None
            try:
                with suppress(subprocess.TimeoutExpired):
                    status = process.wait(limit * WALL_TIME_FACTOR)
            finally:
                if status is None:
                    stop(process)
        seconds = time.monotonic() - start
        stdout, stderr = (head(folder / stream) for stream in ("out", "err"))
    reason = judge(test, status, stdout, stderr)
    return Result(not reason, reason, round(seconds, 2), shlex.join(command), stdout + stderr)


def head(file: Path) -> str:
    with file.open(errors="replace") as text:
        return text.read(4000)


def stop(process: subprocess.Popen[bytes]) -> None:
    """Asks first, so that a launcher can end its ranks."""
    for request in (signal.SIGTERM, signal.SIGKILL):
        with suppress(subprocess.TimeoutExpired):
            process.send_signal(request)
            process.wait(5)


def judge(test: Test, status: int | None, stdout: str, stderr: str) -> str:
    """Why the test failed, or nothing if it passed."""
    if status in (None, -signal.SIGXCPU, 128 + signal.SIGXCPU) or re.search(KILLED, stdout + stderr):
        return "out of time"
    if test.must_fail:
        return "" if status else "exit status 0, though it must fail"
    lines = [line.strip() for line in stdout.splitlines() if line.strip()]
    unexpected = [line for line in lines if line.lower() not in ("no errors", "test passed")]
    if status == 0 and lines and not unexpected:
        return ""
    complaints = [line.strip() for line in stderr.splitlines() if re.search(r"(?i)error|critical|abort", line)]
    return (complaints + unexpected + [f"exit status {status}, without a verdict"])[0][:200]
