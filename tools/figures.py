"""Measure everything, and write it into docs/figures.md: python tools/figures.py DATA [TOOL...]

A comment in that page names each benchmark, such as `<!-- load latency -->`, and the text up to `<!-- end -->` is its
output. All of them take about four hours on an idle two-core machine. A TOOL picks those whose comment starts so.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from stream_sba.formats.atomic import write_atomically

TOOLS = Path(__file__).parent
PAGE = TOOLS.parent / "docs" / "figures.md"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("tools", nargs="*", default=[""])
    arguments = parser.parse_args()
    every = [name for name in re.findall("<!-- (.+) -->", PAGE.read_text()) if name != "end"]
    for name in (name for wanted in arguments.tools for name in every if name.startswith(wanted)):
        tool, *parts = name.split()
        command = [sys.executable, TOOLS / f"{tool}.py", arguments.data, *parts]
        found = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
        print(f"{name}\n{found}\n", flush=True)
        before, mark, after = PAGE.read_text().partition(f"<!-- {name} -->")
        write_atomically(PAGE, f"{before}{mark}\n\n{found}\n\n{after[after.index('<!-- end -->') :]}".encode())


if __name__ == "__main__":
    main()
