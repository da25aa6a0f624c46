# docs/install.md describes the targets.
PYTHON ?= python3
VENV ?= .venv
LOCKS := requirements/locks
DEMO_LOCK := $(LOCKS)/demo.txt
DEV_LOCK := $(LOCKS)/dev.txt

# A sourced ROS distribution must not mix with the wheels.
unexport PYTHONPATH
export AMENT_PREFIX_PATH = $(abspath $(VENV))

# $(call python,3.10) runs that version from PATH, be it a pyenv shim or not.
python = PYENV_VERSION=$(1) python$(1)

PIP = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check
PIP_EXACTLY = $(PIP) --no-deps --no-build-isolation --use-pep517

ON_CPU := not cuda and not ptx and not kv260
# test/kv260 cannot even be imported without the hw extra.
PYTEST = $(VENV)/bin/pytest --ignore=test/kv260
# Numba chooses between its simulator and its compiler when it is imported.
SIMULATED := NUMBA_ENABLE_CUDASIM=1

# Folders are listed too, so that deleting a file counts as a change. Those with Python files
# are not: their bytecode would count as well.
PACKAGE_INPUTS := CMakeLists.txt package.xml pyproject.toml setup.py \
	$(wildcard launch/*.launch.* requirements/*.txt) \
	$(shell find $(wildcard cmake config msg srv standard_msgs))

.PHONY: demo test setup lint test-slow test-cuda test-kv260 test-networks test-floor test-newest \
	test-builds docs lock

# These tests expect `auto` to be the CPU; test/on_gpu.py is for a GPU.
test test-slow test-cuda test-kv260 test-networks test-newest test-builds: \
	export CUDA_VISIBLE_DEVICES =

demo: $(VENV)/.package
	$(VENV)/bin/tiercel demo $(if $(INPUT),"$(INPUT)")

test: setup
	$(PYTEST) -m "not slow and $(ON_CPU)" $(PYTEST_ARGS)

test-slow: setup
	$(PYTEST) -m slow $(PYTEST_ARGS)

test-cuda: setup
	$(SIMULATED) $(PYTEST) -m cuda $(PYTEST_ARGS)
	$(VENV)/bin/pytest -m ptx test/executors $(PYTEST_ARGS)

test-kv260: setup $(VENV)/.vart
	$(VENV)/bin/pytest --timeout=900 -m kv260 $(KV260_ARGS) $(PYTEST_ARGS)

setup: $(VENV)/.package $(VENV)/.dev

test-networks: $(VENV)/.networks
	$(SIMULATED) $(VENV)/bin/pytest --timeout=900 test/networks $(PYTEST_ARGS)

lint: $(VENV)/.networks
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# The board's stack. Tests of the hardware alone would learn nothing from it.
test-floor:
	$(MAKE) --keep-going test test-kv260 VENV=.venv-floor PYTHON="$(call python,3.10)" \
		KV260_ARGS="$(foreach name,core cores synthesis vivado,--ignore-glob='*/kv260/*_$(name).py')" \
		DEMO_LOCK=$(LOCKS)/floor.txt DEV_LOCK=$(LOCKS)/floor.txt

# Unlocked on purpose: this is what `pip install .` gives a user today.
test-newest: VENV = .venv-newest
test-newest:
	$(call python,3.13) -m venv --clear $(VENV)
	rm -rf build/lib.* src/*.egg-info
	$(PIP) ".[dev]"
	$(VENV)/bin/python -c "import cv2; assert cv2.getVersionMajor() >= 5, cv2.__version__"
	$(PYTEST) -m "not cv_bridge and not slow and $(ON_CPU)" $(PYTEST_ARGS)

test-builds: setup
	$(VENV)/bin/pytest --timeout=1200 test/install/builds $(PYTEST_ARGS)

docs: $(VENV)/.package
	$(VENV)/bin/python -m tiercel.pipeline.reference docs

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: $(DEMO_LOCK) | $(VENV)/pyvenv.cfg
	@echo "Installing $< into $(VENV)"
	@$(PIP) --constraint $< setuptools
	@$(PIP_EXACTLY) --requirement $<
	@touch $@

$(VENV)/.package: $(VENV)/.demo $(PACKAGE_INPUTS)
	@echo "Building the ROS messages (a minute or two the first time)"
	@PATH="$(abspath $(VENV))/bin:$$PATH" TIERCEL_BUILD_DIR="$(abspath $(VENV))/build" \
		$(PIP_EXACTLY) --editable .
	@touch $@

$(VENV)/.dev: $(DEV_LOCK) | $(VENV)/.package
	@echo "Installing $< into $(VENV)"
	@$(PIP_EXACTLY) --requirement $<
	@touch $@

$(VENV)/.vart: test/kv260/build_vart.sh test/kv260/dpu_stand_in.cpp | $(VENV)/pyvenv.cfg
	@echo "Building VART's Python modules into $(VENV)"
	@test/kv260/build_vart.sh $(VENV)/bin/python
	@touch $@

# PyTorch's own dependencies differ with the platform, so pip resolves them.
$(VENV)/.networks: requirements/models.txt requirements/networks.txt $(VENV)/.dev $(VENV)/.package
	@echo "Installing PyTorch into $(VENV)"
	@$(PIP) --constraint $(DEV_LOCK) -r requirements/models.txt -r requirements/networks.txt
	@touch $@

COMPILE = uv pip compile --quiet --python-version 3.10 --no-annotate \
	--custom-compile-command "make lock" $(LOCK_ARGS)
DEV_REQUIREMENTS := requirements/dev.txt requirements/hw.txt requirements/oracle.txt

lock:
	$(COMPILE) -o $(DEMO_LOCK) --universal -c $(LOCKS)/default.in \
		requirements/runtime.txt requirements/ros.txt requirements/build.txt
	$(COMPILE) -o $(DEV_LOCK) --universal -c $(DEMO_LOCK) -c $(LOCKS)/default.in \
		$(LOCKS)/dev.in $(DEV_REQUIREMENTS) requirements/kernels.txt
	$(COMPILE) -o $(LOCKS)/jazzy.txt --python-platform x86_64-manylinux_2_28 \
		-c $(LOCKS)/floor.in $(LOCKS)/jazzy.in
	$(COMPILE) -o $(LOCKS)/floor.txt --python-platform x86_64-manylinux_2_28 \
		-c $(LOCKS)/floor.in $(LOCKS)/jazzy.in requirements/runtime.txt $(DEV_REQUIREMENTS)
