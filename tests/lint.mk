# `make lint` checks everything; FILES='a.c b.c' narrows lint-format and lint-tidy. `make format` rewrites.
RUFF_VERSION := 0.17.8
RUFF = "$$(packaging/pip-tool.sh ruff==$(RUFF_VERSION))/ruff" --config tests/ruff.toml
sources_named = $(sort $(shell find bpf user tests packaging docs -type f \( $(1) \) 2>/dev/null))
C_FILES = $(or $(FILES),$(call sources_named,-name '*.[ch]' -o -name '*.cc' -o -name '*.cpp'))
# Workloads leak and misuse memory on purpose, and some need other projects' headers.
TIDY_FILES = $(filter-out tests/workloads/% tests/interop/% tests/bench/%,$(filter %.c,$(C_FILES)))
tidy_flags = $(if $(filter bpf/%,$(1)),$(BPF_FLAGS),-std=gnu11 $(INCLUDES) -Itests/unit -Iuser/preload $(CPPFLAGS))

.PHONY: lint lint-tools lint-format lint-tidy lint-python lint-shell format
lint: lint-tools
	+$(Q)$(SUBMAKE) --keep-going --output-sync=target lint-format lint-python lint-shell lint-tidy

lint-tools:
	$(Q)$(SETUP) check build lint

lint-format:
	$(Q)clang-format --dry-run --Werror $(C_FILES)

lint-python:
	$(Q)$(RUFF) check --no-cache --quiet .
	$(Q)$(RUFF) format --no-cache --quiet --diff $(call sources_named,-name '*.py')

lint-shell:
	$(Q)shellcheck $(wildcard .ci/run) $(call sources_named,-name '*.sh' -o -name '*.bash')

format:
	$(Q)clang-format -i $(C_FILES)
	$(Q)$(RUFF) format --no-cache --quiet $(call sources_named,-name '*.py')

lint-tidy: $(addprefix tidy/,$(TIDY_FILES))

# The analyzer's default of 225,000 nodes a function takes minutes over the whole tree.
.SECONDEXPANSION:
tidy/%: % | $$(GENERATED)
	@echo "  TIDY    $<"
	$(Q)out=$$(clang-tidy --quiet $< -- $(call tidy_flags,$<) -Xclang -analyzer-config -Xclang max-nodes=20000 2>&1) \
		|| { echo "$$out"; exit 1; }
