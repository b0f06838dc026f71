# `make` builds; `sudo make demo` and `sudo make test` install what they need first. See README.md.
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SUFFIXES:

BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
Q := $(if $(V),,@)

BPF_ARCH_x86_64 := x86
BPF_ARCH_aarch64 := arm64
BPF_ARCH = $(BPF_ARCH_$(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null))))
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wno-format-truncation -Wstrict-prototypes \
	-Wmissing-prototypes -Wno-missing-field-initializers
INCLUDES := -D_GNU_SOURCE -Iuser -Ibpf -isystem $(BUILD)/gen
COMPILE = $(CC) -std=gnu11 $(INCLUDES) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MD -MP
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -D__TARGET_ARCH_$(BPF_ARCH) -Ibpf -Ivmlinux \
	-Wall -Wextra -Werror -Wno-unused-parameter -Wno-missing-field-initializers
LIBS := -lbpf -ldw -lelf -lZydis -liberty -lprotobuf-c -ljson-c -lzstd -lz -lncursesw -ltinfo -lm -pthread

PROTOS := $(wildcard proto/*.proto)
PROTO_SOURCES := $(PROTOS:proto/%.proto=$(BUILD)/gen/%.pb-c.c)
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
SKELETON := $(if $(BPF_SOURCES),$(BUILD)/gen/heapstep.skel.h)
CLI_SOURCES := $(wildcard user/cli/*.c)
# Everything else is shared by both programs and the unit tests.
LIBRARY_SOURCES := $(filter-out user/cli/% user/agent/% user/preload/%,$(wildcard user/*/*.c))
objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(2))
LIBRARY_OBJECTS := $(call objects,obj,$(LIBRARY_SOURCES) $(PROTO_SOURCES))
CLI_OBJECTS := $(call objects,obj,$(CLI_SOURCES))
GENERATED := $(PROTO_SOURCES) $(SKELETON)

# Each part of the project adds its own targets, and may add to GENERATED.
include $(wildcard user/*/*.mk tests/*.mk tests/*/*.mk packaging/*.mk)

.PHONY: all clean build-tools
all: $(BUILD)/heapstep

$(BUILD)/heapstep: $(CLI_OBJECTS) $(LIBRARY_OBJECTS)
	@echo "  LINK    $@"
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/obj/%.o: %.c | $(GENERATED) build-tools
	@echo "  CC      $<"
	@mkdir -p $(@D)
	$(Q)$(COMPILE) -c $< -o $@

$(BUILD)/gen/%.pb-c.c: proto/%.proto | build-tools
	@echo "  PROTOC  $<"
	@mkdir -p $(@D)
	$(Q)protoc-c -Iproto --c_out=$(@D) $<

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c | build-tools
	@echo "  BPF     $<"
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_FLAGS) -MD -MP -c $< -o $@

$(BUILD)/gen/heapstep.skel.h: $(BPF_SOURCES:%.c=$(BUILD)/%.o)
	@echo "  SKEL    $@"
	@mkdir -p $(@D)
	$(Q)$(BPFTOOL) gen object $(BUILD)/bpf/heapstep.o $^
	$(Q)$(BPFTOOL) gen skeleton $(BUILD)/bpf/heapstep.o name heapstep_bpf >$@

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' -type f 2>/dev/null)
