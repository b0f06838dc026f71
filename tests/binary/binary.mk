# Small ELF files for the tests of user/binary, which are also the seeds of its fuzz targets.
FIXTURES := $(BUILD)/fixtures
FIXTURE_LINK := -shared -nostdlib -fuse-ld=lld -Wl,--build-id=none,-z,norelro,-z,max-page-size=4096
CODE_FIXTURES := $(foreach name,x86 arm64,$(FIXTURES)/$(name).so $(FIXTURES)/$(name)-stripped.so)
DWARF_FIXTURES := $(FIXTURES)/inlines-clang.so $(FIXTURES)/inlines-gcc.so
fixture_target = --target=$(if $(findstring arm64,$@),aarch64,x86_64)-linux-gnu

$(FIXTURES)/%.so: tests/binary/%.S tests/binary/expect.inc
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(fixture_target) $(FIXTURE_LINK) $< -o $@

$(FIXTURES)/%-stripped.so: tests/binary/%.S tests/binary/expect.inc
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(fixture_target) $(FIXTURE_LINK) -s $< -o $@

# With .debug_frame instead of .eh_frame.
$(FIXTURES)/inlines-clang.so: tests/binary/inlines.cc
	@mkdir -p $(@D)
	$(Q)$(CLANG) -O2 -g -fPIC -fno-exceptions -fno-asynchronous-unwind-tables $(FIXTURE_LINK) $< -o $@

$(FIXTURES)/inlines-gcc.so: tests/binary/inlines.cc
	@mkdir -p $(@D)
	$(Q)g++ -O2 -g -fPIC -shared -nostdlib -Wl,-z,noseparate-code,-z,norelro $< -o $@

unit-binary unit-placement unit-unwind_rules: $(CODE_FIXTURES) $(DWARF_FIXTURES)

e2e: $(BUILD)/inspect-binary
$(BUILD)/inspect-binary: $(call objects,obj,tests/binary/inspect.c $(wildcard user/binary/*.c) \
		$(patsubst %,user/base/%.c,error log memory table text))
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

FUZZ_PARTS_placement := binary
FUZZ_PARTS_unwind := binary
FUZZ_PARTS_source := binary
FUZZ_SEEDS_placement := $(CODE_FIXTURES) $(DWARF_FIXTURES)
FUZZ_SEEDS_unwind := $(CODE_FIXTURES) $(DWARF_FIXTURES)
FUZZ_SEEDS_source := $(DWARF_FIXTURES)
