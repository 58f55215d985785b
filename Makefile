# Needs only make and the Python version in .python-version. To choose an interpreter: make test PYTHON=/path/to/python
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST_ARGS ?= --deselect-absent
ELASTICSEARCH ?= 9
# Elastic's Python client works only with a server of its own major version.
CLIENT := $(VENV)/elasticsearch-$(ELASTICSEARCH)

.PHONY: help demo test test-elasticsearch test-container lint clean

help:
	@echo "make demo   start a local engine, build on news articles (or FILES=...) and serve"
	@echo "make test   run the tests against a real local engine"
	@echo "make test-elasticsearch  run them against Elasticsearch 9, or ELASTICSEARCH=8; needs Maven"
	@echo "make test-container  replay the image, compose and Kubernetes files; needs root, debootstrap and Maven"
	@echo "make lint   run ruff, mypy and the import rules"
	@echo "make clean  remove the environment and build products"

demo: $(VENV)/installed
	@exec $(BIN)/expander demo $(FILES)

test: $(VENV)/installed-dev
	exec $(BIN)/python -m pytest $(PYTEST_ARGS)

test-elasticsearch: $(VENV)/installed-dev $(CLIENT)
	PYTHONPATH=$(abspath $(CLIENT)) EXPANDER_TEST_ELASTICSEARCH=$(ELASTICSEARCH) exec $(BIN)/python -m pytest --integration $(PYTEST_ARGS)

test-container: $(VENV)/installed-dev
	EXPANDER_TEST_ELASTICSEARCH=$(ELASTICSEARCH) exec $(BIN)/python -m pytest tests/container

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/python$(PYTHON_VERSION):
	@$(PYTHON) -V 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)." || { echo "Expander needs Python $(PYTHON_VERSION):" \
		"install it, for example with 'uv python install $(PYTHON_VERSION)', or name it with PYTHON=/path/to/python." >&2; exit 1; }
	@# An environment of another Python version is replaced.
	@rm -rf $(VENV)/installed* $(BIN)/python*
	$(PYTHON) -m venv $(VENV)

$(CLIENT): | $(VENV)/installed-dev
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $@ --no-deps \
		'elasticsearch==$(ELASTICSEARCH).*' 'elastic-transport==$(ELASTICSEARCH).*'

$(VENV)/installed: pyproject.toml | $(BIN)/python$(PYTHON_VERSION)
	@echo "Installing Expander into $(VENV)"
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python$(PYTHON_VERSION)
	@echo "Installing Expander and its test tools into $(VENV)"
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(VENV)/installed
