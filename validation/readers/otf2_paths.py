"""Prints the call path of each region that an archive's first location enters, with the lines that call each step.

    /usr/bin/python3 otf2_paths.py traces.otf2
"""

import os
import sys

import otf2  # type: ignore[import-not-found,import-untyped,unused-ignore]

with otf2.reader.open(sys.argv[1]) as archive:
    path: list[str] = []
    for _, event in archive.events(next(iter(archive.definitions.locations))):
        if isinstance(event, otf2.events.Enter):
            sites = [value for key, value in (event.attributes or {}).items() if key.name == "SOURCE_CODE_LOCATION"]
            path.append(event.region.name + "".join(f"@{os.path.basename(it.file)}:{it.line_number}" for it in sites))
            print(*path)
        elif isinstance(event, otf2.events.Leave):
            path.pop()
