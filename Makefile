# Each target sets up all that it needs. CONTRIBUTING.md says what `quick` leaves out.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT_INSTALL = $(SUDO) apt-get update -q && \
	$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends

# Compilers for the firmware, its harness and JiTCDDE, the emulators, and SPICE. A Node.js that
# came from elsewhere has its own npm, which Debian's would conflict with.
TEST_PACKAGES := gcc g++ libc6-dev pkg-config gcc-avr avr-libc binutils-avr avrdude libsimavr-dev \
	libelf-dev ngspice python3-dev cmake ninja-build gcc-arm-none-eabi libnewlib-arm-none-eabi \
	$(if $(shell command -v npm),,nodejs npm)

ON_ALL_CORES := -n logical --maxprocesses 8 --dist worksteal
# On a machine that is busy, as it is with the tests, BLAS's threads only wait for each other.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q $(ON_ALL_CORES)

# What is run again on the oldest libraries, and on Windows.
SMOKE_TESTS := tests/package/smoke.py tests/daq/test_daq_contract.py::TestAnalogLoop \
	tests/visa/test_visa_contract.py::TestSeveralShots
WINDOWS_TESTS := $(SMOKE_TESTS) tests/windows tests/storage tests/datafiles \
	tests/package/test_stored.py tests/drivers/test_locks.py

# Some containers set this, and then every process that a test starts compiles the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: docs demo quick test test-oldest test-windows lint system-packages wine-packages

demo: $(VENV)/.installed
	$(BIN)/mgrc run narma10 --bench sim-12bit --set mask=trained

quick: lint
	$(PYTEST) -m "not emulator and not slow"

test: system-packages lint docs
	$(BIN)/python -c 'from sim.pico import build; build.build_firmware(); build.node_modules()'
	$(PYTEST) --figures each-kind
	bash tests/package/check_install.sh wheel $(PYTHON)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A broken link or anchor, or a page that docs/README.md does not list, fails the build.
docs: $(VENV)/.installed-docs
	PATH="$(abspath $(BIN)):$$PATH" NO_MKDOCS_2_WARNING=1 mkdocs build
	@echo "Open build/site/index.html"

test-oldest: $(VENV)/.installed-dev
	PATH="$(abspath $(BIN)):$$PATH" bash tests/package/oldest.sh $(PYTHON) $(ON_ALL_CORES) $(SMOKE_TESTS)

test-windows: wine-packages $(VENV)/.installed-dev
	PATH="$(abspath $(BIN)):$$PATH" bash tests/windows/wine.sh $(ON_ALL_CORES) $(WINDOWS_TESTS)

system-packages: PACKAGES = $(TEST_PACKAGES)
wine-packages: PACKAGES = wine wine64 binutils
system-packages wine-packages:
	@missing=$$(for package in $(PACKAGES); do \
		dpkg-query -W -f '$${Status}' $$package 2>/dev/null | grep -q 'ok installed' || echo $$package; \
	done); [ -z "$$missing" ] || { $(APT_INSTALL) $$missing; }

# Debian and Ubuntu ship venv as a package of its own.
$(BIN)/pip:
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(APT_INSTALL) python3-venv; }
	$(PYTHON) -m venv $(VENV)

# Compiling every module of every library would take longer than the demo.
$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --no-compile -e .
	touch $@

$(VENV)/.installed-docs: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[docs]'
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
