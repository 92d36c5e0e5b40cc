PYTHON ?= python3.15
# MONAI Label requires NumPy 1, which has no build after Python 3.12. MONAI Deploy supports up to Python 3.13.
HOST_PYTHON ?= PYENV_VERSION=3.12 python3.12
BIN := .venv/bin
PIP_INSTALL := -m pip install --quiet --no-deps
COMPILE := $(BIN)/uv pip compile --quiet --upgrade --no-header --no-annotate pyproject.toml

.PHONY: demo test lint wheel check-install label deploy lock vendor

demo: .venv/analysis.installed
	$(BIN)/octaseg analyze --output_dir demo --update_model

test: .venv/development.installed
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/development.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

wheel: .venv/pyvenv.cfg
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .

check-install:
	$(PYTHON) tests/check_install.py $(SCANS)

label: .venv/development.installed .venv-label/installed
	$(BIN)/python examples/label/check.py --environment .venv-label

deploy: .venv-deploy/installed
	.venv-deploy/bin/python examples/deploy/check.py

# Pins the latest releases that pyproject.toml admits.
lock: .venv/development.installed
	$(COMPILE) --universal --output-file requirements/analysis.txt
	$(COMPILE) --universal --extra dev --output-file requirements/development.txt
	$(COMPILE) examples/label/requirements.txt --extra train --python-version 3.12 --output-file requirements/label.txt
	$(COMPILE) examples/deploy/requirements.txt --extra train --python-version 3.12 --output-file requirements/deploy.txt

# Copies the browser libraries into the package. Only this target needs Node.js.
vendor:
	npm run vendor --prefix requirements/browser

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/%.installed: requirements/%.txt pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python $(PIP_INSTALL) --requirement $< --editable .
	touch $@

# Without octaseg, so that the bundles must run on their vendored code.
.venv-label/installed: requirements/label.txt
	$(HOST_PYTHON) -m venv --clear .venv-label
	.venv-label/bin/python $(PIP_INSTALL) --requirement $< monailabel==0.8.5
	touch $@

# The example application imports octaseg, whose code runs on the hosts' Python.
.venv-deploy/installed: requirements/deploy.txt
	$(HOST_PYTHON) -m venv --clear .venv-deploy
	.venv-deploy/bin/python $(PIP_INSTALL) --ignore-requires-python --requirement $< --editable .
	touch $@
