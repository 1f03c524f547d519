"""Writes what totals.c printed as an archive of Score-P's: totals.py LINES FOLDER."""

import sys
from pathlib import Path

import otf2  # type: ignore[import-not-found,import-untyped,unused-ignore]


def main() -> None:
    lines = [line.split() for line in Path(sys.argv[1]).read_text().splitlines()]
    ranks = sorted({int(line[0]) for line in lines})
    with otf2.writer.open(sys.argv[2], timer_resolution=10**9) as trace:
        trace.creator = "Score-P 8.0"
        define, mpi = trace.definitions, otf2.Paradigm.MPI
        node = define.system_tree_node("machine")
        processes = [define.location_group(f"MPI Rank {rank}", system_tree_parent=node) for rank in ranks]
        threads = [define.location("Master thread", group=process) for process in processes]
        define.group("all", group_type=otf2.GroupType.COMM_LOCATIONS, paradigm=mpi, members=threads)
        group = define.group("world", group_type=otf2.GroupType.COMM_GROUP, paradigm=mpi, members=ranks)
        world = define.comm("MPI_COMM_WORLD", group=group)
        for rank, call, operation, *numbers in lines:
            root, sent, received, request = map(int, numbers)
            events, region = trace.event_writer_from_location(threads[int(rank)]), define.region(call)
            events.enter(0, region)
            if operation == "-":
                events.non_blocking_collective_request(0, request)
            else:
                facts = (getattr(otf2.CollectiveOp, operation), world, root % 2**32, sent, received)
                if request:
                    events.non_blocking_collective_complete(0, *facts, request)
                else:
                    events.mpi_collective_begin(0)
                    events.mpi_collective_end(0, *facts)
            events.leave(0, region)


if __name__ == "__main__":
    main()
