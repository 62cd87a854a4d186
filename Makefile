PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

# Recipes take SCAN from the environment, where spaces and quotes in it are safe.
export SCAN

ifneq ($(filter demo,$(MAKECMDGOALS)),)
ifeq ($(strip $(SCAN)),)
$(error Name a scan: make demo SCAN=path/to/scan.laz)
endif
endif

.PHONY: test demo benchmark

test: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m pytest

demo: .venv/installed
	@scan="$$SCAN"; case "$$scan" in "~/"*) scan="$$HOME/$${scan#??}";; esac; \
	name=$$(basename -- "$$scan"); out="demo/$${name%.*}"; \
	$(BIN)/pointwright segment "$$scan" --model aerial --out "$$out.laz" && \
	$(BIN)/pointwright view "$$out.laz" --model aerial --out "$$out.png"

benchmark: .venv/dev-installed
	$(BIN)/python -m benchmarks

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e ".[torch]"
	@touch $@

.venv/dev-installed: .venv/installed
	$(INSTALL) -e ".[dev]"
	@touch $@
