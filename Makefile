# Needs only Python 3.11 or newer, with pip. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check install --quiet
FOLDERS := dialects importers interp lowering native support tools

.PHONY: demo test test-full test-peers test-ray lint generate generate-tf clean

demo: build/.installed
	@cat examples/seven.json
	$(BIN)/opt-tool examples/digits.onnx --lower --run --input image=examples/seven.json

test: .venv/.test
	$(BIN)/lit -sv test
	$(BIN)/pytest -q -n auto --ignore test/peers --ignore test/cluster

test-full: .venv/.test
	$(BIN)/pytest -q -n auto --full test/api/test_onnx_suite.py
	$(BIN)/pytest -q --full test/api/test_service.py -k eight_threads

test-peers: .venv/.test .venv/.peers
	$(BIN)/pytest -q -n auto test/peers

test-ray: .venv/.test .venv/.ray
	$(BIN)/pytest -q test/cluster

# pyright reads a copy in which the folders lie as they do once installed.
lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/pyright && mkdir -p build/pyright
	cp -R api build/pyright/lowerline && cp -R $(FOLDERS) build/pyright/lowerline
	echo '{}' > build/pyright/pyrightconfig.json
	$(BIN)/pyright --pythonpath $(BIN)/python --project build/pyright

generate: .venv/.test
	$(BIN)/python -m lowerline.tools.generate.onnx > build/onnx.py && cp build/onnx.py dialects/onnx.py
	$(BIN)/python -m lowerline.tools.generate.ov > build/ov.py && cp build/ov.py dialects/ov.py
	$(BIN)/python -m lowerline.tools.generate.tfl > build/tfl.py && cp build/tfl.py dialects/tfl.py
	$(BIN)/python -m lowerline.tools.generate.ops_page > build/ops.md && cp build/ops.md docs/ops.md

generate-tf: .venv/.peers
	mkdir -p build
	$(BIN)/python -m lowerline.tools.generate.tf > build/tf.py && cp build/tf.py dialects/tf.py
	$(BIN)/python -m lowerline.tools.generate.tf schemas > build/tf.py && cp build/tf.py importers/tensorflow_schemas.py

clean:
	rm -rf .venv build *.egg-info

.venv/.pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "lowerline needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	@touch $@

# A strict editable install links each file into build/, so new files call for another.
build/.installed: .venv/.pip pyproject.toml $(shell find api $(FOLDERS) -type d ! -name __pycache__)
	PYTHONWARNINGS='ignore:Editable installation' $(PIP) --editable . --config-settings editable_mode=strict
	$(BIN)/python -m compileall -q build/__editable__*
	@touch $@

.venv/.test .venv/.lint .venv/.peers .venv/.ray: .venv/.%: pyproject.toml | build/.installed
	$(PIP) --group $*
	@touch $@
