# The in-process sampler. It links against libc alone, and ignores CFLAGS, which may ask for a sanitizer.
PRELOAD := $(BUILD)/libheapstep-preload.so
PRELOAD_SOURCES := $(wildcard user/preload/*.c)
PRELOAD_FLAGS := -O2 -g -fPIC -fvisibility=hidden -ftls-model=initial-exec -fasynchronous-unwind-tables \
	-fno-builtin -fno-plt
PRELOAD_LINK_FLAGS := -shared -Wl,-soname,$(notdir $(PRELOAD)),-z,defs,-z,now,-z,relro,-z,nodelete \
	-Wl,-T,user/preload/symbols.ld

all: $(PRELOAD)

$(PRELOAD): $(PRELOAD_SOURCES) $(wildcard user/preload/*.h) user/preload/symbols.ld | build-tools
	@echo "  LINK    $@"
	@mkdir -p $(@D)
	$(Q)$(CC) -std=gnu11 $(INCLUDES) $(WARNINGS) $(PRELOAD_FLAGS) $(PRELOAD_SOURCES) $(PRELOAD_LINK_FLAGS) -o $@
