AGENT := $(BUILD)/heapstep-agent
AGENT_LIBS := -lcurl -lmicrohttpd -linih
UNIT_LIBS += $(AGENT_LIBS)

all: $(AGENT)

$(AGENT): $(call objects,obj,$(wildcard user/agent/*.c)) $(LIBRARY_OBJECTS)
	@echo "  LINK    $@"
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) $(AGENT_LIBS) -o $@

INSTALLED += $(AGENT):bin packaging/agent/heapstep-agent.service:lib/systemd/system \
	packaging/agent/agent.ini:share/heapstep packaging/agent/daemonset.yaml:share/heapstep \
	packaging/man/heapstep-agent.8:share/man/man8

FUZZ_PARTS_agent_config := agent probes binary target
