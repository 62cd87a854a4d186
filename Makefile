PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PYTEST := $(BIN)/python -X warn_default_encoding -m pytest -q -p no:cacheprovider
# About half of the tests' time. The two halves run side by side, on one thread each.
FIRST_TESTS := $(addprefix tests/,segment files sensor live geometry simulate report)
# The parallel kernels, which are tested again on all threads.
THREADED_TESTS := tests/geometry tests/learn/test_gather.py tests/learn/test_backends.py \
	tests/segment/test_attentive.py tests/segment/test_tiling.py

# Recipes take SCAN from the environment, where spaces and quotes in it are safe.
export SCAN

.PHONY: test lint first-tests other-tests demo benchmark wheels

test: .venv/dev-installed
	OMP_NUM_THREADS=1 $(MAKE) --no-print-directory -j3 lint first-tests other-tests
	$(PYTEST) $(THREADED_TESTS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

first-tests:
	$(PYTEST) $(FIRST_TESTS)

other-tests:
	$(PYTEST) $(addprefix --ignore=,$(FIRST_TESTS))

demo: .venv/installed
ifeq ($(strip $(value SCAN)),)
	$(BIN)/pointwright simulate face --out demo/face --supports 20 --faults pitch,lean --overwrite
	@# Status 3 says that a limit is broken, as it should be here.
	$(BIN)/pointwright measure demo/face/face.laz --support demo/face/support.yaml --out demo/survey --overwrite || [ $$? = 3 ]
	@echo "Open demo/survey/report.html"
else
	@scan="$$SCAN"; case "$$scan" in "~/"*) scan="$$HOME/$${scan#??}";; esac; \
	name=$$(basename -- "$$scan"); out="demo/$${name%.*}"; \
	$(BIN)/pointwright segment "$$scan" --model aerial --out "$$out.laz" --overwrite && \
	$(BIN)/pointwright view "$$out.laz" --model aerial --out "$$out.png" --overwrite
endif

benchmark: .venv/dev-installed
	$(BIN)/python -m benchmarks

wheels: .venv/dev-installed
	$(INSTALL) uv
	PATH="$(BIN):$$PATH" $(BIN)/python scripts/check_wheels.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e ".[meshes]"
	@touch $@

.venv/dev-installed: .venv/installed
	$(INSTALL) -e ".[dev]"
	@touch $@
