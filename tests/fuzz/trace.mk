FUZZ_PARTS_trace := trace analysis report export
FUZZ_SEEDS_trace := $(FUZZ)/every-event.data $(wildcard tests/traces/*.data)
FUZZ_OPTIONS_trace := -max_len=8192 -close_fd_mask=2

# Formats register themselves, so nothing would pull them out of the archive. They go before it.
$(FUZZ)/fuzz_trace: private FUZZ_SANITIZE += $(call objects,fuzz,$(wildcard user/export/*.c))

$(FUZZ)/every-event.data: $(FUZZ)/tests/fuzz/trace_seed.o $(FUZZ)/trace.a
	$(Q)$(FUZZ_CC) $(FUZZ_SANITIZE) -no-pie $^ $(LIBS) -o $(FUZZ)/trace_seed
	$(Q)$(FUZZ)/trace_seed $@
