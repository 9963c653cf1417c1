PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# cython-lint runs pycodestyle by name.
export PATH := $(abspath $(BIN)):$(PATH)
CORES := $(shell nproc)
OTHER_ARCHITECTURE := $(if $(filter x86_64,$(shell uname -m)),aarch64,x86_64)
CXX_FILES = $(shell find csrc tests -name '*.cpp' -o -name '*.h')
# The dependencies are installed first, since one that has no wheel needs an isolated build.
REQUIREMENTS = import tomllib; settings = tomllib.load(open("pyproject.toml", "rb")); \
	print(*settings["build-system"]["requires"], *settings["project"]["dependencies"], sep="\n")
# The test paths that `make test` and `make sanitize` run.
TESTS ?= tests
# The packages that the compiler, format and storage tests need.
TEST_TOOLS = duckdb hypothesis pandas polars psutil pytest pytest-xdist

.PHONY: demo build test test-interop test-cross test-minimum test-newest lint format \
	build-sanitized sanitize sanitize-threads bench clean

demo: build
	$(BIN)/mrfast run examples/wordcount.py examples/data/lighthouse.txt

$(VENV)/.tools: pyproject.toml
	@$(PYTHON) -c 'import tomllib' 2>/dev/null || \
		{ echo "mrfast needs Python 3.11 or newer; name one, as in: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -c '$(REQUIREMENTS)' | $(BIN)/pip install -q -r /dev/stdin
	@echo "Compiling the native core; the first time takes about two minutes."
	$(BIN)/pip install -q --no-build-isolation -e .
	touch $@

# .venv/.extra-test installs the extra `test`, and so on.
$(VENV)/.extra-%: $(VENV)/.tools
	$(BIN)/pip install -q --no-build-isolation -e '.[$*]'
	touch $@

build: $(VENV)/.tools
	$(BIN)/python setup.py -q build_ext --inplace
	$(BIN)/python -m compileall -q mrfast

test: build $(VENV)/.extra-test
	$(BIN)/pytest -q -n $(CORES) $(TESTS)

test-interop: build $(VENV)/.extra-test
	$(BIN)/pytest -q tests/interop

test-cross: $(VENV)/.tools
	$(MAKE) -f tests/fuzz/Makefile -j $(CORES) PYTHON=$(BIN)/python CROSS=$(OTHER_ARCHITECTURE) \
		vectors lines numbers values machine_code

# Tests the build in this directory with the minimum declared version of each dependency.
test-minimum: build
	$(BIN)/python -m venv --clear $(VENV)/minimum
	$(BIN)/python .ci/minimum_versions.py > $(VENV)/minimum/requirements.txt
	$(VENV)/minimum/bin/pip install -q -r $(VENV)/minimum/requirements.txt $(TEST_TOOLS)
	$(VENV)/minimum/bin/pytest -q -n $(CORES) tests/formats tests/storage tests/stored

# A second build, for the newest CPython on conda-forge.
NEWEST = $(VENV)/newest
test-newest:
	micromamba create -qy -p $(abspath $(NEWEST))/python -c conda-forge python
	$(MAKE) build PYTHON=$(NEWEST)/python/bin/python VENV=$(NEWEST)/venv
	$(NEWEST)/venv/bin/pip install -q $(TEST_TOOLS)
	$(NEWEST)/venv/bin/python --version
	$(NEWEST)/venv/bin/pytest -q -n $(CORES) tests/compiler tests/text

lint: $(VENV)/.extra-lint $(VENV)/.extra-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint mrfast/_native/*.pyx mrfast/_native/*.pxd
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	@$(BIN)/clang-format --dry-run -Werror $(CXX_FILES)
	@flags=$$($(BIN)/python setup.py -q compile_flags) && printf '%s\n' $(filter %.cpp,$(CXX_FILES)) | \
		xargs -P $(CORES) -I{} $(BIN)/clang-tidy --quiet {} -- $$flags

format: $(VENV)/.extra-lint
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CXX_FILES)

# $(1): the sanitizers, $(2): their runtime library.
build_sanitized = MRFAST_SANITIZE=$(1) $(BIN)/python setup.py -q build --build-lib build/$(2)
# $(1): the runtime library, $(2): pytest's arguments.
define test_sanitized
	LD_PRELOAD="$$(c++ -print-file-name=lib$(1).so) $$(c++ -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS="halt_on_error=1 die_after_fork=0" \
		$(BIN)/pytest -q -o pythonpath="build/$(1) ." $(2)
endef

comma := ,
build-sanitized: $(VENV)/.tools
	$(call build_sanitized,address$(comma)undefined,asan)

# Tests that measure or limit memory cannot run under a sanitizer's allocator.
sanitize: build-sanitized $(VENV)/.extra-test
	$(call test_sanitized,asan,-n $(CORES) -m "not unsanitized" $(TESTS))

sanitize-threads: $(VENV)/.extra-test
	$(call build_sanitized,thread,tsan)
	$(call test_sanitized,tsan,tests/native/test_shuffle.py)

bench: build $(VENV)/.extra-bench
	$(BIN)/python -m bench

clean:
	rm -rf $(VENV) build dist *.egg-info mrfast/_native/*.so
