# Set-up. Only the targets that people run with sudo install anything; the others name what is missing.
SETUP := packaging/setup.sh
# Builds with every CPU unless the caller chose a number, and leaves no file of root's in a user's checkout.
SUBMAKE = packaging/as-owner.sh $(BUILD) $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
NEED_ROOT = [ "$$(id -u)" = 0 ] || { echo "Tracing needs root. Run: sudo make $@" >&2; exit 1; }

.PHONY: build-tools demo

# For a toolchain that did not come from Debian's packages: make CHECK_PACKAGES=no
build-tools:
	$(Q)$(if $(filter no,$(CHECK_PACKAGES)),,$(SETUP) check build)
	$(Q)[ -n "$(BPF_ARCH)" ] || { \
		echo "$(CC) is missing, or compiles for neither x86-64 nor arm64. Install it, or name another with CC=." >&2; exit 1; }

DEMO := $(BUILD)/demo
DEMO_COMMAND = $(BUILD)/heapstep -o $(DEMO)/heapstep.data --export allocation-records=$(DEMO)/allocations.pb \
	--export timings=$(DEMO)/timings.pb -- $(DEMO)/indexer /usr/include

demo:
	$(Q)$(NEED_ROOT)
	$(Q)$(SETUP) install build
	+$(Q)$(SUBMAKE) all $(DEMO)/indexer
	@echo; echo '$$ sudo $(DEMO_COMMAND)'
	$(Q)packaging/as-owner.sh $(BUILD) $(DEMO_COMMAND)

e2e: $(DEMO)/indexer
$(DEMO)/indexer: docs/examples/indexer.c user/preload/heapstep.h | build-tools
	@echo "  CC      $<"
	@mkdir -p $(@D)
	$(Q)$(CC) -D_GNU_SOURCE -Iuser/preload $(WARNINGS) -O2 -g -pthread $< -o $@
