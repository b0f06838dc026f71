# `sudo make bench` prints the tables of docs/performance.md. BENCH='--help' lists the options.
HALIDE_INCLUDES := -isystem /usr/include/halide14

.PHONY: bench bench-programs
bench:
	$(Q)$(NEED_ROOT)
	$(Q)$(SETUP) install build bench
	+$(Q)$(SUBMAKE) all bench-programs
	$(Q)HEAPSTEP_BUILD=$(BUILD) PYTHONPATH=tests/e2e /usr/bin/python3 -B tests/bench/main.py $(BENCH)

bench-programs: $(BUILD)/bench/loops $(BUILD)/bench/blur $(BUILD)/bench/hooks $(BUILD)/inspect-binary

$(BUILD)/bench/hooks: $(BUILD)/obj/tests/bench/hooks.o $(LIBRARY_OBJECTS)
	@echo "  LINK    $@"
	@mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/bench/loops: tests/bench/loops.c user/preload/heapstep.h
	@echo "  CC      $<"
	@mkdir -p $(@D)
	$(Q)$(CC) -O2 -g -fno-builtin $(INCLUDES) $(WARNINGS) $< -pthread -o $@

$(BUILD)/bench/blur_pipeline.a: tests/bench/blur_generator.cpp
	@echo "  HALIDE  $<"
	@mkdir -p $(@D)
	$(Q)$(CXX) -std=c++17 $(HALIDE_INCLUDES) $< -lHalide14 -o $(@D)/blur_generator
	$(Q)$(@D)/blur_generator $(basename $@)

$(BUILD)/bench/blur: tests/bench/blur.c $(BUILD)/bench/blur_pipeline.a
	@echo "  CC      $<"
	$(Q)$(CC) -O2 -g $(HALIDE_INCLUDES) $^ -pthread -ldl -lm -o $@
