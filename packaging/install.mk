# `make install`, `uninstall`, `deb` and `static`. See docs/install.md.
PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*HEAPSTEP_VERSION "\(.*\)"/\1/p' user/base/version.h)

# Each entry is SOURCE:FOLDER, or SOURCE:FOLDER:NAME, with the folder below PREFIX. Other fragments add theirs.
INSTALLED += $(BUILD)/heapstep:bin $(BUILD)/libheapstep-preload.so:lib/heapstep user/preload/heapstep.h:include
INSTALLED += $(addsuffix :share/heapstep,user/preload/heapstep.rs $(wildcard packaging/*.config))
INSTALLED += $(addsuffix :share/heapstep/proto,$(PROTOS))
INSTALLED += $(addsuffix :share/doc/heapstep,$(wildcard README.md)) $(addsuffix :share/doc/heapstep/docs,$(wildcard docs/*.md))
installed_sources = $(foreach entry,$(INSTALLED),$(firstword $(subst :, ,$(entry))))

.PHONY: install uninstall deb static
.SECONDEXPANSION:
install: $$(installed_sources)
	$(Q)packaging/install.sh install '$(DESTDIR)' '$(PREFIX)' $(INSTALLED)

uninstall:
	$(Q)packaging/install.sh uninstall '$(DESTDIR)' '$(PREFIX)' $(INSTALLED)

deb: $$(installed_sources)
	$(Q)$(SETUP) check deb
	$(Q)packaging/deb.sh $(BUILD) $(VERSION) $(INSTALLED)

static: $(BUILD)/heapstep-static
e2e: $(BUILD)/heapstep-static

# Debian ships Zydis only as a shared library, so that is turned into an object file.
ZYDIS_ARCHIVE = $(filter /%,$(shell $(CC) -print-file-name=libZydis.a))
$(BUILD)/static/zydis.o: packaging/embed-library.sh
	@mkdir -p $(@D)
	$(Q)$(if $(ZYDIS_ARCHIVE),:,$< "$$($(CC) -print-file-name=libZydis.so)") >$(@:.o=.s)
	$(Q)$(CC) -c -Wa,--noexecstack $(@:.o=.s) -o $@

# It keeps its symbols, since `selftest` probes its own functions.
$(BUILD)/heapstep-static: $$(CLI_OBJECTS) $$(LIBRARY_OBJECTS) $(BUILD)/static/zydis.o
	$(Q)$(SETUP) check static
	@echo "  LINK    $@"
	$(Q)$(CC) $(LDFLAGS) -static -no-pie -Wl,--strip-debug,--gc-sections $^ \
		$(filter-out -lZydis,$(LIBS)) $(ZYDIS_ARCHIVE) -llzma -lbz2 -o $@
