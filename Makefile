# Each target does its own set-up. It needs only Python 3.11+ and make.
PYTHON ?= python3
BIN := .venv/bin
EXAMPLE := lost_commit_insert lost_commit_upsert restart_8m restart_12m backoff

.PHONY: demo test test-all test-compose lint bench soak example

demo: .venv/installed
	$(BIN)/airflow-chaos run scenarios/warehouse

test: .venv/installed-dev
	$(BIN)/pytest $(ARGS)

test-all: .venv/installed-dev
	$(BIN)/pytest -m "not docker" $(ARGS)

# On the official images where they can be pulled, and on stand-ins otherwise. STAND_INS=1 skips the pull.
test-compose: .venv/installed-dev
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements-dev.txt --editable '.[compose]'
	$(BIN)/pytest -m docker tests/compose $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python benchmarks/harness.py
	$(BIN)/python benchmarks/tap.py
	$(BIN)/python benchmarks/rows.py

soak: .venv/installed-dev
	$(BIN)/python benchmarks/soak.py $(ARGS)

# It needs chromium on PATH, for the README's picture.
example: .venv/installed-dev
	rm -rf reports/example
	$(BIN)/airflow-chaos run $(addprefix scenarios/warehouse/,$(EXAMPLE:=.yaml)) --out reports/example
	$(BIN)/python docs/make_picture.py reports/example/report.html docs/report.png

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.txt uv

.venv/installed: pyproject.toml requirements-dev.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint requirements-dev.txt --editable .
	$(BIN)/python -m compileall -q harness
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --requirement requirements-dev.txt
	touch $@
