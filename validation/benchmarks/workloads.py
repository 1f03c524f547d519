"""The benchmarks of scale, replay, start-up and overhead."""

from __future__ import annotations

import re
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import plot
from bench import VALIDATION, Bench, Failed, figure, heading, row

RUN = "maquette run --compute none --summary summary.json"
NO_COMPUTATION = "--cfg=smpi/simulate-computation:no"


def xml(bench: Bench, name: str) -> str:
    return Path(shutil.copy(VALIDATION / "platforms" / f"{name}.xml", bench.scratch)).name


def smpirun(bench: Bench, ranks: int, platform: str) -> str:
    """smpirun's options for a rank on each host, in order."""
    hosts = bench.write("hosts", "".join(f"node-{host}\n" for host in range(ranks)))
    return f"-np {ranks} -platform {platform} -hostfile {hosts}"


def fat_tree(bench: Bench, hosts: int) -> str:
    """fattree.xml with another number of leaf switches. Each still has 32 hosts and 16 links up."""
    text = (VALIDATION / "platforms/fattree.xml").read_text()
    leaves = -(-hosts // 32)
    return bench.write("tree.xml", text.replace("0-1023", f"0-{32 * leaves - 1}").replace("32,32", f"32,{leaves}"))


def simgrid(bench: Bench) -> None:
    print("\n## Against SimGrid\n", flush=True)
    cases = ["alltoall"] if bench.quick else []
    compare = [sys.executable, str(VALIDATION / "compare"), "--maquette", str(bench.maquette), *cases]
    bench.failures += subprocess.run(compare, check=False).returncode != 0


def scale(bench: Bench, picture: Path | None) -> None:
    heading("Scale", "Workload", "Ranks:", "Seconds:", "MB:", "Messages a second:")
    curves: plot.Curves = {}
    ours, theirs = ([100, 1000], [32, 100]) if bench.quick else ([10**n for n in range(2, 7)], [100, 1000, 4000])
    for simulator, counts in [("Maquette", ours), ("SimGrid", theirs)]:
        for workload in ["ring 10", "halo 8 3"]:
            name, (program, arguments) = f"{simulator}, {workload}", workload.split(" ", 1)
            built = bench.build(f"workloads/{program}.c", compiler="smpicc" if counts is theirs else "maquette cc")
            for ranks in counts:
                launcher = f"{RUN} -n {ranks} --platform million"
                if counts is theirs:
                    launcher = f"smpirun {smpirun(bench, ranks, fat_tree(bench, ranks))} {NO_COMPUTATION}"
                try:
                    cost = bench.run(f"{launcher} {built} {arguments}")
                except Failed as why:
                    bench.fail(f"{name} | {ranks:,}", why)
                    break
                rate = "" if counts is theirs else figure(bench.summary()["messages"] / cost.seconds)
                row(name, f"{ranks:,}", figure(cost.seconds), figure(cost.megabytes), rate)
                curves.setdefault(name, []).append((ranks, cost.seconds, cost.megabytes))
    if picture and curves:
        picture.write_text(plot.svg(curves))


def rust_ring(bench: Bench) -> str:
    ring = bench.maquette.parent / "examples/ring"
    if not ring.exists():
        sys.exit(f"{ring} is missing: run `cargo build --release --bins --examples`")
    return shlex.quote(str(ring))


def rust(bench: Bench) -> None:
    heading("A ring of 10 rounds on the Rust API", "Ranks:", "Seconds:", "MB:", "Bytes a rank:")
    ranks = 100_000 if bench.quick else 10_000_000
    cost = bench.run(f"{rust_ring(bench)} {ranks} 10")
    row(f"{ranks:,}", figure(cost.seconds), figure(cost.megabytes), figure(cost.megabytes * 1e6 / ranks))


def alltoall(bench: Bench) -> None:
    heading("All-to-all of 1 KiB blocks on fattree.xml", "Ranks:", "Seconds:", "MB:")
    for ranks in [128] if bench.quick else [128, 256, 1024]:
        program = bench.build("workloads/collective.c")
        cost = bench.run(f"{RUN} -n {ranks} --platform {xml(bench, 'fattree')} {program} alltoall 256 1")
        row(f"{ranks:,}", figure(cost.seconds), figure(cost.megabytes))


def irregular(bench: Bench) -> None:
    heading("Irregular flows, 2:1 YAML fat tree", "Workload", "Ranks:", "Seconds:", "MB:", "µs a message:",
            "Growth:")
    for workload in ["shuffle 131072 20", "uneven 16 8192 2"]:
        (program, arguments), first = workload.split(" ", 1), 0.0
        built = bench.build(f"workloads/{program}.c")
        for ranks in [128, 1024] if bench.quick else [1024, 16384]:
            shape = f"fat-tree: {{down: [32, {ranks // 32}], up: [1, 16]}}"
            tree = bench.write("tree.yaml", f"cluster: {{{shape}, bandwidth: 12.5GB/s, latency: 1us}}")
            try:
                cost = bench.run(f"{RUN} -n {ranks} --platform {tree} {built} {arguments}")
            except Failed as why:
                bench.fail(f"{workload} | {ranks:,}", why)
                break
            each = 1e6 * cost.seconds / bench.summary()["messages"]
            first = first or each
            row(workload, f"{ranks:,}", *map(figure, [cost.seconds, cost.megabytes, each, each / first]))


def start_up(bench: Bench) -> None:
    heading("A hello of 4 ranks, median of 21 runs", "smpirun ms:", "Maquette ms:", "Share:")
    options, times = smpirun(bench, 4, xml(bench, "crossbar")), []
    for launcher, compiler in [("smpirun", "smpicc"), ("maquette run", "maquette cc")]:
        words, runs = bench.words(f"{launcher} {options} {bench.build('workloads/hello.c', compiler=compiler)}"), []
        for _ in range(21):
            start = time.perf_counter()
            subprocess.run(words, cwd=bench.scratch, capture_output=True, check=True)
            runs.append(1e3 * (time.perf_counter() - start))
        times.append(statistics.median(runs))
    row(*map(figure, times), f"{times[1] / times[0]:.0%}")


def replay(bench: Bench) -> None:
    heading("Replay of a ring under LogGP", "Ranks:", "Rounds:", "Seconds:", "MB:", "Messages a second:")
    rounds = 100 if bench.quick else 1000
    bench.once(f"{RUN} -n 1024 --platform loggp --record ring.rec {bench.build('workloads/ring.c')} {rounds}")
    cost = bench.run("maquette replay ring.rec --platform loggp --summary summary.json")
    row("1,024", f"{rounds:,}", *map(figure, [cost.seconds, cost.megabytes, bench.summary()["messages"] / cost.seconds]))


def traces(bench: Bench) -> None:
    heading("SimGrid's time-independent traces", "Trace", "Ranks:", "Platform", "Lines:", "SimGrid s:", "Maquette s:",
            "Speed-up:", "Difference:")
    cases = [("bodies 20 20", 64, "fattree"), ("halo 512 40", 512, "torus"), ("ring 300", 1024, "crossbar"),
             ("shuffle 131072 20", 1024, "fattree"), ("collective allreduce 1024 20", 1024, "fattree")]
    for workload, ranks, platform in cases[:1] if bench.quick else cases:
        program, arguments = workload.split(" ", 1)
        options = smpirun(bench, ranks, xml(bench, platform))
        built = bench.build(f"workloads/{program}.c", compiler="smpicc")
        bench.once(f"smpirun {options} -trace-ti -trace-file {program} --cfg=smpi/host-speed:10Gf {built} {arguments}")
        lines = sum(file.read_bytes().count(b"\n") for file in (bench.scratch / f"{program}_files").iterdir())
        theirs = bench.run(f"smpirun {options} -replay {program}")
        ours = bench.run(f"maquette run --summary summary.json {options} -replay {program}")
        printed = re.search(r"Simulation time (\S+)", theirs.output)
        if not printed:
            raise Failed("SimGrid did not finish the replay")
        difference = abs(bench.summary()["simulated_seconds"] / float(printed[1]) - 1)
        times = map(figure, [theirs.seconds, ours.seconds, theirs.seconds / ours.seconds])
        row(workload, f"{ranks:,}", platform, f"{lines:,}", *times, f"{difference:.2%}")


def overhead(bench: Bench, programs: list[str]) -> None:
    heading("Host time beyond the ranks' own computation", "Program", "Ranks:", "Computation s:", "Host s:", "More:")
    own = f"{bench.build('workloads/bodies.c')} 200 {2 if bench.quick else 10}"
    for line in [f"64 {own}", *programs]:
        ranks, program, *arguments = shlex.split(line)
        is_own = line.endswith(own)
        command = own if is_own else shlex.join([str(Path(program).resolve()), *arguments])
        shares = []
        for _ in range(bench.repeats):
            seconds = bench.once(f"maquette run -n {ranks} --summary summary.json {command}").seconds
            computed = int(ranks) * bench.summary()["compute_seconds"]["mean"]
            shares.append((seconds / computed - 1, computed, seconds))
        more, computed, seconds = sorted(shares)[len(shares) // 2]
        name = " ".join(["bodies" if is_own else Path(program).name, *arguments])
        row(name, ranks, figure(computed), figure(seconds), f"{more:.1%}")
