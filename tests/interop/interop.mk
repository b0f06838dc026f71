# `sudo make interop` has other people's readers open our output. TESTS='tests/interop/test_x.py' runs some.
.PHONY: interop interop-run interop-tools
interop:
	$(Q)$(NEED_ROOT)
	$(Q)$(SETUP) install build test interop
	+$(Q)$(SUBMAKE) all
	+$(Q)$(SUBMAKE) interop-run

# Other fragments add what their tests run, as in `interop-run: $(BUILD)/something`.
interop-run: all
	$(Q)$(PYTEST) -q $(or $(TESTS),tests/interop)

# Only fills the cache, which the tests otherwise do as they go.
interop-tools:
	$(Q)$(SETUP) check test interop
	$(Q)PYTHONPATH=tests/e2e /usr/bin/python3 -B tests/interop/pinned.py
