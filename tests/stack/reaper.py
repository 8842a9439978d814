"""Ends what a test run started, however that run ends. Usage: reaper.py SCRATCH_FOLDER

The run writes `+ID` to stdin for each process group that it starts, and `-ID` when it has ended
one. Stdin closes when the run exits, panics or is killed.
"""

import contextlib
import os
import shutil
import signal
import sys
import time
from pathlib import Path


def main(scratch: Path) -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        if line.startswith("+"):
            groups.add(int(line[1:]))
        else:
            groups.discard(int(line[1:]))
    for group in groups:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
    # A dying server may still write a file.
    for _ in range(20):
        shutil.rmtree(scratch, ignore_errors=True)
        if not scratch.exists():
            return
        time.sleep(0.1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
