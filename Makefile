PYTHON ?= python3
BIN := .venv/bin
STUBS_OUT ?= protos

.PHONY: demo test lint stubs settings-page

demo: .venv/installed
	$(BIN)/canship demo

# Three workers keep two cores busy, since many tests wait for a server or a disk.
test: .venv/installed
	$(BIN)/pytest -n 3 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint protos

stubs: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" python -m grpc_tools.protoc -I protos \
		--python_out=$(STUBS_OUT) --grpc_python_out=$(STUBS_OUT) \
		--mypy_out=quiet:$(STUBS_OUT) --mypy_grpc_out=quiet:$(STUBS_OUT) protos/canship/v1/*.proto

settings-page: .venv/installed
	$(BIN)/python docs/generate_settings.py > docs/settings.md

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
