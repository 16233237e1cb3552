# make test                   every check, on all cores, ending with a count
# make test ONLY='lint unit'  a subset of: lint, unit, system, threads, fuzz, kernels, arm64
# make test-base              one unit test, tests/unit/test_base.c, compiling only the directories that it needs
# make fuzz SECONDS=600       each fuzz target for that long; ONLY=settings selects one
# make coverage               line coverage of the unit and system tests; ONLY=unit or ONLY=system selects one

JOBS ?= $(shell nproc)
CLANG ?= clang-22
GCOV ?= gcov
RESULT_DIRECTORY := $(BUILD)/results
DOWNLOAD_DIRECTORY := $(abspath $(BUILD))/downloads
RUN_COMMAND := @scripts/run-step command $(RESULT_DIRECTORY)
RUN_SUITE := @scripts/run-step suite $(RESULT_DIRECTORY)
SUBMAKE_FLAGS := --silent --no-print-directory -j$(JOBS)

# Longest first, so that the short ones use the idle cores at the end.
CHECKS := system kernels unit threads arm64 fuzz lint
TSAN_TESTS := dynamo engine ledger share_processor thread_group
ARM64_TESTS := algorithms scrypt sha256d x11_plan x11_stages
FUZZERS := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
KERNEL_CHECKS := amd oclgrind vectors

# Makes the targets $(1), each of which runs steps, and prints the sum. A failed build counts as a failed step.
define run_checks
@rm -rf $(RESULT_DIRECTORY) && mkdir -p $(RESULT_DIRECTORY)
+@$(MAKE) $(SUBMAKE_FLAGS) --keep-going $(1) 2>&1 || \
	scripts/run-step command $(RESULT_DIRECTORY) build sh -c 'echo "a build step failed: see above"; exit 1'
@scripts/sum-results $(RESULT_DIRECTORY)
endef

.PHONY: test fuzz coverage $(UNIT_TESTS:%=test-%)
# The system tests take longest and mostly wait. make starts them first only if it has nothing to build for them.
test:
	@scripts/need-packages test
	$(if $(filter system unit,$(or $(ONLY),system)),+@$(MAKE) $(SUBMAKE_FLAGS) WERROR=-Werror asan-build $(SYSTEM_TOOLS))
	$(call run_checks,WERROR=-Werror --assume-old=asan-build $(addprefix check-,$(or $(ONLY),$(CHECKS))))

fuzz:
	@scripts/need-packages fuzz
	$(call run_checks,$(addprefix fuzz/,$(or $(ONLY),$(FUZZERS))) \
		FUZZ_LIMIT=-max_total_time=$(or $(SECONDS),60) STEP_TIMEOUT_SECONDS=0)

$(UNIT_TESTS:%=test-%): test-%:
	@scripts/link-minimal $(BUILD)/tests/unit/test_$* $(MAKE) $(SUBMAKE_FLAGS)
	$(BUILD)/tests/unit/test_$*

coverage:
	@scripts/need-packages test
	@mkdir -p $(BUILD)/coverage && find $(BUILD)/coverage -name '*.gcda' -delete
	$(call run_checks,$(addprefix coverage/,$(or $(ONLY),system unit)))
	@scripts/report-coverage $(GCOV) $(BUILD)/coverage

check-% coverage/%: export XDG_CACHE_HOME := $(abspath $(BUILD))/cache
export LSAN_OPTIONS ?= suppressions=$(abspath tests/lsan.supp)
# The sanitizers infer the extent of a driver's thread-local block from its address, and crash if the inference is
# wrong. glibc allocates such blocks with malloc, so they are tracked without it.
SANITIZER_OPTIONS := intercept_tls_get_addr=0
export ASAN_OPTIONS := $(SANITIZER_OPTIONS) $(ASAN_OPTIONS)
export TSAN_OPTIONS := $(SANITIZER_OPTIONS) suppressions=$(abspath tests/tsan.supp) $(TSAN_OPTIONS)
export UBSAN_OPTIONS ?= print_stacktrace=1

# Build variants.

# The programs, in variant $(1), of the unit tests that the variable $(2) lists. A missing source is an error.
list_test_programs = $(foreach name,$($(2)), \
	$(if $(filter $(name),$(UNIT_TESTS)),$(BUILD)/$(1)/tests/unit/test_$(name), \
	$(error $(2) lists $(name), but tests/unit/test_$(name).c does not exist)))

