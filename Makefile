# An active environment made from environment.yml is used as it is. Otherwise .venv is built on first use.
PYTHON ?= python3
OUT ?= results
ifeq ($(MEDEVAL_CONDA),1)
ENVIRONMENT := $(CONDA_PREFIX)
INSTALL := --no-deps
else
ENVIRONMENT := .venv
endif
BIN := $(ENVIRONMENT)/bin
READY := $(ENVIRONMENT)/.medeval-$(firstword $(shell pwd | cksum))
MEDEVAL := "$(BIN)/python" -m medeval_utils
NOTEBOOK_AS_TEXT := "$(BIN)/python" -m nbconvert --to python --no-prompt --stdout --log-level=ERROR

# Values reach the commands through the environment and unexpanded, so that they stay text.
unexport PAPER DATASET PARAMS OUT
export ARG_PAPER := $(value PAPER)
export ARG_DATASET := $(value DATASET)
export ARG_PARAMS := $(value PARAMS)
export ARG_OUT := $(value OUT)
WHICH := $${ARG_PAPER:+"$$ARG_PAPER"}

.PHONY: help setup reproduce data lab test lint slides notebooks bench

help: ## List these commands
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/make \1: \2/p' Makefile

$(READY): pyproject.toml requirements.txt
	@test -x "$(BIN)/python" || { $(PYTHON) scripts/check_system.py && $(PYTHON) -m venv .venv; }
	"$(BIN)/python" -m pip install --progress-bar off $(or $(INSTALL),-c requirements.txt) -e ".[test]"
	@if test -d .git; then git config diff.notebook.textconv '$(NOTEBOOK_AS_TEXT)'; fi
	@touch "$@"

setup: $(READY) ## Install everything (the other commands do so when needed)

reproduce: $(READY) ## Run the notebooks into results/ [PAPER=... DATASET=... PARAMS="seed=1 epochs=3" OUT=...]
	@$(MEDEVAL) reproduce $(WHICH) $${ARG_DATASET:+-p dataset "$$ARG_DATASET"} --params="$$ARG_PARAMS" --out="$$ARG_OUT"

data: $(READY) ## Download the real sample [PAPER=... DATASET=full]
	@$(MEDEVAL) data $(WHICH) $${ARG_DATASET:+--dataset "$$ARG_DATASET"}

lab: $(READY) ## Open the notebooks in JupyterLab
	"$(BIN)/python" -m jupyterlab notebooks

test: $(READY) ## Run pytest, and nbval on the three notebooks
	"$(BIN)/python" -m pytest -n 2 --dist loadgroup

lint: $(READY) ## Run ruff and mypy
	"$(BIN)/python" -m ruff check .
	"$(BIN)/python" -m ruff format --check .
	"$(BIN)/python" -m mypy

slides: $(READY) ## Make a deck from each executed notebook under results/
	@$(MEDEVAL) slides --out="$$ARG_OUT"

notebooks: $(READY) ## Refresh the stored outputs with a standard run on the sample [PAPER=...]
	@$(MEDEVAL) reproduce $(WHICH) -p dataset sample --out="$$ARG_OUT"
	@"$(BIN)/python" -m medeval_utils.runs.stored "$$ARG_OUT" $(WHICH)

bench: $(READY) ## Time every benchmark beside its peer, into results/benchmarks.csv [ONLY="scoring method"]
	"$(BIN)/python" -m pip install --quiet $(if $(INSTALL),,-c requirements.txt) -e ".[bench]"
	"$(BIN)/python" -m benchmarks --out="$$ARG_OUT" $(ONLY)
