VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
READY := .venv/.ready
EVALUATE = $(BIN)/jaxpose evaluate --data "$$JAXPOSE_DATA"
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile

PEERS := .venv-peers

.PHONY: check-python setup demo test test-slow lint check-install benchmark accuracy models

setup: $(READY)

check-python:
	@$(PYTHON) -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null || \
		{ echo "jaxpose needs Python $(VERSION): run 'uv python install $(VERSION)', or pass PYTHON=/path/to/python$(VERSION)" >&2; exit 1; }

$(READY): pyproject.toml constraints.txt .python-version
	@$(MAKE) --silent check-python
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/jaxpose demo

test: $(READY)
	$(PYTEST) -m 'not slow' --unoptimised
	$(if $(JAXPOSE_DATA),$(MAKE) test-slow)

test-slow: $(READY)
	$(PYTEST) -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

check-install: check-python
	PYTHON=$(PYTHON) scripts/check_install.sh

# The peers get an environment of their own. pip compiles dlib, which takes CMake and some minutes.
$(PEERS)/.ready: pyproject.toml constraints.txt scripts/benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --constraint constraints.txt --editable . \
		dlib torch pytorch-lightning anndata h5py scikit-learn six 'setuptools<81'
	$(PEERS)/bin/python -m pip install --quiet --no-deps -r scripts/benchmarks/peers/requirements.txt
	touch $@

benchmark: $(PEERS)/.ready
	$(PEERS)/bin/python scripts/benchmark.py $(SUITES)

# These two read the directory that JAXPOSE_DATA names.
accuracy: $(READY) $(PEERS)/.ready
	$(BIN)/python scripts/measure.py everyday --peer $(PEERS)/bin/python
	$(BIN)/python scripts/measure.py front-end
	$(BIN)/python scripts/measure.py front-end --frontend yunet
	$(BIN)/python scripts/measure.py cascade
	$(BIN)/python scripts/measure.py interpolation
	$(BIN)/python scripts/measure.py long-video
	set -e; for name in london-latent london-gmm london-windows london-ablation transfer-ablation; do \
		$(EVALUATE) $$name --out reports/$$name; \
	done
	$(EVALUATE) london --set 'report.by=["pose", "gender", "ethnicity"]' --out reports/london
	$(EVALUATE) transfer --model default --out reports/transfer
	$(EVALUATE) transfer --model lite --out reports/transfer-lite
	$(EVALUATE) transfer --model default --frontend yunet --out reports/transfer-yunet
	$(EVALUATE) london --frontend yunet --out reports/london-yunet
	set -e; for config in latent-fusion gmm-synthesis gmm-mesh; do \
		for protocol in london transfer; do \
			$(EVALUATE) $$protocol --config $$config --out reports/$$protocol-$$config; \
		done; \
	done

models: $(READY)
	$(BIN)/python scripts/make_models.py
