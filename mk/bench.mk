# make bench                    every benchmark but ledger and faults; see tests/bench/__main__.py
# make bench ONLY='shares tip'  a subset of the names in tests/bench/__main__.py

BENCH_DIRECTORY := $(BUILD)/tests/bench

.PHONY: bench bench-tools
bench: $(BUILD)/assay bench-tools
	ASSAY=$(BUILD)/assay BENCH_TOOLS=$(BENCH_DIRECTORY) PYTHONPATH=tests/system /usr/bin/python3 tests/bench $(ONLY)

bench-tools: $(BENCH_DIRECTORY)/payout_split $(BENCH_DIRECTORY)/stratum_load $(BENCH_DIRECTORY)/null_pool

$(BENCH_DIRECTORY)/stratum_load: $(call list_objects,$(call list_sources,tests/bench/load)) $(ARCHIVES)
	$(LINK) -o $@ $(LINK_INPUTS) $(LDLIBS)

$(BENCH_DIRECTORY)/null_pool: $(BENCH_DIRECTORY)/null_pool.o
	$(LINK) -o $@ $^

$(BENCH_DIRECTORY)/payout_split: $(BENCH_DIRECTORY)/payout_split.o $(BUILD)/server/payout.a $(BUILD)/server/chain.a \
		$(BUILD)/server/base.a
	$(LINK) -o $@ $(LINK_INPUTS) $(LDLIBS)
