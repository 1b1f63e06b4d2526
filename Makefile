PYTHON ?= python3
VENV ?= .venv
# The URL of a package index with CPU builds of torch. Without one, pip takes its default build,
# which on Linux brings several gigabytes of CUDA libraries.
TORCH_INDEX ?=
PYTEST_ARGS ?=
ENV_TESTS = tests/envs tests/game tests/evaluation tests/rendering tests/releases

BIN = $(VENV)/bin
PINS = pyproject.toml constraints.txt
# Installs skip byte-compiling, so let Python cache the little that it imports.
INSTALL = install -q --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint pages docs docs-check record-release wheel-check jax-check examples-check \
	platforms integration integration-libraries integration-lowest integration-newest \
	integration-gymnax integration-rllib integration-wheels integration-git integration-language \
	integration-inspect

run: $(VENV)/.train
	out=runs/$$(date +%Y%m%d-%H%M%S) && \
	$(BIN)/easthaven train --minutes 2 --out $$out && \
	$(BIN)/easthaven evaluate random greedy $$out --deals validation

test: $(VENV)/.test
	$(BIN)/easthaven compile
	$(BIN)/pytest -n 2 --dist worksteal -rs $(PYTEST_ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

pages: $(VENV)/.dev
	$(BIN)/python -m tools redraw
	$(BIN)/jupytext --quiet --update --to ipynb docs/tutorial.md

docs: $(VENV)/.docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

docs-check: $(VENV)/.dev docs
	$(BIN)/pytest integration/test_reference.py $(PYTEST_ARGS)

record-release: $(VENV)/.extras
	$(BIN)/python tests/releases/record_release.py

wheel-check: $(VENV)/.dev
	$(BIN)/pytest integration/test_wheel.py -k 'not would_pick' $(PYTEST_ARGS)

# `make integration` has the slow tests that these two leave out.
jax-check: $(VENV)/.extras
	$(BIN)/python -c 'import jax'
	$(BIN)/pytest tests/jax_env tests/test_public.py -k 'not (jax_modes or examples or benchmark)' $(PYTEST_ARGS)

examples-check: $(VENV)/.extras
	$(BIN)/pytest integration/test_pages.py integration/test_minari.py -k 'not (tutorial or cloning or jax)' $(PYTEST_ARGS)

# Other Pythons and systems. It takes about an hour; PYTEST_ARGS='-k windows' runs one of them.
platforms: $(VENV)/.dev
	$(BIN)/pytest -s integration/test_platforms.py $(PYTEST_ARGS)

# Run this before a release. Each part builds an environment of its own.
integration: integration-libraries integration-lowest integration-newest integration-gymnax \
	integration-rllib integration-wheels integration-git integration-language integration-inspect

integration-libraries: .venv-libraries/.ready
	.venv-libraries/bin/pytest integration/test_ray*.py $(PYTEST_ARGS)
	.venv-libraries/bin/pytest integration/test_examples.py integration/test_pages.py \
		integration/test_minari.py $(PYTEST_ARGS)
	.venv-libraries/bin/pytest tests/jax_env $(PYTEST_ARGS)

integration-lowest: .venv-lowest/.ready
	.venv-lowest/bin/pytest $(ENV_TESTS) $(PYTEST_ARGS)
	.venv-lowest/bin/pytest integration/test_ray.py $(PYTEST_ARGS)

integration-newest: .venv-newest/.ready
	.venv-newest/bin/pytest integration/test_pages.py integration/test_minari.py -k 'not jax and not readme and not tutorial' $(PYTEST_ARGS)

integration-gymnax: .venv-gymnax/.ready
	.venv-gymnax/bin/pytest integration/test_pages.py -k jax $(PYTEST_ARGS)

integration-rllib: .venv-rllib/.ready
	.venv-rllib/bin/pytest integration/test_rllib.py $(PYTEST_ARGS)

integration-language: .venv-language/.ready
	.venv-language/bin/pytest integration/test_language.py $(PYTEST_ARGS)

# The package is installed afresh as a wheel, since that is how Inspect names its tasks.
integration-inspect:
	$(call create,.venv-inspect)
	.venv-inspect/bin/pip $(INSTALL) '.[inspect,chat,test]'
	.venv-inspect/bin/pytest integration/test_inspect.py $(PYTEST_ARGS)

integration-wheels: $(VENV)/.dev
	$(BIN)/pytest integration/test_wheel.py -k would_pick $(PYTEST_ARGS)

integration-git: $(VENV)/.dev
	TORCH_INDEX='$(TORCH_INDEX)' $(BIN)/pytest integration/test_git_install.py $(PYTEST_ARGS)

# $(call create,FOLDER) makes a virtual environment, unless there is one.
define create
@test -x $1/bin/pip || { \
	$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "The pins need Python 3.11 to 3.14: name one with make PYTHON=...")' && \
	$(PYTHON) -m venv $1; }
endef

define create-with-torch
$(call create,$1)
$(if $(TORCH_INDEX),@$1/bin/pip $(INSTALL) --no-deps -c constraints.txt --index-url '$(TORCH_INDEX)' torch || \
	echo 'TORCH_INDEX has no torch for this machine; taking the default build')
endef

$(VENV)/.train: $(PINS)
	$(call create-with-torch,$(VENV))
	$(BIN)/pip $(INSTALL) -c constraints.txt -e '.[train]'
	@touch $@

$(VENV)/.test: $(PINS)
	$(call create-with-torch,$(VENV))
	$(BIN)/pip $(INSTALL) -c constraints.txt -e '.[train,render,onnx,chat,test]' import-linter jupytext moviepy
	@touch $@ $(VENV)/.train

$(VENV)/.dev: $(PINS)
	$(call create-with-torch,$(VENV))
	$(BIN)/pip $(INSTALL) -c constraints.txt -e '.[dev]'
	@touch $@ $(VENV)/.train $(VENV)/.test $(VENV)/.docs

$(VENV)/.extras: $(PINS)
	$(call create-with-torch,$(VENV))
	$(BIN)/pip $(INSTALL) -c constraints.txt -e '.[dev,jax,minari]'
	@touch $@ $(VENV)/.train $(VENV)/.test $(VENV)/.docs $(VENV)/.dev

$(VENV)/.docs: $(PINS)
	$(call create,$(VENV))
	$(BIN)/pip $(INSTALL) -c constraints.txt -e '.[docs]'
	@touch $@

# pip refuses two pins on one package, so drop from the constraints what the requirements pin.
define install-requirements
@awk -F== 'NR == FNR { if (NF == 2) own[$$1]; next } !($$1 in own)' $1 constraints.txt \
	> $(@D)/constraints.txt
$(@D)/bin/pip $(INSTALL) -c $(@D)/constraints.txt -r $1
@touch $@
endef

.venv-%/.ready: integration/requirements-%.txt $(PINS)
	$(call create-with-torch,$(@D))
	$(call install-requirements,$<)

# What pip picks with no pins. gymnax is apart, since it holds other packages back. Torch keeps its
# pin, as it is by far the largest download.
.venv-newest/.ready: pyproject.toml
	$(call create-with-torch,$(@D))
	$(@D)/bin/pip $(INSTALL) $$(grep ^torch== constraints.txt) -e '.[train,plot,render,onnx,minari,ray,peers,chat,test]'
	@touch $@

.venv-gymnax/.ready: pyproject.toml
	$(call create,$(@D))
	$(@D)/bin/pip $(INSTALL) -e '.[gymnax,test]'
	@touch $@

# Releases this old install only on Python 3.11. Torch keeps its pin, as it is by far the largest
# download, and contourpy's pin needs a newer NumPy.
.venv-lowest/.ready: integration/lowest_bounds.py $(PINS)
	$(call create-with-torch,$(@D))
	$(@D)/bin/python $< render ray train | grep -v ^torch > $(@D)/requirements.txt
	printf '%s\n' contourpy==1.3.2 '-e .[test]' >> $(@D)/requirements.txt
	$(call install-requirements,$(@D)/requirements.txt)
