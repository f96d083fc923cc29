"""Running the Graphviz that pygraphviz bundles, and writing text in its language, DOT."""

import subprocess
import sys
from html import escape
from importlib.util import find_spec

from shoal.errors import ShoalError

_SCRIPT = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(prog=sys.argv[1], format=sys.argv[2]))
"""


def check_installed() -> None:
    if find_spec("pygraphviz") is None:
        raise ShoalError(
            "draw needs pygraphviz, which is in the extra `draw`: in Shoal's checkout, pip install '.[draw]'"
        )


def run(dot: str, layout: str, format: str) -> bytes:
    """Graphviz gets a process of its own, since it has global state and writes to standard error."""
    command = [sys.executable, "-P", "-c", _SCRIPT, layout, format]
    done = subprocess.run(command, input=dot.encode(), capture_output=True)
    if done.returncode or not done.stdout:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ShoalError(f"Graphviz could not draw the graph: {reason or f'exit status {done.returncode}'}")
    return done.stdout


def literal(text: str) -> str:
    """Printable text for use inside an HTML-like label, where Graphviz would also expand `\\N`."""
    return escape(text.replace("\\", "\\\\"))
