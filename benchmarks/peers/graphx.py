"""GraphX, from the jars that PySpark ships. It is so slow that one run, timed by stage, serves every row."""

import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness.answers import DAMPING, PAGERANK_ROUNDS, by_id
from benchmarks.harness.commands import Command
from benchmarks.harness.isolation import demand_isolation
from benchmarks.harness.timing import Timing
from benchmarks.inputs.catalog import Inputs
from shoal.runtime.machine import usable_cores, usable_memory

# GraphX lets the rank of vertices without out-edges go, and Shoal shares it out. Scaled to a sum of 1 the two
# have the same fixed point, but after a fixed number of rounds they stand at different places on the way.
RANK_TOLERANCE = 0.01
_JOB = Path(__file__).with_name("GraphXJob.java")


@dataclass(frozen=True)
class GraphX:
    """`work` is pagerank or components. It is timed from file to file, or alone if the graph `is_built`."""

    work: str
    is_built: bool = False
    name = "GraphX"
    input = None

    def prepare(self, inputs: Inputs, name: str) -> None:
        _run(inputs, name)

    def time(self, inputs: Inputs, name: str, *, workers: int | None, limit: float | None) -> Timing:
        found = _run(inputs, name)
        seconds = {stage.decode(): float(value) for stage, value in found.schema.metadata.items()}
        answer = found.select(["id", self.work]).replace_schema_metadata()
        if self.is_built:
            return Timing(seconds[self.work], answer)
        total = seconds["load"] + seconds[self.work] + seconds[f"{self.work}-write"]
        return Timing(total, answer, details={"loading_seconds": seconds["load"]})


@cache
def _run(inputs: Inputs, name: str) -> pa.Table:
    demand_isolation()
    if not ((pyspark := find_spec("pyspark")) and pyspark.origin and shutil.which("javac")):
        raise ChildProcessError("GraphX needs PySpark and a JDK's javac")
    print("  running GraphX", file=sys.stderr)
    home = Path(pyspark.origin).parent
    settings = {
        "spark.master": f"local[{usable_cores()}]",
        "spark.driver.memory": f"{usable_memory() * 65 // 100 // 2**20}m",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -Djava.io.tmpdir={scratch}",
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        # One partition a core, since each one more copies most of the vertices again in every round.
        "spark.sql.files.maxPartitionBytes": "1t",
        "spark.ui.enabled": "false",
        "spark.log.level": "ERROR",
    }
    environment = {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
    }
    with tempfile.TemporaryDirectory() as folder:
        arguments = (
            *(str(home / "bin" / "spark-submit"), "--class", _JOB.stem),
            *(word for key, value in settings.items() for word in ("--conf", f"{key}={value}")),
            *(_compiled(home, Path(folder)), "{input}", "{scratch}", str(PAGERANK_ROUNDS), str(DAMPING)),
        )
        command = Command(GraphX.name, arguments, _answers, environment)
        timing = command.time(inputs, name, workers=None, limit=None)
    assert timing is not None
    return timing.answer


def _compiled(home: Path, folder: Path) -> str:
    classes = folder / "classes"
    command = ["javac", "-proc:none", "-cp", f"{home}/jars/*", "-d", str(classes), str(_JOB)]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise ChildProcessError(f"{_JOB.name} does not compile:\n{done.stderr}")
    return shutil.move(shutil.make_archive(str(classes), "zip", classes), f"{classes}.jar")


def _answers(scratch: Path) -> pa.Table:
    """`id`, `pagerank` and `components`, with each stage's seconds as metadata."""
    ranks, components = (pq.read_table(scratch / work).sort_by("id") for work in ("pagerank", "components"))
    values = ranks["value"].to_numpy()
    table = by_id(ranks["id"].to_numpy(), values / values.sum()).rename_columns(["id", "pagerank"])
    seconds = dict(re.findall(r"^([\w-]+)=(.*)$", (scratch / "seconds").read_text(), re.MULTILINE))
    return table.append_column("components", components["value"]).replace_schema_metadata(seconds)
