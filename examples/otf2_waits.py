"""A small wait-state analyser, as an example of a tool to grade. It knows only OTF2, not Maquette.

    maquette run -n 4 --compute none --truth truth.json --otf2 trace scenario.c late-sender
    python3 otf2_waits.py trace/traces.otf2 > findings.csv
    maquette score findings.csv --truth truth.json

It follows Scalasca's definitions, which trust the timestamps: add `--clock-drift 5%` to see it misled.
"""

import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import otf2  # type: ignore[import-not-found,import-untyped,unused-ignore]

ALL_TO_ALL = ("Allgather", "Allreduce", "Alltoall", "Reduce_scatter")


@dataclass(eq=False)
class Call:
    rank: int
    name: str
    enter: int
    leave: int = 0
    waits: Counter[str] = field(default_factory=Counter)

    def wait(self, pattern: str, until: int) -> None:
        """A call that waits for several things at once has lost the longest of those waits."""
        if "Test" not in self.name:
            self.waits[pattern] = max(self.waits[pattern], min(until, self.leave) - self.enter)


@dataclass
class End:
    """One end of a message: the calls that began it and completed it."""

    began: Call
    completed: Call


def point_to_point(sends: dict[Any, list[End]], receives: dict[Any, list[End]]) -> None:
    inbox: dict[int, list[tuple[End, End]]] = defaultdict(list)
    for envelope, sent in sends.items():
        for send, receive in zip(sent, receives[envelope], strict=False):
            receive.completed.wait("late_sender", send.began.enter)
            if receive.began.enter < send.completed.leave:
                send.completed.wait("late_receiver", receive.began.enter)
            inbox[receive.completed.rank].append((send, receive))
    # In a call that both sends and receives, a late receiver costs only what a late sender has not.
    for call in {send.completed for sent in sends.values() for send in sent}:
        call.waits["late_receiver"] -= call.waits["late_sender"]
    for messages in inbox.values():
        earliest_left_over = float("inf")
        for send, receive in sorted(messages, key=lambda pair: pair[1].completed.enter, reverse=True):
            if earliest_left_over < send.began.enter:
                receive.completed.wait("wrong_order", send.began.enter)
            earliest_left_over = min(earliest_left_over, send.began.enter)


def collective(calls: list[Call], root: int) -> None:
    """`calls` are in the order of the communicator's ranks."""
    name, latest = calls[0].name.removeprefix("MPI_"), max(call.enter for call in calls)
    for rank, call in enumerate(calls):
        if name == "Barrier" or name.startswith(ALL_TO_ALL):
            kind = "barrier" if name == "Barrier" else "nxn"
            call.wait(f"wait_at_{kind}", latest)
            call.waits[f"{kind}_completion"] = call.leave - max(latest, min(other.leave for other in calls))
        elif name.startswith(("Bcast", "Scatter")):
            call.wait("late_broadcast", calls[root].enter)
        elif name.startswith(("Reduce", "Gather")) and rank == root:
            call.wait("early_reduce", latest)
        elif name in ("Scan", "Exscan"):
            call.wait("early_scan", max(lower.enter for lower in calls[: rank + 1]))


def analyse(trace: Any) -> list[Call]:
    ranks = {group: int(group.name.split()[-1]) for group in trace.definitions.location_groups}
    calls: list[Call] = []
    stacks: dict[Any, list[Call]] = defaultdict(list)
    pending: dict[tuple[int, int], End] = {}
    sends: dict[Any, list[End]] = defaultdict(list)
    receives: dict[Any, list[End]] = defaultdict(list)
    gatherings: dict[Any, dict[int, list[tuple[Call, int]]]] = defaultdict(lambda: defaultdict(list))
    for location, event in trace.events:
        kind, rank, stack = type(event).__name__, ranks[location.group], stacks[location]
        if kind == "Enter":
            calls.append(Call(rank, event.region.name, event.time))
            stack.append(calls[-1])
        elif kind == "Leave":
            stack.pop().leave = event.time
        elif kind == "MpiCollectiveEnd":
            place = event.communicator.group.members.index(location)
            gatherings[event.communicator][place].append((stack[-1], event.root))
        elif kind.startswith("Mpi"):
            end = End(stack[-1], stack[-1])
            if kind in ("MpiIsend", "MpiIrecvRequest"):
                pending[rank, event.request_id] = end
            elif kind in ("MpiIsendComplete", "MpiIrecv"):
                end = pending.pop((rank, event.request_id), end)
                end.completed = stack[-1]
            if kind in ("MpiSend", "MpiIsend"):
                receiver = ranks[event.communicator.group.members[event.receiver].group]
                sends[rank, receiver, event.communicator, event.msg_tag].append(end)
            elif kind in ("MpiRecv", "MpiIrecv"):
                sender = ranks[event.communicator.group.members[event.sender].group]
                receives[sender, rank, event.communicator, event.msg_tag].append(end)
    point_to_point(sends, receives)
    for members in gatherings.values():
        for parts in zip(*(members[place] for place in sorted(members)), strict=False):
            collective([call for call, _ in parts], root=parts[0][1])
    return calls


with otf2.reader.open(sys.argv[1]) as archive:
    lost: Counter[tuple[str, int, str]] = Counter()
    for each in analyse(archive):
        lost.update({(pattern, each.rank, each.name): ticks for pattern, ticks in each.waits.items() if ticks > 0})
    print("pattern,rank,where,seconds")
    for finding, total in sorted(lost.items()):
        print(*finding, total / archive.timer_resolution, sep=",")
