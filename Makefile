# make                        builds build/assay
# make test                   runs every check; mk/test.mk has the subsets, single tests and coverage
# make demo                   mines on a temporary regtest chain (BLOCKS=5 stops after five blocks)
# make install                honours PREFIX and DESTDIR
# make compile_commands.json  for clangd and other tools
#
# BUILD=DIRECTORY and SANITIZE=address,undefined build a variant beside the default one.

VERSION := 0.2.0
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
LIBRARIES := libevent_core libevent_extra libevent_openssl jansson openssl libsecp256k1 sqlite3 OpenCL

# 1 if $(CC) implements enough of C23, 0 if it does not, and empty if it is not installed yet.
IS_COMPILER_SUPPORTED := $(shell \
	printf '\043if __GNUC__ >= 13 || __clang_major__ >= 22\n1\n\043else\n0\n\043endif\n' | $(CC) -E -P -x c - 2>/dev/null)
ifeq ($(strip $(IS_COMPILER_SUPPORTED)),0)
ifneq ($(filter-out clean format uninstall,$(or $(MAKECMDGOALS),all)),)
$(error Assay requires GCC 13 or later (or clang 22), but CC=$(CC) is version $(shell $(CC) -dumpversion))
endif
endif

# `make test` sets WERROR. GCC 13 accepts C23 only as c2x. Only the headers of libzmq (loaded at run time) and libxxhash
# (inlined) are needed.
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
LANGUAGE := -std=c2x -D_GNU_SOURCE -DCL_TARGET_OPENCL_VERSION=120 -DASSAY_VERSION='"$(VERSION)"' -I. -Iserver \
	$(shell $(PKG_CONFIG) --cflags $(LIBRARIES) libxxhash libzmq 2>/dev/null || true)
INSTRUMENT := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(INSTRUMENT) $(CPPFLAGS) $(CFLAGS) -pthread -ffunction-sections -MMD -MP
LINK = $(CC) $(INSTRUMENT) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--gc-sections -Wl,--as-needed
LINK_INPUTS = $(filter %.o,$^) -Wl,--start-group $(filter %.a,$^) -Wl,--end-group
LDLIBS += $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lm
TEST_LDLIBS = $(shell $(PKG_CONFIG) --libs cmocka)

# Every *.lanes.c is compiled once for each CPU path. hashes/cpu.h names the paths; hashes/cpu.c selects one.
ARCHITECTURE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null || true)))
CPU_PATHS_x86_64 := avx2 avx2_vaes avx512 avx512_gfni
CPU_PATHS_aarch64 := neon
CPU_PATHS := portable $(CPU_PATHS_$(ARCHITECTURE))
FLAGS_portable := -DLANES_SINGLE=
FLAGS_neon := -DLANES_NEON
FLAGS_avx2 := -mavx2 -mbmi2 -maes
FLAGS_avx2_vaes := $(FLAGS_avx2) -mvaes -msha
FLAGS_avx512 := $(FLAGS_avx2) -mavx512f -mavx512vl -mavx512bw -mavx512dq
FLAGS_avx512_gfni := $(FLAGS_avx512) -mvaes -msha -mgfni -mavx512vbmi

