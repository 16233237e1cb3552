# The linters: part of `make test`, or alone as `make test ONLY=lint`. `make format` rewrites the C and OpenCL.

CLANG_FORMAT ?= clang-format-22
CLANG_TIDY ?= clang-tidy-22
# The analyzer's budget for each function. `make test ANALYZER_LIMIT=` uses its default, 225000, which takes minutes more.
ANALYZER_LIMIT ?= -Xclang -analyzer-config -Xclang max-nodes=10000

find_files = $(sort $(shell find $(wildcard hashes gpu server tests scripts) -name '$(1)'))
find_scripts = $(shell grep -rlIE '^.!/(usr/)?bin/(env )?$(1)' .ci scripts tests)
FORMATTED_FILES = $(call find_files,*.[ch]) $(call find_files,*.cl)
PYTHON_FILES = $(sort $(call find_files,*.py) $(call find_scripts,python3))
TYPED_PYTHON_FILES = $(filter scripts/% tests/vectors/%,$(PYTHON_FILES))
SHELL_SCRIPTS = $(call find_scripts,(ba)?sh) packaging/completion.bash
TIDY_DIRECTORIES := $(sort $(patsubst %/,%,$(dir $(call find_files,*.c))))

.PHONY: format
format:
	$(CLANG_FORMAT) -i $(FORMATTED_FILES)

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --loglevel=error --ignore-scripts --no-audit --no-fund >/dev/null

check-lint: $(TIDY_DIRECTORIES:%=tidy/%) lint/c lint/scripts lint/javascript

lint/c:
	$(RUN_COMMAND) lint-clang-format $(CLANG_FORMAT) --dry-run --Werror $(FORMATTED_FILES)
	$(RUN_COMMAND) lint-structure scripts/check_structure.py

lint/scripts:
	$(RUN_COMMAND) lint-flake8 flake8 --max-line-length=120 $(PYTHON_FILES)
	$(RUN_COMMAND) lint-mypy mypy --strict --scripts-are-modules --cache-dir=$(BUILD)/mypy $(TYPED_PYTHON_FILES)
	$(RUN_COMMAND) lint-shellcheck shellcheck $(SHELL_SCRIPTS)

lint/javascript: node_modules/.package-lock.json
	$(RUN_COMMAND) lint-eslint node_modules/.bin/eslint --max-warnings=0 server/http/assets
	$(RUN_COMMAND) lint-typescript node_modules/.bin/tsc --project server/http/jsconfig.json

$(TIDY_DIRECTORIES:%=tidy/%): tidy/%:
	$(RUN_COMMAND) tidy-$(subst /,-,$*) $(CLANG_TIDY) --quiet $(wildcard $*/*.c) -- $(ANALYSIS_FLAGS) $(ANALYZER_LIMIT)
