"""Checks what OTF2's own readers do not, and prints what an archive holds, a line for each fact.

    /usr/bin/python3 otf2_check.py traces.otf2

A line has a kind, a name and a number, with tabs between. Those of kind `fault` tell of regions that do not
nest, messages or requests that do not pair up, and collectives that lack a member.
"""

import sys
from collections import Counter, defaultdict
from typing import Any

import otf2  # type: ignore[import-not-found,import-untyped,unused-ignore]


def peer(comm: Any, own: Any, rank: int) -> Any:
    """The process with that rank: of the remote group, in an intercommunicator."""
    if isinstance(comm, otf2.definitions.InterComm):
        first = own in [member.group for member in comm.groupA.members]
        return (comm.groupB if first else comm.groupA).members[rank].group
    return own if comm.group.group_type == otf2.GroupType.COMM_SELF else comm.group.members[rank].group


def size(comm: Any) -> int:
    groups = [comm.groupA, comm.groupB] if isinstance(comm, otf2.definitions.InterComm) else [comm.group]
    return sum(len(group.members) for group in groups) or 1


def examine(trace: Any) -> Counter[tuple[str, str]]:
    facts: Counter[tuple[str, str]] = Counter()
    stacks: dict[Any, list[Any]] = defaultdict(list)
    sends: dict[Any, list[int]] = defaultdict(list)
    receives: dict[Any, list[int]] = defaultdict(list)
    requests: set[tuple[Any, int]] = set()
    collectives: Counter[tuple[Any, Any, int]] = Counter()
    records: Counter[Any] = Counter()
    for location, event in trace.events:
        kind, stack, own = type(event).__name__, stacks[location], location.group
        records[location] += 1
        facts["fault", "message outside a region"] += kind.startswith("Mpi") and not stack
        if kind == "Enter":
            stack.append(event)
            facts["region", event.region.name] += 1
        elif kind == "Leave":
            entered = stack.pop()
            facts["fault", "misnested"] += entered.region != event.region
            facts["compute", ""] += (event.time - entered.time) * (event.region.name == "compute")
        elif kind in ("MpiSend", "MpiIsend"):
            other = peer(event.communicator, own, event.receiver)
            sends[own, other, event.communicator, event.msg_tag, event.msg_length].append(event.time)
        elif kind in ("MpiRecv", "MpiIrecv"):
            other = peer(event.communicator, own, event.sender)
            receives[other, own, event.communicator, event.msg_tag, event.msg_length].append(event.time)
        elif kind == "MpiCollectiveEnd":
            collectives[event.communicator, event.collective_op, event.root] += 1
            facts["collective", ""] += 1
        elif kind == "Metric":
            facts["counter", event.member.name] = max(facts["counter", event.member.name], int(event.value))
        if kind in ("MpiIsend", "MpiIrecvRequest"):
            requests.add((own, event.request_id))
        elif kind in ("MpiIsendComplete", "MpiIrecv", "MpiRequestCancelled"):
            facts["fault", "request never begun"] += (own, event.request_id) not in requests
            requests.discard((own, event.request_id))
    for envelope in {*sends, *receives}:
        pairs = list(zip(sends[envelope], receives[envelope], strict=False))
        facts["arrows", ""] += len(pairs)
        facts["bytes", ""] += len(pairs) * envelope[4]
        facts["fault", "unmatched message"] += abs(len(sends[envelope]) - len(receives[envelope]))
        facts["fault", "received before sent"] += sum(received < sent for sent, received in pairs)
    facts["compute", ""] //= trace.timer_resolution // 10**9
    facts["fault", "unclosed region"] = sum(map(len, stacks.values()))
    facts["fault", "request never ended"] = len(requests)
    facts["fault", "incomplete collective"] = sum(count % size(key[0]) > 0 for key, count in collectives.items())
    facts["fault", "wrong count"] = sum(it.number_of_events != records[it] for it in trace.definitions.locations)
    return facts


with otf2.reader.open(sys.argv[1]) as archive:
    for (heading, name), number in sorted(examine(archive).items()):
        if number or heading != "fault":
            print(heading, name, number, sep="\t")
