"""Says which table of docs/performance.md shows each row, and writes the tables and the chart.

A table stands between `<!-- generated: NAME -->` and `<!-- end -->`. The text around it is left as it is.
"""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import chart, table
from benchmarks.harness.commands import Command
from benchmarks.harness.results import Record
from benchmarks.harness.row import Row
from benchmarks.suites import GROUPS

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")
BLOCK = re.compile(r"<!-- generated: (\S+) -->.*?<!-- end -->", re.DOTALL)


class Topic(NamedTuple):
    rows: Iterable[Row]
    # The page says this once above the table, so it is left out of each row's work.
    implied: str = ""
    layout: Callable[[dict[str, Record]], str] = table.listing


def _named(group: str, *patterns: str) -> list[Row]:
    return [row for row in GROUPS[group] if any(fnmatchcase(row.name, pattern) for pattern in patterns)]


# A row goes to the first topic that has it. Each group ends with a topic that takes the rest of its rows.
TOPICS = {
    "ursa-warm": Topic(_named("ursa", "*-warm"), ", file to file, start-up aside"),
    "ursa": Topic(GROUPS["ursa"], ", file to file"),
    "gap": Topic(GROUPS["gap"], layout=table.grid),
    "threads": Topic(GROUPS["threads"], ", file to file, start-up aside, on two threads"),
    "reading": Topic(_named("graphs", "read-*", "saved*") + _named("shapes", "*subgraph*")),
    "pipelines": Topic([row for row in GROUPS["graphs"] if isinstance(row.shoal, Command)]),
    "weights": Topic(_named("programs", "edge-loop-*", "weighted-*")),
    "programs": Topic(
        [*_named("graphs", "pagerank-*", "bfs-grid"), *GROUPS["programs"]], ", as a user's program"
    ),
    "graphs": Topic(GROUPS["graphs"]),
    "start": Topic(GROUPS["start"], ", first run"),
    "algorithms-grid": Topic(_named("algorithms", "*-grid")),
    "algorithms": Topic(GROUPS["algorithms"]),
    "many-starts": Topic(_named("patterns", "two-hops-*", "route-*")),
    "cypher": Topic(_named("patterns", "cypher-*")),
    "patterns": Topic(GROUPS["patterns"]),
    "daily": Topic(_named("clusters", "components-*")),
    "hierarchy": Topic(_named("clusters", "hierarchy-*")),
    "cuts": Topic(GROUPS["clusters"]),
    "products": Topic([row for row in GROUPS["features"] if row.weighs_calls]),
    "scores": Topic(GROUPS["features"]),
    "backend": Topic(GROUPS["backend"], ", conversion included"),
    "models": Topic(GROUPS["models"]),
    "interpreted": Topic(_named("containers", "*-interpreted-*")),
    "containers": Topic(GROUPS["containers"]),
    "large": Topic([row for row in GROUPS["disk"] if row.large_work], ", file to file"),
    "overhead": Topic([*_named("disk", "checkpoints*"), *GROUPS["monitor"]]),
    "disk": Topic(GROUPS["disk"], ", file to file"),
    "tasks": Topic(_named("dataflow", "task-*"), "; warm sessions"),
    "dataflow-memory": Topic([row for row in GROUPS["dataflow"] if not row.sessions], "; whole process"),
    "dataflow": Topic(GROUPS["dataflow"], "; warm sessions"),
    "spread-slow": Topic(_named("spread", "spread-slow-*"), "; on two nodes"),
    "spread-memory": Topic(_named("spread", "*-workers", "*-driver"), "; on two nodes"),
    "spread": Topic(GROUPS["spread"], "; on two nodes"),
    "mapreduce": Topic(GROUPS["mapreduce"]),
    "solvers": Topic(_named("search", "solve-*")),
    "search": Topic(GROUPS["search"]),
}
_PANELS = {
    "ursa": "File to file, whole process, against ursa-graph",
    "gap": "On a graph that is already built, against GAP's C++",
}


def write(results: Record, page: Path = PAGE, picture: Path = CHART) -> None:
    topics = _by_topic(results["rows"])
    blocks = _tables(topics) | {"setup": table.setup_text(results["setup"])}

    def fill(block: re.Match[str]) -> str:
        return f"<!-- generated: {block[1]} -->\n\n{blocks.get(block[1], 'Not measured.')}\n\n<!-- end -->"

    page.write_text(BLOCK.sub(fill, page.read_text()))
    chart.draw({title: topics[name] for name, title in _PANELS.items()}, picture)


def summary(records: dict[str, Record]) -> str:
    """The tables of just these records, for the terminal."""
    tables = _tables(_by_topic(records))
    return "\n\n".join(f"{name}:\n{text.replace('<br>', '; ')}" for name, text in tables.items())


def _tables(topics: dict[str, dict[str, Record]]) -> dict[str, str]:
    return {name: TOPICS[name].layout(records) for name, records in topics.items() if records}


def _by_topic(records: dict[str, Record]) -> dict[str, dict[str, Record]]:
    left, topics = dict(records), {}
    for name, topic in TOPICS.items():
        taken = {row.name: left.pop(row.name) for row in topic.rows if row.name in left}
        topics[name] = {
            row: record | {"work": record["work"].replace(topic.implied, "")} for row, record in taken.items()
        }
    if left:
        raise ValueError(f"no topic in benchmarks/page.py has the rows {', '.join(left)}")
    return topics
