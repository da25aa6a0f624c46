PYTHON ?= python3
VENV ?= .venv
LOCKS := requirements/locks
LOCK ?= $(LOCKS)/dev.txt

# A sourced ROS distribution must not mix with the wheels.
unexport PYTHONPATH
export AMENT_PREFIX_PATH := $(abspath $(VENV))

PIP = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check
PIP_EXACTLY = $(PIP) --no-deps --no-build-isolation --use-pep517

# Folders are listed too, so that deleting a file counts as a change.
PACKAGE_INPUTS := CMakeLists.txt package.xml pyproject.toml setup.py \
	$(shell find $(wildcard cmake config launch msg srv standard_msgs) \
		-name __pycache__ -prune -o -print)

.PHONY: demo test setup lint lock

demo: $(VENV)/.package
	$(VENV)/bin/tiercel demo $(if $(INPUT),"$(INPUT)")

test: setup
	$(VENV)/bin/pytest $(PYTEST_ARGS)

setup: $(VENV)/.package $(VENV)/.dev

lint: setup
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: $(LOCKS)/demo.txt | $(VENV)/pyvenv.cfg
	$(PIP) --constraint $< setuptools
	$(PIP_EXACTLY) --requirement $<
	@touch $@

$(VENV)/.dev: $(LOCKS)/dev.txt $(VENV)/.demo
	$(PIP_EXACTLY) --requirement $<
	@touch $@

$(VENV)/.package: $(VENV)/.demo $(PACKAGE_INPUTS)
	PATH="$(abspath $(VENV))/bin:$$PATH" TIERCEL_BUILD_DIR="$(abspath $(VENV))/build" \
		$(PIP_EXACTLY) --editable .
	@touch $@

COMPILE = uv pip compile --quiet --python-version 3.10 --no-annotate \
	--custom-compile-command "make lock" $(LOCK_ARGS)

lock:
	$(COMPILE) --universal -o $(LOCKS)/demo.txt -c $(LOCKS)/default.in \
		requirements/runtime.txt requirements/ros.txt requirements/build.txt
	$(COMPILE) --universal -o $(LOCKS)/dev.txt -c $(LOCKS)/demo.txt \
		requirements/dev.txt requirements/oracle.txt
