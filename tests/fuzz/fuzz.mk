# `make fuzz` gives each tests/fuzz/fuzz_NAME.c a short, seeded run; `make fuzz-NAME` runs one.
# FUZZ_SECONDS=600 makes it a long one, which keeps its corpus. docs/fuzzing.md says how to add a target.
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ := $(BUILD)/fuzz
FUZZ_CC ?= $(CLANG)
FUZZ_SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FUZZ_LIMITS := -timeout=25 -rss_limit_mb=2560 -malloc_limit_mb=2048
FUZZ_LENGTH := $(if $(FUZZ_SECONDS),-max_total_time=$(FUZZ_SECONDS),-seed=1 -runs=20000 -max_total_time=5)

# A target links user/base, user/event, and the folders of user/ that FUZZ_PARTS_NAME lists.
fuzz_sources = $(filter-out %/main.c,$(wildcard $(patsubst %,user/%/*.c,base event $(FUZZ_PARTS_$(1))))) \
	$(if $(filter trace export agent,$(FUZZ_PARTS_$(1))),$(PROTO_SOURCES))
# Presets register themselves, so nothing would pull them out of an archive.
fuzz_presets = $(filter user/probes/preset_%,$(call fuzz_sources,$(1)))

.PHONY: fuzz fuzzers
fuzz: $(FUZZ_NAMES:%=fuzz-%)
fuzzers: $(FUZZ_NAMES:%=$(FUZZ)/fuzz_%)

.SECONDEXPANSION:
fuzz-%: $(FUZZ)/fuzz_% $$(FUZZ_SEEDS_$$*)
	$(Q)rm -rf $(FUZZ)/short/$* && mkdir -p $(FUZZ)/short/$* $(FUZZ)/corpus/$*
	$(Q)$(if $(FUZZ_SEEDS_$*),cp -r $(FUZZ_SEEDS_$*) $(FUZZ)/short/$*)
	$(Q)$< $(FUZZ_LIMITS) $(FUZZ_LENGTH) $(FUZZ_OPTIONS_$*) -artifact_prefix=$(FUZZ)/$*- \
		$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) $(if $(FUZZ_SECONDS),$(FUZZ)/corpus/$*) \
		$(FUZZ)/short/$* $(wildcard tests/fuzz/seeds/$*) >$(FUZZ)/$*.log 2>&1 \
		|| { tail -n 60 $(FUZZ)/$*.log; exit 1; }
	@echo "  FUZZ    $*: $$(grep '^Done' $(FUZZ)/$*.log)"

# Not position-independent: older sanitizers crash now and then where addresses are very random.
$(FUZZ)/fuzz_%: $(FUZZ)/tests/fuzz/fuzz_%.o $$(call objects,fuzz,$$(call fuzz_presets,$$*)) $(FUZZ)/%.a
	$(Q)$(FUZZ_CC) $(FUZZ_SANITIZE) -fsanitize=fuzzer -no-pie $^ $(LIBS) $(UNIT_LIBS) -o $@

$(FUZZ)/%.a: $$(call objects,fuzz,$$(call fuzz_sources,$$*))
	$(Q)rm -f $@ && $(AR) rcsTP $@ $^

$(FUZZ)/%.o: %.c | $$(GENERATED) build-tools
	@echo "  CC      $< (for fuzzing)"
	@mkdir -p $(@D)
	$(Q)$(FUZZ_CC) -std=gnu11 $(INCLUDES) $(CPPFLAGS) -w $(FUZZ_SANITIZE) -fsanitize=fuzzer-no-link -MD -MP -c $< -o $@
