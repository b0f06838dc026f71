# `sudo make test` sets up, builds and runs the unit and end-to-end tests. `make e2e TESTS='-k name'` runs some.
PYTEST = HEAPSTEP_BUILD=$(BUILD) /usr/bin/python3 -B -m pytest

.PHONY: test e2e soak
test:
	$(Q)$(NEED_ROOT)
	$(Q)$(SETUP) install build test
	+$(Q)$(SUBMAKE) --output-sync=target all unit
	+$(Q)$(SUBMAKE) e2e

# Other fragments add what their tests run, as in `e2e: $(BUILD)/something`.
e2e: all
	$(Q)$(PYTEST) -q $(or $(TESTS),tests/e2e)

soak: all
	$(Q)$(PYTEST) -v -m soak tests/e2e
