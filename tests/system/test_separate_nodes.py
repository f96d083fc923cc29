"""A cluster joined with `ray start --address`, whose nodes share neither a network stack nor Ray's folder."""

import json
import shutil
import subprocess
import sys
import textwrap
from collections import Counter

import networkx as nx
import pyarrow as pa
import pyarrow.csv
import pytest
from mixing import random_edges
from processes import PATIENCE, run_script

EDGES = random_edges(400).slice(0, 70)


@pytest.fixture(scope="module")
def cluster(ray_start):
    with ray_start() as cluster:
        cluster.separate_nodes(2)
        yield cluster


@pytest.fixture
def project(cluster, tmp_path):
    (folder := tmp_path / "project").mkdir()
    pa.csv.write_csv(EDGES, folder / "edges.csv")
    return folder


def read_pairs(path):
    return dict(zip(*pa.csv.read_csv(path).to_pydict().values(), strict=True))


def components():
    graph = nx.Graph(zip(*EDGES.to_pydict().values(), strict=True))
    return {vertex: min(part) for part in nx.connected_components(graph) for vertex in part}


def test_a_graph_and_a_table(project):
    script = """
        import os, shoal

        class Where(shoal.VertexProgram[str, int]):
            def initial(self, vertex):
                return os.readlink("/proc/self/ns/net")

            def compute(self, vertex, messages):
                vertex.vote_to_halt()

        graph = shoal.read_graph("edges.csv", partitioning="hash")
        graph.components().write("components.csv")
        shoal.read("edges.csv").repartition(4).group_by("source").agg(n="count(*)").write("degrees.csv")
        places = set(graph.run(Where(), compile=False).to_arrow()["value"].to_pylist())
        print(len(places - {os.readlink("/proc/self/ns/net")}))
        """
    assert run_script(project, script).split() == ["2"]
    assert read_pairs(project / "components.csv") == components()
    assert read_pairs(project / "degrees.csv") == Counter(EDGES["source"].to_pylist())


JOB = """
    import sys, warnings, shoal

    def doubled(number):
        import helpers  # so that the machine must find it
        return helpers.double(number)

    def attempt(step):
        with warnings.catch_warnings(record=True) as caught:
            try:
                step()
            except shoal.ShoalError as error:
                print(error)
        print(*(warning.message for warning in caught), sep="\\n")

    shoal.read_graph("edges.csv").components().write(f"{sys.argv[1]}/components.csv")
    shoal.read("edges.csv").group_by("source").agg(n="count(*)").write(f"{sys.argv[1]}/degrees.csv")
    from shoal.runtime.scheduler.tasks import current_tasks
    assert current_tasks().submit(doubled, 21)[0].result() == 42
    attempt(lambda: shoal.read("edges.csv").write("copy.csv"))

    # The size stays the same, and the other machines keep the old bytes.
    text = open("edges.csv").read()
    open("edges.csv", "w").write(text.replace("7", "8"))
    attempt(lambda: shoal.read_graph("edges.csv").components().to_arrow())
"""

# The job server is not in Ray's minimal installation. It runs the entry point in this way.
SUBMIT = """
    import json, os, subprocess, sys, ray

    @ray.remote(num_cpus=0, resources={{"node:__internal_head__": 0.001}})
    def supervise():
        config = {{"runtime_env": dict(ray.get_runtime_context().runtime_env), "metadata": {{}}}}
        variables = os.environ | {{"RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps(config)}}
        command = [sys.executable, "main.py", {shared!r}]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    ray.init(os.environ["SHOAL_CLUSTER"], runtime_env={{"working_dir": "project"}})
    done = ray.get(supervise.remote())
    assert done.returncode == 0, done.stderr
    print(done.stdout)
"""


def test_a_job_with_a_working_dir(cluster, project, tmp_path):
    (project / "helpers.py").write_text("def double(number):\n    return 2 * number\n")
    settings = f"import os; os.environ.update(SHOAL_CLUSTER={cluster.address!r}, SHOAL_MACHINES='2')\n"
    (project / "main.py").write_text(settings + textwrap.dedent(JOB))
    printed = run_script(tmp_path, SUBMIT.format(shared=str(tmp_path)))
    assert read_pairs(tmp_path / "components.csv") == components()
    assert read_pairs(tmp_path / "degrees.csv") == Counter(EDGES["source"].to_pylist())
    assert "copy.csv is in the job's working folder, which machines do not share and Ray deletes" in printed
    assert "edges.csv has changed" in printed


def test_uv_run_uploads_nothing(cluster, project):
    if not (uv := shutil.which("uv")):
        # Ray knows uv only by an ancestor's command line.
        (uv := project / "uv").symlink_to("/bin/sh")
        (project / "run").write_text('shift 2; "$@"; exit $?')
    script = """
        import json, ray, shoal
        rows = shoal.read("edges.csv").repartition(2).to_arrow()
        print(json.dumps([len(rows), dict(ray.get_runtime_context().runtime_env)]))
        """
    (project / "job.py").write_text(textwrap.dedent(script))
    command = [uv, "run", "--no-project", "--offline", sys.executable, "job.py"]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    count, environment = json.loads(done.stdout)
    assert count == len(EDGES)
    assert not environment.keys() & {"working_dir", "py_executable"}
