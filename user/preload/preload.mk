# The in-process sampler. It links against libc alone, and ignores CFLAGS, which may ask for a sanitizer.
PRELOAD := $(BUILD)/libheapstep-preload.so
PRELOAD_SOURCES := $(wildcard user/preload/*.c)
# Skylake decodes a jump afresh each time if it crosses a 32-byte boundary, and the fast paths are mostly jumps.
PRELOAD_JUMP_FLAG := -Wa,-mbranches-within-32B-boundaries
PRELOAD_ALIGNMENT = -falign-functions=64 $(if $(filter x86,$(BPF_ARCH)), \
	$(if $(findstring clang,$(shell $(CC) --version)),,$(PRELOAD_JUMP_FLAG)))
PRELOAD_FLAGS = -O2 -g -fPIC -fvisibility=hidden -ftls-model=initial-exec -fasynchronous-unwind-tables \
	-fno-builtin -fno-plt $(PRELOAD_ALIGNMENT)
PRELOAD_LINK_FLAGS := -shared -Wl,-soname,$(notdir $(PRELOAD)),-z,defs,-z,now,-z,relro,-z,nodelete \
	-Wl,-T,user/preload/symbols.ld

all: $(PRELOAD)

$(PRELOAD): $(PRELOAD_SOURCES) $(wildcard user/preload/*.h) user/preload/symbols.ld | build-tools
	@echo "  LINK    $@"
	@mkdir -p $(@D)
	$(Q)$(CC) -std=gnu11 $(INCLUDES) $(WARNINGS) $(PRELOAD_FLAGS) $(PRELOAD_SOURCES) $(PRELOAD_LINK_FLAGS) -o $@
