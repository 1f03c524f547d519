"""Times each interface on a job, and on ones 10 and 100 times as large."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from bench import Bench, Failed, figure, heading, row
from workloads import rust_ring

# A cost that grows this many times when its job grows tenfold is shown in bold.
TOO_STEEP = 15


@dataclass
class Job:
    name: str
    unit: str
    largest: int
    command: Callable[[int], str]
    """Prepares the job of that size, and gives the command to time."""


def task_graph(bench: Bench, form: str, tasks: int, options: str = "") -> str:
    parents = [sorted({task // 2, max(0, task - 1 - task * 7 % 13)} - {task}) for task in range(tasks)]
    if form == "yaml":
        lines = [f"- {{id: t{task}, time: {1 + task % 9}us, after: [{', '.join(f't{it}' for it in before)}]}}\n"
                 for task, before in enumerate(parents)]
        text = "tasks:\n" + "".join(lines)
    else:
        lines = [f't{task} [time="{1 + task % 9}us"]; ' + "".join(f"t{it} -> t{task}; " for it in before) + "\n"
                 for task, before in enumerate(parents)]
        text = "digraph g {\n" + "".join(lines) + "}\n"
    return f"maquette run --workers 16 {options} {bench.write(f'graph.{form}', text)}"


def listed_hosts(bench: Bench, form: str, hosts: int) -> str:
    """A platform that lists each host and link: racks of 32 under one router."""
    cables = [(f"node-{host}", f"rack-{host // 32}") for host in range(hosts)]
    racks = sorted({rack for _, rack in cables})
    cables += [(rack, "top") for rack in racks]
    if form == "yaml":
        lines = ["hosts:", *(f"- {{name: node-{host}}}" for host in range(hosts)), "routers:"]
        lines += [*(f"- {router}" for router in [*racks, "top"]), "routing: shortest", "links:"]
        lines += [f"- {{between: [{a}, {b}], bandwidth: 10Gbps, latency: 1us}}" for a, b in cables]
    else:
        lines = ['<platform version="4.1"><zone id="world" routing="Dijkstra">']
        lines += [f'<host id="node-{host}" speed="1Gf"/>' for host in range(hosts)]
        lines += [f'<router id="{router}"/>' for router in [*racks, "top"]]
        lines += [f'<link id="up-{a}" bandwidth="10Gbps" latency="1us"/>' for a, _ in cables]
        lines += [f'<route src="{a}" dst="{b}"><link_ctn id="up-{a}"/></route>' for a, b in cables]
        lines.append("</zone></platform>")
    return f"--platform {bench.write(f'listed.{form}', chr(10).join(lines))}"


def jobs(bench: Bench) -> Iterator[Job]:
    run = "maquette run --compute none"

    def use(name: str, ranks: int, count: int, options: str = "", flags: str = "") -> str:
        launcher = "maquette run" if "--compute" in options else run
        return f"{launcher} -n {ranks} {options} {bench.build('wide/uses.c', flags)} {name} {count}"

    def longer(title: str, unit: str, largest: int, name: str, ranks: int, options: str = "", flags: str = "") -> Job:
        return Job(f"{title}, {ranks} ranks", unit, largest, lambda size: use(name, ranks, size, options, flags))

    def wider(title: str, largest: int, name: str, count: int, options: str = "") -> Job:
        return Job(title, "ranks", largest, lambda size: use(name, size, count, options))

    def replay(option: str, file: str, ranks: int, steps: int) -> str:
        bench.once(use("stencil", ranks, steps, option))
        return f"maquette replay {file}"

    def replay_waits(count: int) -> str:
        bench.once(use("waits", 4, count, "--ti ti"))
        return "maquette replay ti"

    def interleaved(ranks: int) -> str:
        steps = ["init", *["compute 1e5", "barrier"] * 10, "finalize"]
        lines = "".join(f"{rank} {step}\n" for step in steps for rank in range(ranks))
        return f"maquette replay {bench.write('one-file', lines)}"

    def profile(verb: str, ranks: int, count: int) -> str:
        bench.once(use("regions", ranks, count, "--profile profile.json"))
        return f"maquette profile {verb}"

    def threads(name: str, count: int, workers: int = 8, options: str = "") -> str:
        return f"{run} -n 2 --workers {workers} {options} {bench.build('wide/threads.c', '-fopenmp')} {name} {count}"

    def fortran(ranks: int, steps: int) -> str:
        return f"{run} -n {ranks} {bench.build('wide/stencil.f90', compiler='maquette fc')} {steps}"

    def variables(flags: str, size: int) -> str:
        return f"{run} -n 16 {bench.build('wide/globals.c', f'{flags} -DKIB={size}')}"

    def listed(form: str, hosts: int) -> str:
        return use("stencil", hosts, 1, listed_hosts(bench, form, hosts))

    def hostfile(ranks: int) -> str:
        hosts = bench.write("hosts", "".join(f"node-{rank * 7919 % 10**6}\n" for rank in range(ranks)))
        return use("stencil", ranks, 0, f"--platform million --hostfile {hosts}")

    def sweep(points: int) -> str:
        latencies = ",".join(f"{100 + point}ns" for point in range(points))
        return (f"maquette sweep --fresh -o sweep-{points} -n 8 --compute none --vary cluster.latency={latencies} "
                f"{bench.build('wide/uses.c')} stencil 10")

    yield longer("C stencil", "steps", 5000, "stencil", 64)
    yield longer("C stencil, measured", "steps", 2000, "stencil", 64, "--compute measured")
    yield wider("C stencil", 20_000, "stencil", 5)
    yield wider("C stencil, measured, on a dragonfly", 20_000, "stencil", 5, "--compute measured --platform dragonfly")
    yield longer("Printing", "lines", 10_000, "print", 16)
    yield Job("Global variables, 16 ranks", "KiB", 10_000, partial(variables, ""))
    yield Job("Global variables, -no-pie, 16 ranks", "KiB", 10_000, partial(variables, "-no-pie"))
    yield Job("Fortran stencil, 64 ranks", "steps", 2000, partial(fortran, 64))
    yield Job("Fortran stencil", "ranks", 10_000, lambda ranks: fortran(ranks, 5))
    yield Job("Rust ring", "ranks", 200_000, lambda ranks: f"{rust_ring(bench)} {ranks} 10")
    yield Job("OpenMP loops", "loops", 20_000, partial(threads, "loops"))
    yield Job("OpenMP tasks of one parent", "tasks", 200_000, partial(threads, "children"))
    yield Job("OpenMP tasks with dependences", "tasks", 200_000, partial(threads, "wavefront"))
    yield Job("OpenMP recursive tasks", "leaves", 100_000, partial(threads, "leaves"))
    yield Job("OpenMP barriers", "threads", 2000, partial(threads, "phases", 20))
    yield Job("OpenMP tasks, with a report", "tasks", 30_000, partial(threads, "wavefront", options="--report r.html"))
    yield Job("Task graph, with a report", "tasks", 30_000, partial(task_graph, bench, "dot", options="--report r.html"))
    yield Job("Task graph in YAML", "tasks", 50_000, partial(task_graph, bench, "yaml"))
    yield Job("Task graph in DOT", "tasks", 50_000, partial(task_graph, bench, "dot"))
    yield longer("One-sided puts in one epoch", "puts", 20_000, "puts", 16)
    yield wider("One-sided puts in one epoch", 10_000, "puts", 10)
    yield longer("One-sided locked counter", "locks", 10_000, "tickets", 16)
    yield wider("One-sided locked counter", 10_000, "tickets", 3)
    yield wider("One-sided lock-all and flush", 10_000, "flushes", 10)
    yield longer("One-sided dynamic window", "regions", 30_000, "attached", 4)
    yield wider("MPI-IO shared pointer", 10_000, "ordered", 2)
    yield longer("MPI-IO records", "writes", 10_000, "records", 16)
    yield longer("MPI-IO collective columns", "rows", 10_000, "columns", 16)
    yield wider("MPI-IO collective columns", 10_000, "columns", 10)
    yield longer("Datatype, indexed", "blocks", 100_000, "indexed", 4)
    yield longer("Datatypes made and freed", "types", 100_000, "types", 4)
    yield longer("Communicators duplicated", "kept", 5000, "duplicates", 16)
    yield wider("Communicators split", 10_000, "splits", 4)
    yield wider("Communicators from groups", 10_000, "groups", 2)
    yield wider("Communicators for neighbours", 20_000, "neighbours", 10)
    yield longer("Polling", "rounds", 2000, "polls", 16)
    yield wider("Polling", 2000, "polls", 5)
    yield longer("Unexpected messages", "queued", 100_000, "unexpected", 4)
    yield longer("Posted receives", "queued", 100_000, "posted", 4)
    yield longer("Buffered sends", "queued", 100_000, "buffered", 4)
    yield longer("Non-blocking collectives", "pending", 20_000, "overlapped", 4)
    yield wider("Ranks that share 8 cores", 5000, "regions", 5, "--platform laptop")
    yield wider("Unexpected messages from all", 20_000, "funnel", 5)
    yield wider("Gathers and scans", 20_000, "gathers", 2)
    yield longer("Counters, counted time", "steps", 2000, "stencil", 16, "--compute counted", "--counters")
    yield longer("Counters read with PAPI", "reads", 2000, "papi", 16, "--compute counted", "--counters")
    printed = "--print-counter=/mpi{locality#*/total}/count/sent --print-counter-interval=20us"
    yield longer("Counters printed", "steps", 2000, "stencil", 16, printed)
    outputs = {"Trace in OTF2": "--otf2 otf2", "Trace in Perfetto": "--perfetto trace.pftrace",
               "Trace in JSON": "--perfetto trace.json", "Trace in Paje": "--paje trace.paje",
               "Trace for SimGrid": "--ti ti", "Profile": "--profile profile.json", "Truth": "--truth truth.json",
               "Report": "--report report.html", "Recording": "--record run.rec"}
    for title, option in outputs.items():
        yield longer(title, "steps", 1000, "stencil", 64, option)
        yield wider(title, 3000, "stencil", 5, option)
    yield longer("Profile of distinct regions", "regions", 10_000, "regions", 8, "--profile profile.json --timers")
    yield longer("Report of distinct regions", "regions", 10_000, "regions", 8, "--report report.html")
    yield longer("Truth of pending requests", "pending", 30_000, "waits", 4, "--truth truth.json")
    yield Job("Profile shown", "ranks", 3000, partial(profile, "show profile.json", count=20))
    yield Job("Profiles compared", "regions", 10_000, partial(profile, "compare profile.json profile.json", 8))
    for title, option, file in [("Replay", "--record run.rec", "run.rec"), ("Replay of OTF2", "--otf2 otf2",
                                "otf2/traces.otf2"), ("Replay of SimGrid's format", "--ti ti", "ti")]:
        yield Job(f"{title}, 64 ranks", "steps", 1000, partial(replay, option, file, 64))
        yield Job(title, "ranks", 3000, partial(replay, option, file, steps=5))
    yield Job("Replay of SimGrid's format, in one file", "ranks", 3000, interleaved)
    yield Job("Replay of SimGrid's format, pending requests", "pending", 30_000, replay_waits)
    yield Job("Sweep", "points", 300, sweep)
    yield Job("Platform in YAML, listed", "hosts", 10_000, partial(listed, "yaml"))
    yield Job("Platform in XML, listed", "hosts", 10_000, partial(listed, "xml"))
    yield Job("Platform with a hostfile", "lines", 50_000, hostfile)


def survey(bench: Bench, only: list[str]) -> None:
    heading("Each interface, at three sizes", "Interface", "Largest job", "1× ms:", "10× ms:", "100× ms:", "10× MB:",
            "100× MB:")
    for job in jobs(bench):
        if only and not any(word.lower() in job.name.lower() for word in only):
            continue
        largest = job.largest // 10 if bench.quick else job.largest
        name = f"{job.name} | {largest:,} {job.unit}"
        try:
            small, middle, large = (bench.run(job.command(max(2, largest // part))) for part in [100, 10, 1])
        except Failed as why:
            bench.fail(name, why)
            continue

        def last(before: float, after: float) -> str:
            return f"**{figure(after)}**" if after > TOO_STEEP * before else figure(after)

        row(name, figure(1e3 * small.seconds), figure(1e3 * middle.seconds),
            last(1e3 * middle.seconds, 1e3 * large.seconds), figure(middle.megabytes),
            last(middle.megabytes, large.megabytes))
