"""What results.json keeps of a measurement."""

import json
import shutil

from benchmarks import page
from benchmarks.harness import results
from benchmarks.harness.compare import Comparison
from benchmarks.harness.timing import Timing
from benchmarks.inputs import catalog
from benchmarks.suites import ROWS
from benchmarks.suites.start import GRAPH_COMMANDS
from shoal.api.built_in import ALGORITHMS


def test_every_record_is_of_a_row():
    assert set(results.load()["rows"]) <= {row.name for row in ROWS}


def test_a_new_measurement_replaces_only_its_own_line(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "DATA", tmp_path)
    file, old = shutil.copyfile(results.FILE, tmp_path / "results.json"), results.load()
    (row,) = (row for row in ROWS if row.name == "help")
    shoal = [
        Timing(seconds, None, 2 * 10**8, details={"balancings": 0, "nodes": 1500}) for seconds in (1, 4, 9)
    ]
    comparison = Comparison("Peer", shoal, [Timing(1, None)] * 3, None, {"Other": (10, True)}, cut_off=False)
    record = results.record(row, catalog.Inputs(catalog.SIZES["small"]), comparison)
    results.save({"setup": old["setup"], "rows": {row.name: record}}, list(old["rows"]), file)

    new = json.loads(file.read_text())
    assert new["rows"][row.name]["shoal"] == {"seconds": 4, "nodes": 1500, "peak_bytes": 2 * 10**8}
    assert new["rows"][row.name]["slower_peers"] == [{"name": "Other", "seconds": 10, "cut_off": True}]
    lines = zip(page.summary(new["rows"]).splitlines(), page.summary(old["rows"]).splitlines(), strict=True)
    (changed,) = (line for line, before in lines if line != before and line.startswith("|"))
    assert changed == (
        f"| {row.work}; row `help` | 400 edges as text | 4 s; 0.20 GB; 1,500 nodes | Peer; 1 s "
        "| 0.25x; **missed:** 1x |"
    )


def test_the_slowest_command_is_sought_among_all_the_algorithms():
    timed = {command.split()[0].replace("-", "_") for command in GRAPH_COMMANDS}
    assert timed >= {algorithm.name for algorithm in ALGORITHMS}
