PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint wheel-check

demo: $(VENV)/.installed
	$(BIN)/unswayed demo

test: $(VENV)/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs the demo from a built wheel, outside the checkout.
wheel-check: $(VENV)/.installed
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; python=$(abspath $(BIN))/python; \
	$$python -m pip wheel -q --no-deps -w $$scratch .; \
	$$python -m pip install -q --no-deps --target $$scratch/site $$scratch/*.whl; \
	cd $$scratch; export PYTHONPATH=$$scratch/site; \
	$$python -c "import unswayed; assert unswayed.__file__.startswith('$$scratch'), unswayed.__file__"; \
	$$python -m unswayed demo; $$python -m unswayed reproduce

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@
