PYTHON ?= python3
DEV := .venv/bin
DEMO := .venv-demo/bin

.PHONY: demo test lint docs pins

demo: .venv-demo/ready
	$(DEMO)/ragstage demo

test: lint
	$(DEV)/pytest -n 2 --dist loadfile -q

lint: .venv/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

# Builds the manual as a site, with its reference taken from the code. Open site/index.html.
docs: .venv/ready
	$(DEV)/sphinx-build --fail-on-warning --fresh-env --quiet --conf-dir docs . site

# Records the versions that are installed now as the ones to test with.
pins:
	$(DEV)/pip freeze --exclude-editable > constraints.txt

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(DEV)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

.venv-demo/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo
	$(DEMO)/pip install --quiet -c constraints.txt -e .
	touch $@
