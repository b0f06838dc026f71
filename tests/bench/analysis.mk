# `make bench-analysis` measures the analysis alone, on made-up events. No root needed.
.PHONY: bench-analysis
bench-analysis: $(BUILD)/bench-analysis
	$(Q)$<

$(BUILD)/bench-analysis: $(BUILD)/obj/tests/bench/analysis.o \
		$(call objects,obj,$(wildcard user/base/*.c user/event/*.c user/analysis/*.c))
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