.PHONY: asan-build tsan-build fuzz-build arm64-build coverage-build
# A CPU path that this machine cannot run needs no instrumentation.
asan-build: $(BUILD)/hashes.a
	@$(MAKE) BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS='-O1 -g1' REUSED_BUILD=$(BUILD) \
		REUSED_PATHS='$(if $(shell grep -m1 -ow avx512f /proc/cpuinfo),,$(filter avx512%,$(CPU_PATHS)))' all unit-tests

tsan-build: $(BUILD)/hashes.a
	@$(MAKE) BUILD=$(BUILD)/tsan REUSED_BUILD=$(BUILD) SANITIZE=thread CFLAGS='-O1 -g1' \
		all $(call list_test_programs,tsan,TSAN_TESTS)

coverage-build: $(BUILD)/hashes.a
	@$(MAKE) BUILD=$(BUILD)/coverage REUSED_BUILD=$(BUILD) CFLAGS='-Og --coverage -fprofile-update=atomic' all unit-tests

# Of the hashes, only Dynamo parses input.
fuzz-build: $(BUILD)/hashes.a $(BUILD)/gpu.a
	@$(MAKE) BUILD=$(BUILD)/fuzz REUSED_BUILD=$(BUILD) CC=$(CLANG) WARNINGS= \
		REUSED_SOURCES='gpu/% $(filter-out hashes/dynamo/%,$(call list_sources,hashes))' \
		SANITIZE=fuzzer-no-link,address,undefined CFLAGS='-O1 -gline-tables-only' \
		$(FUZZERS:%=$(BUILD)/fuzz/tests/fuzz/fuzz_%)

$(FUZZERS:%=$(BUILD)/tests/fuzz/fuzz_%): %: %.o $(ARCHIVES)
	$(LINK) -fsanitize=fuzzer -o $@ $(LINK_INPUTS) $(LDLIBS)

ARM64_ROOT := $(DOWNLOAD_DIRECTORY)/arm64
ARM64_LIBRARY_DIRECTORY := $(ARM64_ROOT)/usr/lib/aarch64-linux-gnu

$(ARM64_LIBRARY_DIRECTORY):
	scripts/unpack-packages $(ARM64_ROOT) arm64 libssl-dev libssl3 libcmocka-dev libcmocka0

# Debian 12's cross GCC is version 12, which lacks C23.
arm64-build: | $(ARM64_LIBRARY_DIRECTORY)
	@$(MAKE) BUILD=$(BUILD)/arm64 CC='$(CLANG) --target=aarch64-linux-gnu' CFLAGS=-O2 WARNINGS='-Wall $(WERROR)' \
		CPPFLAGS='-isystem $(ARM64_ROOT)/usr/include -isystem $(ARM64_ROOT)/usr/include/aarch64-linux-gnu' \
		LDFLAGS='-fuse-ld=lld -L$(ARM64_LIBRARY_DIRECTORY)' LDLIBS='-lcrypto -lm' TEST_LDLIBS=-lcmocka \
		LINKED_DIRECTORIES='hashes server/base' $(call list_test_programs,arm64,ARM64_TESTS)

# Programs that the system tests run.

# Debian has no sha256d node, but npm has one.
BCOIN_DIRECTORY := $(DOWNLOAD_DIRECTORY)/bcoin
BCOIN_PROGRAM := $(BCOIN_DIRECTORY)/node_modules/bcoin/bin/node
export BCOIN ?= $(BCOIN_PROGRAM)

$(BCOIN_PROGRAM):
	install -Dm644 -t $(BCOIN_DIRECTORY) tests/system/bcoin/package.json
	cd $(BCOIN_DIRECTORY) && npm install --silent --ignore-scripts --no-audit --no-fund

PROMTOOL := $(or $(shell command -v promtool),$(DOWNLOAD_DIRECTORY)/prometheus/usr/bin/promtool)

$(PROMTOOL):
	scripts/unpack-packages $(DOWNLOAD_DIRECTORY)/prometheus "$$(dpkg --print-architecture)" prometheus

NGINX := $(or $(shell command -v nginx),$(DOWNLOAD_DIRECTORY)/nginx/usr/sbin/nginx)

