# orjson has no wheel for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# The tests start hundreds of processes, and each would compile its modules anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo unit test faults lint bench kafka

demo: .venv/runtime
	$(BIN)/stopout demo

unit: .venv/dev
	$(BIN)/pytest --unit -n 2 --dist loadfile

test: .venv/dev
	$(BIN)/pytest -n 5 --dist loadfile --no-loadscope-reorder

faults: .venv/dev
	$(BIN)/pytest tests/faults --full -n 6 --dist worksteal -rP --show-capture=log

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks $(ARGS)

kafka:
	$(PYTHON) deploy/kafka/local.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { echo "Stopout needs Python 3.14: make PYTHON=/path/to/python ..."; exit 1; }
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv-bench/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	@# Quix Streams brings an older confluent-kafka, which the worker does not use.
	.venv-bench/bin/pip install --quiet --no-warn-conflicts quixstreams==3.28.2
	touch $@
