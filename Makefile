PYTHON ?= python3
BIN := .venv/bin
# A process for each core, with one thread each. A file stays in one process, so its fixtures are made once.
SIDE_BY_SIDE := --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo demo-research test test-quick test-lowest lint bench

# The stamp is written last, so an install that was cut off is done again.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/shotgap demo

demo-research: .venv/installed
	$(BIN)/shotgap demo --research --out shotgap-demo-research

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest $(SIDE_BY_SIDE)

# For daily work: about a minute on two cores.
test-quick: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest $(SIDE_BY_SIDE) -m 'not slow'

# The suite on the lowest version that pyproject.toml allows of each package that it names.
LOWEST ?= .venv-lowest

$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[test]'
	touch $@

test-lowest: $(LOWEST)/installed
	OMP_NUM_THREADS=1 $(LOWEST)/bin/pytest $(SIDE_BY_SIDE)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# CIFAR is any folder that holds CIFAR-100, such as the one that `shotgap download cifar-fs` makes.
bench: .venv/installed
	@test -n "$(CIFAR)" || { echo "Say where CIFAR-FS is: make bench CIFAR=path"; exit 2; }
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python benchmarks/speed.py --cifar $(CIFAR)
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/update_docs.py
