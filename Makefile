# Each target does its own set-up, given Python 3.10+, make and a C++17 compiler.

PYTHON ?= python3
SECONDS_EACH ?= 600
CORE_TESTS ?= tests/columns tests/expr tests/formats tests/image tests/test_fuzz_targets.py tests/text/test_vocabulary.py \
	tests/compat/tensorflow/test_images.py tests/io/test_compression.py tests/io/test_many_files.py \
	tests/io/test_access_points.py tests/io/test_index_store.py tests/runtime/test_spans.py \
	tests/runtime/test_buffer_pool.py tests/runtime/test_large_batches.py tests/runtime/test_ragged_batches.py
EXTRAS ?= crypto gcs ray s3 torch

BIN := .venv/bin
SANITIZED := build/sanitized
LOWEST := build/lowest
FRAMEWORKS := build/frameworks
TAG = $(shell "$(PYTHON)" -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
WHEEL = build/wheel/$(TAG)
LOWER_BOUNDS := $(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --no-deps --no-annotate
CPP := $(shell find cpp -name '*.cpp' -o -name '*.h' -o -name '*.hpp')
# A folder's time changes when a file leaves it.
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(CPP) $(shell find cpp -type d)

.PHONY: demo test lint docs bench training scaling spans stores billion interop extras wheel test-wheel lowest
.PHONY: fuzz sanitize
.NOTPARALLEL:

# Quoted by the shell, so that a folder's name may hold anything.
export FOLDER ENCODING
demo: .venv/with-test
	$(BIN)/python examples/text_classification.py $${FOLDER:+"$$FOLDER"} $${ENCODING:+--encoding "$$ENCODING"}

test: .venv/with-test
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run -Werror $(CPP)

# The site is build/site/index.html. Any warning fails it, such as a broken link or a page that mkdocs.yml leaves out.
# Its search needs a server, such as `.venv/bin/python -m mkdocs serve`.
docs: .venv/with-docs
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m mkdocs build

bench: .venv/with-bench
	PYTHON="$(PYTHON)" bash benchmarks/setup.sh
	$(BIN)/python benchmarks/run.py $(WORKLOADS) $(if $(CHART),--chart $(CHART))

training: $(FRAMEWORKS)/built
	$(FRAMEWORKS)/bin/python benchmarks/training.py
	$(FRAMEWORKS)/bin/python benchmarks/hand_off.py

scaling: .venv/with-bench
	PYTHON="$(PYTHON)" bash benchmarks/setup.sh
	$(BIN)/python benchmarks/scaling.py $(WORKLOADS)

# `make spans AGAINST=other/.venv/bin/python` also times the first epochs of the version installed there.
spans: .venv/with-bench
	$(BIN)/python benchmarks/spans.py $(PARTS) $(if $(AGAINST),--against "$(AGAINST)")

stores: .venv/with-bench
	$(BIN)/python -m pip install --quiet --editable ".[s3]"
	$(BIN)/python benchmarks/stores.py $(FLAGS)

# It needs 13 GB of disk for a while. `make billion FLAGS="--rows 100_000_000"` does less.
billion: .venv/with-bench
	$(BIN)/python benchmarks/billion.py build $(FLAGS)

# One run for each framework, so that no process imports both.
interop: $(FRAMEWORKS)/built
	$(FRAMEWORKS)/bin/python -m pytest --numprocesses 2 --dist loadfile tests/real_frameworks/tensorflow
	$(FRAMEWORKS)/bin/python -m pytest --numprocesses 2 --dist loadfile tests/real_frameworks/mindspore

# After this, `make test` also runs the tests that need PyTorch, JAX, Ray or an S3 server.
extras: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[test,test-all,lint,docs]"
	touch .venv/with-test .venv/with-lint .venv/with-docs

# The wheel is then installed where nothing may be compiled, and run. `PYTHON=python3.14` makes it for another Python.
wheel:
	rm -rf $(WHEEL)/plain dist/*-$(TAG)-*.whl
	test -e $(WHEEL)/tools/bin/pip || "$(PYTHON)" -m venv $(WHEEL)/tools
	$(WHEEL)/tools/bin/python -m pip install --quiet auditwheel patchelf
	$(WHEEL)/tools/bin/python -m pip wheel --quiet --no-deps --wheel-dir $(WHEEL)/plain . \
		--config-settings build-dir=$(WHEEL)/core
	PATH="$(CURDIR)/$(WHEEL)/tools/bin:$$PATH" auditwheel repair --wheel-dir dist $(WHEEL)/plain/*.whl
	"$(PYTHON)" -m venv --clear $(WHEEL)/installed
	$(WHEEL)/installed/bin/python -m pip install --quiet --only-binary :all: dist/*-$(TAG)-*.whl
	PATH=$(WHEEL)/installed/bin python examples/text_classification.py

test-wheel: wheel
	$(WHEEL)/installed/bin/python -m pip install --quiet "$$(echo dist/*-$(TAG)-*.whl)[test]"
	$(WHEEL)/installed/bin/python -m pytest --numprocesses 2 --dist loadfile $(TESTS)

# Each package at its lower bound, and the tools of the tests at whatever fits those.
# The build's bounds are kept apart, since it needs a later NumPy than the tests run on.
# uv compiles no bytecode, without which workers that import PyTorch time out.
# `make lowest EXTRAS=crypto TESTS=tests/formats/csv/test_reading.py` does less.
lowest: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python "$(PYTHON)" $(LOWEST)
	grep '^requires = ' pyproject.toml | grep -o '[a-z-]*>=[0-9.]*' > $(LOWEST)/build.in
	$(LOWER_BOUNDS) $(LOWEST)/build.in --output-file $(LOWEST)/build.txt
	$(LOWER_BOUNDS) pyproject.toml $(addprefix --extra ,$(EXTRAS)) --output-file $(LOWEST)/bounds.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraints $(LOWEST)/bounds.txt \
		--build-constraints $(LOWEST)/build.txt --config-settings-package feedline:build-dir=$(LOWEST)/core \
		--editable . --requirements pyproject.toml $(addprefix --extra ,test $(EXTRAS)) \
		$(if $(filter s3,$(EXTRAS)),"moto[server]")
	PYTHONDONTWRITEBYTECODE= $(LOWEST)/bin/python -m pytest --numprocesses 2 --dist loadfile $(TESTS)

# These two need Linux and clang. `make fuzz TARGETS="jpeg csv" SECONDS_EACH=60` does less.
fuzz: $(SANITIZED)/built
	$(SANITIZED)/bin/python fuzz/run.py --seconds $(SECONDS_EACH) $(TARGETS)

sanitize: $(SANITIZED)/built
	$(SANITIZED)/bin/python fuzz/sanitized.py -m pytest --capture=sys --timeout 600 $(CORE_TESTS)

$(SANITIZED)/built: $(BUILD_INPUTS)
	@command -v clang++ >/dev/null || { echo "The sanitizers need clang++ on the PATH."; exit 1; }
	test -e $(SANITIZED)/bin/pip || $(PYTHON) -m venv $(SANITIZED)
	CXX=clang++ $(SANITIZED)/bin/python -m pip install --quiet atheris --editable ".[test]" \
		--config-settings build-dir=$(SANITIZED)/core --config-settings cmake.define.FEEDLINE_SANITIZE=ON \
		--config-settings cmake.build-type=None --config-settings install.strip=false
	touch $@

# Apart from .venv, whose tests must pass with neither framework.
$(FRAMEWORKS)/built: $(BUILD_INPUTS)
	test -e $(FRAMEWORKS)/bin/pip || $(PYTHON) -m venv $(FRAMEWORKS)
	$(FRAMEWORKS)/bin/python -m pip install --quiet --editable ".[test,test-frameworks]" \
		--config-settings build-dir=$(FRAMEWORKS)/core
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/with-test .venv/with-lint .venv/with-docs .venv/with-bench: .venv/with-%: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
