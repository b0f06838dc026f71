# `make bench-trace-file TRACE=heapstep.data` measures the file format on a recording.
.PHONY: bench-trace-file
bench-trace-file: $(BUILD)/bench-trace-file
	$(Q)$< $(or $(TRACE),heapstep.data)

$(BUILD)/bench-trace-file: $(BUILD)/obj/tests/bench/trace_file.o \
		$(call objects,obj,$(wildcard user/base/*.c user/event/*.c user/trace/*.c) $(PROTO_SOURCES))
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