$(NGINX):
	scripts/unpack-packages $(DOWNLOAD_DIRECTORY)/nginx "$$(dpkg --print-architecture)" nginx

SYSTEM_TOOLS := $(BCOIN) $(PROMTOOL) $(NGINX)

# The command that runs the system tests on variant $(1). They mostly wait, so more run at once than there are cores.
format_pytest_command = env PATH="$$PATH:$(dir $(PROMTOOL)):$(dir $(NGINX))" ASSAY=$(BUILD)/$(1)/assay \
	/usr/bin/python3 -m pytest -q --numprocesses=$$(($(JOBS) + 2)) tests/system

# The checks.

.PHONY: $(CHECKS:%=check-%) coverage/system coverage/unit

check-unit: $(UNIT_TESTS:%=unit/%)
	$(RUN_COMMAND) sanitizers-leaks env CC='$(CC)' tests/sanitizers/check_leaks
unit/kernels: kernels/native
$(UNIT_TESTS:%=unit/%): unit/%: asan-build
	$(RUN_SUITE) unit-$* $(BUILD)/asan/tests/unit/test_$*

check-system: asan-build | $(SYSTEM_TOOLS)
	$(RUN_SUITE) system $(call format_pytest_command,asan)

check-threads: $(TSAN_TESTS:%=threads/%) tsan-build | $(SYSTEM_TOOLS)
	$(RUN_SUITE) threads-system $(call format_pytest_command,tsan) -m threads
$(TSAN_TESTS:%=threads/%): threads/%: tsan-build
	$(RUN_SUITE) threads-$* $(BUILD)/tsan/tests/unit/test_$*

check-kernels: $(KERNEL_CHECKS:%=kernels/%)

# Unpacked, because it conflicts with the libclc that Mesa's OpenCL driver depends on.
LIBCLC_DIRECTORY := $(DOWNLOAD_DIRECTORY)/libclc/usr/lib/clc

$(LIBCLC_DIRECTORY):
	scripts/unpack-packages $(DOWNLOAD_DIRECTORY)/libclc "$$(dpkg --print-architecture)" libclc-22

kernels/amd: $(BUILD)/assay | $(LIBCLC_DIRECTORY)
	$(RUN_COMMAND) kernels-amd env ASSAY=$< CLANG=$(CLANG) LIBCLC_DIRECTORY=$(LIBCLC_DIRECTORY) tests/kernels/check_amd
# This fills PoCL's cache for unit/kernels, because its compiler is more than twice as slow under AddressSanitizer.
kernels/native: $(BUILD)/tests/unit/test_kernels
	$(RUN_SUITE) kernels-native $<
kernels/oclgrind: $(BUILD)/tests/unit/test_kernels
	$(RUN_SUITE) kernels-oclgrind env TEST_KERNELS=$< tests/kernels/check_oclgrind
kernels/vectors: $(BUILD)/assay
	$(RUN_COMMAND) kernels-vectors env ASSAY=$< tests/kernels/check_vectors

check-arm64: $(ARM64_TESTS:%=arm64/%)
$(ARM64_TESTS:%=arm64/%): arm64/%: arm64-build
	$(RUN_SUITE) arm64-$* qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=$(ARM64_LIBRARY_DIRECTORY) \
		$(BUILD)/arm64/tests/unit/test_$*

FUZZ_LIMIT := -seed=1 -runs=20000 -max_total_time=5

check-fuzz: $(FUZZERS:%=fuzz/%)
$(FUZZERS:%=fuzz/%): fuzz/%: fuzz-build
	@mkdir -p $(BUILD)/fuzz/corpus/$*
	$(RUN_COMMAND) fuzz-$* $(BUILD)/fuzz/tests/fuzz/fuzz_$* $(FUZZ_LIMIT) -timeout=20 -close_fd_mask=3 \
		-artifact_prefix=$(BUILD)/fuzz/$*- $(BUILD)/fuzz/corpus/$* tests/fuzz/seeds/$*

coverage/system: coverage-build | $(SYSTEM_TOOLS)
	$(RUN_SUITE) system $(call format_pytest_command,coverage)
coverage/unit: $(UNIT_TESTS:%=coverage/unit/%)
$(UNIT_TESTS:%=coverage/unit/%): coverage/unit/%: coverage-build
	$(RUN_SUITE) unit-$* $(BUILD)/coverage/tests/unit/test_$*
