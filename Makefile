# Needs only Python 3.11 or later and make. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
TOOL := $(BIN)/hotmem-pack

# Paths reach the shell as variables, so spaces, quotes and $ in them stay text.
$(foreach name,SRC PKG DEST TO REPO,$(eval override $(name) := $$(value $(name))))
export SRC PKG DEST TO REPO
need = $(foreach name,$(1),$(if $($(name)),,$(error $@ needs $(name)=...)))

.PHONY: demo test lint interop bench faults docs pack clone restore migrate backup sync \
	showcase-hermes showcase-openclaw

demo: .venv/installed
	@rm -rf build/demo
	$(TOOL) import samples/okf -o build/demo/memory.jsonl
	$(TOOL) pack samples/okf -o build/demo/memory.hmpack
	$(TOOL) verify build/demo/memory.hmpack
	$(TOOL) clone build/demo/memory.hmpack build/demo/mount
	$(TOOL) search "how do we refund a late order" --mount build/demo/mount --limit 3

test: .venv/dev-installed
	$(BIN)/pytest -q -n auto

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-cache

interop: .venv/dev-installed
	$(BIN)/pytest -q tests/interop

bench: .venv/dev-installed
	$(BIN)/python -m benchmarks $(ARGS)

faults: .venv/dev-installed
	HOTMEM_PACK_LONG=1 $(BIN)/pytest -q -n auto tests/faults

docs: .venv/dev-installed
	$(BIN)/python tests/generated.py

pack: .venv/installed
	$(call need,SRC PKG)
	$(TOOL) pack $(ARGS) -o "$$PKG" -- "$$SRC"

clone: .venv/installed
	$(call need,SRC DEST)
	$(TOOL) clone $(ARGS) -- "$$SRC" "$$DEST"

restore: .venv/installed
	$(call need,PKG DEST)
	$(TOOL) hydrate $(ARGS) --rewind --mount "$$DEST" -- "$$PKG"

migrate: .venv/installed
	$(call need,SRC TO DEST)
	$(TOOL) export $(ARGS) --to "$$TO" -o "$$DEST" -- "$$SRC"

backup sync: .venv/installed
	$(call need,REPO)
	$(TOOL) $@ $(ARGS) --repo "$$REPO" $(if $(SRC),-- "$$SRC")

showcase-hermes: .venv/dev-installed
	PYTHONPATH=tests $(BIN)/python -m showcases.hermes

showcase-openclaw: .venv/dev-installed
	PYTHONPATH=tests $(BIN)/python -m showcases.openclaw

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	@touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/pip install -q -e ".[dev]"
	@touch $@
