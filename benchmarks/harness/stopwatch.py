"""Run a command and write its seconds, peak bytes and bytes read from disk: `stopwatch.py REPORT COMMAND...`.

A child's peak memory starts at its parent's, so the parent must be as small as this script.
"""

import os
import sys
import time

if __name__ == "__main__":
    report, *command = sys.argv[1:]
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - started
    with open(report, "w") as file:
        print(
            seconds,
            usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
            usage.ru_inblock * 512,
            file=file,
        )
    sys.exit(os.waitstatus_to_exitcode(status))
