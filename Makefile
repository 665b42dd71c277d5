PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-providers bench lint install docs pins release-files

demo: .venv/demo-installed
	$(BIN)/memspan demo $(ARGS)

# Many tests start a Python, and each would otherwise compile memspan again.
test: .venv/dev-installed
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --dist worksteal -m "not slow" $(ARGS)

test-slow: .venv/dev-installed
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --dist worksteal -m slow $(ARGS)

test-providers: .venv/dev-installed
	PYTHONDONTWRITEBYTECODE= $(BIN)/python tests/providers/run.py $(ARGS)

bench: .venv/dev-installed
	$(BIN)/python benchmarks/run.py $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: .venv/dev-installed

docs: .venv/dev-installed
	$(BIN)/python docs/command_reference.py

release-files: .venv/dev-installed
	PYTHONPATH=tests:examples $(BIN)/python -m compatibility.release

pins:
	$(BIN)/uv --quiet pip compile pyproject.toml --extra dev --universal --python-version 3.10 \
		--no-annotate --no-header -o constraints.txt
	$(BIN)/python tests/providers/run.py --pin
	for peer in benchmarks/overhead/peers/*.in; do $(BIN)/uv --quiet pip compile $$peer --universal \
		--python-version 3.11 --no-annotate --no-header -o $${peer%.in}.txt || exit; done

.venv/demo-installed: EXTRAS := viz,semantic
.venv/dev-installed: EXTRAS := dev
.venv/%-installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@
