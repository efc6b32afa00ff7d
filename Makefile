PYTHON ?= python3
BIN := .venv/bin

.PHONY: run compiled test test-slow test-all lint chaos bench history soak cold-start pins messages

# Flags go in ARGS: make run ARGS="--port 8080"
run: .venv/installed-requirements .venv/installed-examples
	@infra/install-missing.sh redis
	$(BIN)/passoff dev $(ARGS)

# Most of these tests wait for other processes, so more of them run at once than there are cores.
test: compiled
	@infra/install-missing.sh redis
	$(BIN)/pytest -n 5 --dist loadgroup tests/unit tests/store tests/acceptance $(ARGS)

# The large cases run alone, since they time Redis's calls. So do those that need both cores.
ALONE = tests/slow/large tests/slow/pool/test_cores.py
test-slow: compiled .venv-schemathesis/installed
	@infra/install-missing.sh redis chromium firefox nginx mmdebstrap postgresql
	$(BIN)/pytest -n 4 --dist loadgroup tests/slow $(addprefix --ignore ,$(ALONE)) $(ARGS)
	$(BIN)/pytest $(ALONE) $(ARGS)

test-all: test test-slow

# The tests start hundreds of processes, each of which would compile the source if PYTHONDONTWRITEBYTECODE is set.
compiled: .venv/installed-requirements-test
	@$(BIN)/python -m compileall -q passoff gateway infra

# Flags go in ARGS: make chaos ARGS="--seed 7 --without-lease-guard"
chaos: .venv/installed-requirements-test
	@infra/install-missing.sh redis postgresql
	$(BIN)/python -m tests.slow.chaos $(ARGS)

# Names and flags go in ARGS: make bench ARGS="posts empty --runs 5"
bench: .venv/installed-requirements-test .venv-peers/installed
	@infra/install-missing.sh redis wrk
	$(BIN)/python -m benchmarks $(ARGS)

# Flags go in ARGS: make history ARGS="--jobs 100000 --postgresql"
history: .venv/installed-requirements-test
	@infra/install-missing.sh redis postgresql
	$(BIN)/python -m benchmarks.history $(ARGS)

soak: .venv/installed-requirements-test
	@infra/install-missing.sh redis wrk
	$(BIN)/python -m benchmarks.soak

cold-start: .venv/installed-requirements-test
	@infra/install-missing.sh mmdebstrap
	$(BIN)/python -m benchmarks.cold_start

lint: .venv/installed-requirements-test
	@infra/install-missing.sh luacheck
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	luacheck --quiet passoff

# After a change to what visitors read. Then fill in the empty entries of each catalog.
messages: .venv/installed-requirements-test
	$(BIN)/python -m tests.support.messages

# After a change to the dependencies in pyproject.toml. Needs uv.
PIN := uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command "make pins"
pins:
	$(PIN) pyproject.toml --extra test -o requirements-test.txt
	$(PIN) pyproject.toml --constraint requirements-test.txt -o requirements.txt
	$(PIN) tests/slow/openapi/schemathesis.in -o tests/slow/openapi/schemathesis.txt
	$(PIN) benchmarks/peers/requirements.in -o benchmarks/peers/requirements.txt

# Apart, since the peers need an older Redis client, and schemathesis an older jsonschema-rs.
.venv-peers/installed: benchmarks/peers/requirements.txt
.venv-schemathesis/installed: tests/slow/openapi/schemathesis.txt
.venv-peers/installed .venv-schemathesis/installed: | $(BIN)/pip
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $^
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Passoff needs Python 3.11+: set PYTHON.")'
	@# Debian and Ubuntu ship Python without the part that puts pip into a new environment.
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || infra/install-missing.sh python3-venv
	$(PYTHON) -m venv .venv

# `passoff dev` runs every function in this one environment.
.venv/installed-examples: $(wildcard functions/*/requirements.txt) | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check $(addprefix -r ,$^)
	@touch $@

.venv/installed-%: %.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -r $< -e .
	@touch $@