# Each directory becomes one archive. scripts/check_structure.py has the order in which they may include each other.
DIRECTORIES := hashes gpu $(patsubst %/,%,$(sort $(dir $(wildcard server/*/*.c))))
LINKED_DIRECTORIES := $(DIRECTORIES)
ARCHIVES := $(LINKED_DIRECTORIES:%=$(BUILD)/%.a) $(BUILD)/embedded.o
EMBEDDED_FILES := $(sort $(wildcard hashes/*.h hashes/*.cl hashes/*/*.h hashes/*/*.cl hashes/*/*.json \
	conf/coins/*.json server/http/assets/*))
UNIT_TESTS := $(patsubst tests/unit/test_%.c,%,$(wildcard tests/unit/test_*.c))

# The CPU paths are most of the compile time. A variant takes the objects of those that it does not test, REUSED_PATHS,
# from REUSED_BUILD, and likewise those of the sources that match REUSED_SOURCES.
REUSED_BUILD := $(BUILD)
REUSED_PATHS := $(CPU_PATHS)
REUSED_SOURCES :=

list_sources = $(wildcard $(1)/*.c $(1)/*/*.c)
list_objects = $(patsubst %.c,$(BUILD)/%.o,$(filter-out %.lanes.c $(REUSED_SOURCES),$(1))) \
	$(patsubst %.c,$(REUSED_BUILD)/%.o,$(filter $(REUSED_SOURCES),$(filter-out %.lanes.c,$(1)))) \
	$(foreach path,$(CPU_PATHS),$(patsubst %.lanes.c, \
		$(if $(filter $(path),$(REUSED_PATHS)),$(REUSED_BUILD),$(BUILD))/%.$(path).o,$(filter %.lanes.c,$(1))))

.PHONY: all unit-tests clean compile_commands.json
.DELETE_ON_ERROR:

all: $(BUILD)/assay

unit-tests: $(UNIT_TESTS:%=$(BUILD)/tests/unit/test_%)

clean:
	rm -rf $(BUILD)

$(BUILD)/assay: $(BUILD)/server/main.o $(ARCHIVES)
	$(LINK) -o $@ $(LINK_INPUTS) $(LDLIBS)

$(UNIT_TESTS:%=$(BUILD)/tests/unit/test_%): %: %.o $(BUILD)/tests/unit/support.a $(ARCHIVES)
	$(LINK) -o $@ $(LINK_INPUTS) $(LDLIBS) $(TEST_LDLIBS)

# This test replaces the disk, the ledger's scheduling and the monotonic clock.
$(BUILD)/tests/unit/test_power_loss: $(call list_objects,$(call list_sources,tests/unit/power_loss))
$(BUILD)/tests/unit/test_power_loss: private TEST_LDLIBS += $(foreach name, \
	thread_start pthread_join pthread_cond_wait pthread_cond_clockwait get_monotonic_time,-Xlinker --wrap=$(name))

# `q` keeps members that have the same base name, which `r` would replace.
define define_archive_rule
$$(BUILD)/$(1).a: $$(call list_objects,$$(call list_sources,$(1)))
	@rm -f $$@
	$$(AR) qcs $$@ $$^
endef
$(foreach directory,$(DIRECTORIES) tests/unit/support,$(eval $(call define_archive_rule,$(directory))))

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

define define_lanes_rule
$$(BUILD)/%.$(1).o: %.lanes.c
	@mkdir -p $$(@D)
	$$(COMPILE) -DCPU_PATH=$(1) $$(FLAGS_$(1)) -c -o $$@ $$<
endef
$(foreach path,$(CPU_PATHS),$(eval $(call define_lanes_rule,$(path))))

$(BUILD)/embedded.o: scripts/embed-files $(EMBEDDED_FILES)
	@mkdir -p $(@D)
	scripts/embed-files $(EMBEDDED_FILES) | $(CC) -c -x assembler -o $@ -

# Analysis tools read a *.lanes.c as the first vector path compiles it.
ANALYSIS_PATH := $(or $(word 2,$(CPU_PATHS)),portable)
ANALYSIS_FLAGS := $(LANGUAGE) -DCPU_PATH=$(ANALYSIS_PATH) $(FLAGS_$(ANALYSIS_PATH))

compile_commands.json:
	find hashes gpu server tests -name '*.c' | sort | \
		scripts/generate-compile-commands $(CC) $(ANALYSIS_FLAGS) $(WARNINGS) >$@

include mk/test.mk mk/lint.mk mk/bench.mk mk/product.mk
-include $(wildcard $(addprefix $(BUILD)/,server/*.d \
	$(foreach directory,$(DIRECTORIES) tests/bench tests/fuzz tests/unit,$(directory)/*.d $(directory)/*/*.d)))
