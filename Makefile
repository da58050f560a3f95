# CatBoost has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)
BUDGET ?= quick
BIN := .venv/bin
# $(call install,PYTHON)
install = $(1) -m pip install --quiet
# Tests run side by side, where more threads each would only spin.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2

.PHONY: paper synthesis reference test test-fast lint wheel notebooks snapshot
.PRECIOUS: .venv/has-%

paper: .venv/has-tabpfn,lab
	$(BIN)/riskbook run lymphedema --budget $(BUDGET)
	$(BIN)/riskbook run alnm --budget $(BUDGET)

# The folder with those public cohorts' files that you have; see docs/public-cohorts.md.
SOURCES ?= data
SEEDS ?= 3
POOLED := snubh duke mi heart hcc cervical pbc nhefs opt

data/cohorts/%: | .venv/has-public
	$(BIN)/riskbook prepare $* "$(SOURCES)" --out $@

synthesis: .venv/has-public
	@$(MAKE) --silent --keep-going $(POOLED:%=data/cohorts/%) || echo "Going on with the cohorts that are at hand."
	$(BIN)/riskbook batch $$(ls $(POOLED:%=data/cohorts/%/*.yaml) 2>/dev/null) \
	  --book compendium --budget $(BUDGET) --seeds $(SEEDS) --out outputs/synthesis

include outputs/reference/papers.mk

# In file order, so that the long runs under tests/books start first.
test: .venv/has-tabpfn,dask,test
	$(PYTEST) --dist loadfile --no-loadscope-reorder

test-fast: .venv/has-tabpfn,dask,test
	$(PYTEST) --dist worksteal -m "not slow"

snapshot: .venv/has-tabpfn,dask,test
	RISKBOOK_SNAPSHOT=1 $(BIN)/pytest -n 2 tests -k snapshot

lint: .venv/has-tabpfn,dask,test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# What a stranger gets: the wheel alone, in a new environment and an empty folder outside the checkout.
wheel: .venv/has-tabpfn,dask,test
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(BIN)/python -m build --no-isolation --wheel --outdir "$$away"; \
	$(BIN)/python -m venv "$$away/env"; \
	$(call install,"$$away/env/bin/python") --constraint constraints.txt "$$away"/*.whl; \
	mkdir "$$away/empty"; cd "$$away/empty"; \
	../env/bin/riskbook run alnm --budget smoke; \
	grep -q '"missing_or_stale": \[\]' outputs/alnm/summary.json; test -s outputs/alnm/paper.html

# The .py files are the source; this rewrites their .ipynb twins.
notebooks: .venv/has-tabpfn,dask,test
	$(BIN)/jupytext --quiet --to ipynb --update notebooks/*.py notebooks/*/*.py

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(call install,$(BIN)/python) --constraint constraints.txt --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
