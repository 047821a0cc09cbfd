PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs wheel-check install

demo: .venv/product
	$(BIN)/scenekg demo

test: install
	$(BIN)/pytest -q -n 2 --dist loadscope

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/generate.py

wheel-check:
	$(PYTHON) .ci/wheel_check.py

install: .venv/tools

# The product with its extras; then, for developers, the test runner, the linters and the browser driver.
.venv/product: EXTRA := all
.venv/tools: EXTRA := dev
.venv/product .venv/tools: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[$(EXTRA)]" --config-settings editable_mode=compat
	touch .venv/product $@
