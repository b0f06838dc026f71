# `make unit` runs each tests/unit/test_*.c under ASan and UBSan; `make unit-NAME` runs one. No root needed.
SANITIZE := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_NAMES := $(patsubst tests/unit/test_%.c,%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
# Presets register themselves, so nothing would pull them out of an archive.
UNIT_PRESETS := $(wildcard user/probes/preset_*.c)
UNIT_ARCHIVED := $(filter-out $(UNIT_PRESETS),$(LIBRARY_SOURCES)) $(PROTO_SOURCES) $(UNIT_SUPPORT) \
	$(filter-out %/main.c,$(wildcard user/agent/*.c))

.PHONY: unit
unit: $(UNIT_NAMES:%=unit-%)

unit-%: $(BUILD)/unit/test_%
	$(Q)HEAPSTEP_BUILD=$(BUILD) $<

$(BUILD)/unit/test_%: $(BUILD)/asan/tests/unit/test_%.o $(call objects,asan,$(UNIT_PRESETS)) $(BUILD)/asan/all.a
	@mkdir -p $(@D)
	$(Q)$(CC) $(SANITIZE) $^ -lcmocka $(LIBS) $(UNIT_LIBS) -o $@

$(BUILD)/asan/all.a: $(call objects,asan,$(UNIT_ARCHIVED))
	$(Q)rm -f $@ && $(AR) rcsTP $@ $^

.SECONDEXPANSION:
$(BUILD)/asan/%.o: %.c | $$(GENERATED) build-tools
	@echo "  CC      $< (sanitized)"
	@mkdir -p $(@D)
	$(Q)$(COMPILE) $(SANITIZE) -c $< -o $@
