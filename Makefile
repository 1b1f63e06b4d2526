PYTHON ?= python3
VENV ?= .venv
# The URL of a package index with CPU builds of torch. Without one, pip takes its default build,
# which on Linux brings several gigabytes of CUDA libraries.
TORCH_INDEX ?=
PYTEST_ARGS ?=
GYMNASIUM_TESTS = tests/envs tests/game/test_observation.py tests/test_import.py

BIN = $(VENV)/bin
PINS = pyproject.toml constraints.txt
# The integration environments skip byte-compiling, so let Python cache the little that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint wheel-check integration integration-libraries integration-ray \
	integration-rllib integration-gymnasium integration-git

run: $(VENV)/.train
	out=runs/$$(date +%Y%m%d-%H%M%S) && \
	$(BIN)/easthaven train --minutes 4.5 --out $$out && \
	$(BIN)/easthaven evaluate random greedy $$out --deals pysol:1-1000

test: $(VENV)/.dev
	$(BIN)/pytest -n 2 $(PYTEST_ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel-check: $(VENV)/.dev
	$(BIN)/pytest integration/test_wheel.py $(PYTEST_ARGS)

integration: integration-libraries integration-ray integration-rllib integration-gymnasium \
	integration-git

integration-libraries: .venv-libraries/.ready
	.venv-libraries/bin/pytest integration/test_examples.py integration/test_minari.py $(PYTEST_ARGS)

integration-ray: .venv-rllib/.ready
	.venv-rllib/bin/pytest integration/test_ray.py $(PYTEST_ARGS)

integration-rllib: .venv-rllib/.ready
	.venv-rllib/bin/pytest integration/test_rllib.py $(PYTEST_ARGS)

# The env tests on the oldest Gymnasium supported. `make test` runs them on the newest.
integration-gymnasium: .venv-rllib/.ready
	.venv-rllib/bin/pytest $(GYMNASIUM_TESTS)

integration-git: $(VENV)/.dev
	TORCH_INDEX='$(TORCH_INDEX)' $(BIN)/pytest integration/test_git_install.py $(PYTEST_ARGS)

# $(call create,FOLDER) makes a virtual environment, unless there is one.
define create
@test -x $1/bin/pip || { \
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: name one with make PYTHON=...")' && \
	$(PYTHON) -m venv $1; }
$(if $(TORCH_INDEX),@$1/bin/pip install -q --no-deps -c constraints.txt --index-url '$(TORCH_INDEX)' torch || \
	echo 'TORCH_INDEX has no torch for this machine; taking the default build')
endef

$(VENV)/.train: $(PINS)
	$(call create,$(VENV))
	$(BIN)/pip install -q -c constraints.txt -e '.[train]'
	@touch $@

$(VENV)/.dev: $(PINS)
	$(call create,$(VENV))
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@touch $@ $(VENV)/.train

# pip refuses two pins on one package, so drop from the constraints what the requirements pin.
.venv-%/.ready: integration/requirements-%.txt $(PINS)
	$(call create,$(@D))
	@awk -F== 'NR == FNR { if (NF == 2) own[$$1]; next } !($$1 in own)' $< constraints.txt \
		> $(@D)/constraints.txt
	$(@D)/bin/pip install -q --no-compile -c $(@D)/constraints.txt -r $<
	@touch $@
