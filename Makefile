PYTHON ?= python3
BIN := .venv/bin
MAMBA ?= micromamba
# One more than the cores, since the cluster's tests mostly wait.
TEST_WORKERS ?= $(shell $(PYTHON) -c "import os; print(min(8, os.cpu_count() + 1))")
GRAPH_TESTS := tests/algorithms tests/api tests/graph tests/system

# The set-up steps wait on the network as much as they compute.
MAKEFLAGS += --jobs=2

.PHONY: demo docs precompile lint test test-all test-on-disk test-kills test-on-ray test-install bench bench-growth

demo: .venv/.installed
	@echo "PageRank of the harbours in examples/ferries.csv:"
	$(BIN)/shoal pagerank examples/ferries.csv
	@echo "Minutes from Anchorhead, by the vertex program in examples/distance.py:"
	$(BIN)/shoal run examples/distance.py examples/ferries.csv --param start=Anchorhead

# The manual's tables of algorithms and their commands, from src/shoal/api/built_in/, and then the site.
docs: .venv/.installed-docs
	$(BIN)/python docs/generate.py
	$(BIN)/python docs/site/build_site.py
	@echo "The site starts at build/site/index.html"

# What a wheel has, for this checkout. After an edit it compiles only what the edit touched.
precompile: .venv/.installed-test
	$(BIN)/python -m shoal.precompile

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

# Half the drawn cases, and a lighter optimiser, since compiling is much of the time.
test: lint precompile .tools/.installed
	PATH="$$PATH:$(CURDIR)/.tools/bin" NUMBA_OPT=1 SHOAL_TEST_EFFORT=0.5 $(BIN)/pytest -n $(TEST_WORKERS) --quick

test-all: lint precompile .tools/.installed
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/pytest -n $(TEST_WORKERS)

# Slow: every graph test with 4 kB of memory, and fifty killed commands.
test-on-disk: precompile
	SHOAL_TEST_EFFORT=2 $(BIN)/pytest -n $(TEST_WORKERS) --budget 4096 $(GRAPH_TESTS) tests/docs/test_graph_examples.py
	SHOAL_TEST_EFFORT=10 $(BIN)/pytest --budget 4096 $(GRAPH_TESTS) -k test_a_killed_command_goes_on

# Slow: a hundred kills of workers, nodes and drivers.
test-kills: precompile
	SHOAL_TEST_EFFORT=5 $(BIN)/pytest tests/system/test_kills.py

# Slow: those kills, more graphs on a cluster, and a node that is cut off, which needs root.
test-on-ray: test-kills .tools/.installed
	PATH="$$PATH:$(CURDIR)/.tools/bin" SHOAL_TEST_EFFORT=5 $(BIN)/pytest tests/system/test_on_ray.py
	$(BIN)/pytest tests/system/cut_off.py

# Slow: a wheel, a source archive and the last commit by its git URL, each in every supported Python.
test-install: .venv/.installed-test
	$(BIN)/python tests/system/installs.py $(ARGS)

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

bench-growth: .venv/.installed
	$(BIN)/python -m benchmarks.studies.growth $(ARGS)

# An S3 server and Graphviz. The tests look in .tools/bin and on PATH, and skip what they cannot run.
.tools/.installed:
ifeq ($(shell command -v $(MAMBA)),)
	@echo "$(MAMBA) is not installed, so the tests need weed (SeaweedFS) and dot (Graphviz) on PATH."
else
	$(MAMBA) create --yes --quiet --prefix $(CURDIR)/.tools --override-channels --channel conda-forge seaweedfs graphviz
	@touch $@
endif

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile -e '.[$*]'
	@touch $@ .venv/.installed
