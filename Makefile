PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint bench pins

install: .venv/installed

.venv/installed: pyproject.toml pins.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement pins.txt --editable '.[all]'
	$(BIN)/python -m compileall -q src
	touch $@

demo: install
	$(BIN)/loopledger demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks

# Moves every pin to its newest allowed release.
pins:
	uv pip compile pyproject.toml --all-extras --group dev --python-version 3.11 --upgrade \
		--no-header --no-annotate --output-file pins.txt
