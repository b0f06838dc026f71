# The agent's cost, flatness and delivery under churn; see docs/fleet.md. AGENT_BENCH='--minutes 2' shortens it.
.PHONY: bench-agent
bench-agent: all
	$(Q)$(NEED_ROOT)
	$(Q)$(SETUP) install test
	$(Q)HEAPSTEP_BUILD=$(BUILD) PYTHONPATH=tests/e2e /usr/bin/python3 -B tests/bench/agent_churn.py $(AGENT_BENCH)
