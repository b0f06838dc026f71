# `sudo make interop` has other people's readers open our output. TESTS='tests/interop/test_x.py' runs some.
.PHONY: interop interop-run
interop:
	$(Q)$(NEED_ROOT)
	$(Q)$(SETUP) install build test interop
	+$(Q)$(SUBMAKE) all
	+$(Q)$(SUBMAKE) interop-run

# Other fragments add what their tests run, as in `interop-run: $(BUILD)/something`.
interop-run: all
	$(Q)$(PYTEST) -q $(or $(TESTS),tests/interop)
