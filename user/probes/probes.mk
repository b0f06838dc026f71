FUZZ_PARTS_specs := probes binary
