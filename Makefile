# A thin front for CMake. Each target installs what it needs and is missing.

PREFIX ?= /usr/local

BUILD_PACKAGES := gcc libc6-dev cmake ninja-build libinih-dev libjansson-dev libzip-dev libstb-dev libdlpack-dev libxxhash-dev
TEST_PACKAGES := g++ libcmocka-dev graphviz pkgconf python3-dev
LINT_PACKAGES := clang-format clang-tidy

CONFIGURE := cmake -G Ninja --log-level=WARNING
C_FILES = $(shell find include src cli plugins python tests examples bench -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')

.PHONY: all run bench install test test-build sanitized-build test-c test-python test-neon test-avx512
.PHONY: wheel test-package test-ray test-threads fuzz
.PHONY: lint docs format clean build-packages test-packages

all: build/build.ninja
	@cmake --build build

build-packages:
	@scripts/install-packages $(BUILD_PACKAGES)

test-packages:
	@scripts/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)

build/build.ninja: | build-packages
	@$(CONFIGURE) -B build

build-sanitize/build.ninja: | test-packages
	@$(CONFIGURE) -B build-sanitize -DCMAKE_BUILD_TYPE=Debug -DRABBET_TESTS=ON -DRABBET_SANITIZE=ON

.venv/installed: tests/requirements.txt
.venv-bench/installed: bench/requirements.txt
.venv-ray/installed: tests/cluster/requirements.txt
.venv/installed .venv-bench/installed .venv-ray/installed:
	@scripts/install-packages python3-venv
	@echo "Installing the Python packages of $< into $(@D)"
	@python3 -m venv $(@D)
	@$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# `make run MODEL=path` runs another model, on random inputs.
run: all
ifdef MODEL
	@build/rabbet run "$$MODEL"
else
	build/rabbet run examples/digits/digits.onnx -i examples/digits/seven.png
endif

# `make bench ARGS=--help` lists the options.
bench: test-build .venv-bench/installed
	@.venv-bench/bin/python -m bench $(ARGS)

install: all
	@cmake --install build --prefix "$(PREFIX)"

# `RABBET_CUDA=1 make wheel` adds the CUDA back end.
wheel: | build-packages
	@scripts/install-packages python3-dev python3-pip python3-venv
	@rm -f dist/rabbet-*.whl
	@python3 -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .
	@ls dist/rabbet-*.whl

test: test-c test-python

test-build: | test-packages
	@$(CONFIGURE) -B build -DRABBET_TESTS=ON
	@cmake --build build

sanitized-build: build-sanitize/build.ninja
	@cmake --build build-sanitize

# The C tests run twice: as released, and under the sanitizers with every pass verified.
test-c: test-build sanitized-build
	@ctest --test-dir build --output-on-failure --parallel $(shell nproc)
	@ctest --test-dir build-sanitize --output-on-failure --parallel $(shell nproc)

# One test compares the two builds.
test-python: test-build sanitized-build .venv/installed
	@.venv/bin/pytest --quiet --numprocesses auto

test-package: wheel
	@scripts/install-packages git
	@tests/package/check

# Ray reaches for outside addresses, so it gets a network of its own with only loopback.
test-ray: test-build .venv-ray/installed
	@scripts/install-packages iproute2
	@unshare --map-root-user --net sh -c 'ip link set lo up && .venv-ray/bin/pytest --quiet tests/cluster'

test-threads: | test-packages
	@$(CONFIGURE) -B build-threads -DRABBET_TESTS=ON -DCMAKE_C_FLAGS="-fsanitize=thread -g1"
	@cmake --build build-threads --target threads_test pool_test
	@ctest --test-dir build-threads --output-on-failure --tests-regex 'threads_test|pool_test'

test-neon:
	@scripts/test-neon

test-avx512: test-build
	@scripts/test-avx512

# `make fuzz ARGS=--help` lists the options.
fuzz: test-build sanitized-build .venv/installed
	@scripts/install-packages clang libclang-rt-dev llvm
	@$(CONFIGURE) -B build-fuzz -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug -DRABBET_SANITIZE=ON -DRABBET_FUZZ=ON
	@cmake --build build-fuzz --target fuzzer
	@.venv/bin/python tests/fuzz/run.py $(ARGS)

lint: build-sanitize/build.ninja .venv/installed
	@scripts/install-packages $(LINT_PACKAGES)
	@scripts/check-layers
	@clang-format --dry-run --Werror $(C_FILES)
	@cmake --build build-sanitize --target build.ninja >/dev/null
	@run-clang-tidy -p build-sanitize -quiet -extra-arg=-Wno-error '^(?!.*/build-sanitize/)' \
	    >build-sanitize/tidy.log 2>&1 || \
	    { grep -A3 'error' build-sanitize/tidy.log; false; }
	@.venv/bin/ruff format --check --quiet
	@.venv/bin/ruff check --quiet
	@.venv/bin/mypy bench examples python/rabbet python/command.py

docs: test-build
	@build/tests/list_operators >docs/operators.md

format: .venv/installed
	@clang-format -i $(C_FILES)
	@.venv/bin/ruff format --quiet

clean:
	rm -rf build build-* dist
