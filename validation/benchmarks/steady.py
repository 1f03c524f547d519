"""Whether measured time follows the program and the platform, and not the machine that simulates them."""

from __future__ import annotations

import re
import statistics

from bench import Bench, figure, heading, row

# KiB for each rank, steps, ranks, pattern, and how many times the work the slowest rank does.
CASES = [
    (24, 200, 1024, "even", 1),
    (512, 40, 1024, "even", 1),
    (4096, 10, 256, "even", 1),
    (512, 40, 256, "slow", 2),
    (512, 40, 256, "spike", 30),
]


def steady(bench: Bench) -> None:
    """A step on many ranks should take the slowest rank's work, as timed alone, plus the communication."""
    heading("Many ranks against one: computation / step", "Kernel",
            *(f"{kib:,} KiB, {ranks:,} ranks, {pattern}:" for kib, _, ranks, pattern, _ in CASES))
    source = "measuring/steady.c"
    programs = {name: bench.build(source) + " {} " + name for name in ["gather", "list", "table", "stencil"]}
    programs["gather, built by MPICH"] = bench.build(source, compiler="mpicc.mpich") + " {}"
    programs["Fortran"] = bench.build("measuring/steady.f90", compiler="maquette fc") + " {}"
    for name, program in programs.items():
        row(name, *(ratios(bench, program, case) for case in CASES))


def ratios(bench: Bench, program: str, case: tuple[int, int, int, str, int]) -> str:
    kib, steps, ranks, pattern, most = case
    steps, ranks = (2, 4) if bench.quick else (steps, ranks)

    def timed(options: str, steps: int, pattern: str) -> list[float]:
        output = bench.once(f"maquette run -q {options} {program.format(f'{kib} {steps} {pattern}')}").output
        return [float(word) for word in re.findall(r"=(\S+)", output)]

    _, network = timed(f"-n {ranks} --compute none", steps, "even")
    computations, wholes = [], []
    for _ in range(bench.repeats):
        alone = statistics.median(timed("-n 1", 10 * steps, "even")[0] for _ in range(3))
        computation, whole = timed(f"-n {ranks}", steps, pattern)
        computations.append(computation / (alone * (ranks - 1 + most) / ranks))
        wholes.append(whole / (alone * most + network))
    return f"{statistics.median(computations):.2f} / {statistics.median(wholes):.2f}"


def node(bench: Bench) -> None:
    heading("64 ranks on one host", "Program", "Computation", "With 100 GB/s:", "With no limit:")
    host = "hosts: [{name: node, cores: 64}]\n"
    platforms = [bench.write("limited.yaml", host + "dram: {bandwidth: 100GB/s}\n"), bench.write("free.yaml", host)]
    for name, source, arguments in [
        ("Triad of 24 MB, GB/s", "node/triad.c", "100000 2" if bench.quick else "1000000 5"),
        ("Dense product of order 512, s", "node/product.c", "64" if bench.quick else "512"),
    ]:
        for compute, flags in [("measured", ""), ("counted", "--counters")]:
            run = f"--compute {compute} {bench.build(source, flags)} {arguments}"
            outputs = [bench.once(f"maquette run -q -n 64 --platform {file} {run}").output for file in platforms]
            row(name, compute, *(figure(float(output)) for output in outputs))
