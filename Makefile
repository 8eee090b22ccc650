PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-cluster lint keys resolve benchmark gpu results studies

demo: .venv/installed
	$(BIN)/distgnn train jobs/demo-gnamrff.yaml cluster.workers=2 cluster.device=cpu
	$(BIN)/distgnn train jobs/demo-lrga.yaml cluster.workers=2 cluster.device=cpu

# Two processes of one thread each: threads that spin would hold up the other.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow --ignore tests/cluster

# See docs/cluster.md for what it needs.
test-cluster: .venv/installed-dev
	DISTGNN_TEST_CLUSTER=1 $(BIN)/pytest -m '' tests/cluster

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes docs/keys.md and distgnn/config/key_names.py from the configs.
keys: .venv/installed
	$(BIN)/python -m tools.keys

# From the index's metadata alone, so that an installed CPU build of torch hides no conflict.
RESOLVE = $(BIN)/uv pip compile pyproject.toml --quiet --only-binary :all: \
	--python-platform x86_64-manylinux_2_28
resolve: .venv/installed-dev
	for python in 3.11 3.12; do \
		$(RESOLVE) --python-version $$python --all-extras --constraint constraints.txt && \
		$(RESOLVE) --python-version $$python --all-extras && \
		$(RESOLVE) --python-version $$python --extra tensorboard --resolution lowest-direct \
		|| exit; \
	done > /dev/null

# For example: make benchmark ARGS="gcn --data path/to/ogbn_arxiv"
benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks.compare $(ARGS)

# Checks and times every model on the GPUs of this machine. See docs/gpu.md.
gpu: .venv/installed-dev
	$(BIN)/python -m benchmarks.gpu $(ARGS)

SETS = $(addprefix --data ,$(DATA)) $(if $(filter 1,$(DOWNLOAD)),--download)

# For example: make results DATA=path/to/sets JOBS=cora-gcn. See docs/results.md.
results: .venv/installed
	$(BIN)/python -m benchmarks.results $(JOBS) $(SETS) $(ARGS)

# See docs/studies.md.
studies: .venv/installed-dev
	$(BIN)/python -m benchmarks.studies $(JOBS) $(SETS) $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev]'
	touch .venv/installed $@
