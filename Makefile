PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install

demo: .venv/viz-installed
	$(BIN)/memspan demo $(ARGS)

test: .venv/dev-installed
	$(BIN)/pytest -n auto $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: .venv/dev-installed

.venv/%-installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
