# Set-up. Only the targets that people run with sudo install anything; the others name what is missing.
SETUP := packaging/setup.sh
# Builds with every CPU unless the caller chose a number, and leaves no file of root's in a user's checkout.
SUBMAKE = packaging/as-owner.sh $(BUILD) $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
NEED_ROOT = [ "$$(id -u)" = 0 ] || { echo "Tracing needs root. Run: sudo make $@" >&2; exit 1; }

.PHONY: build-tools

# For a toolchain that did not come from Debian's packages: make CHECK_PACKAGES=no
build-tools:
	$(Q)$(if $(filter no,$(CHECK_PACKAGES)),,$(SETUP) check build)
