# `make vmtest [KERNEL=image-or-tree]` and `make vmtest-all`; see docs/kernels.md. Neither needs root.
KERNEL ?= 6.1 6.12
VM_MATRIX = HEAPSTEP_BUILD=$(BUILD) TESTS='$(TESTS)' packaging/as-owner.sh $(BUILD) tests/vm/matrix.sh

.PHONY: vmtest vmtest-all
vmtest: all
	$(Q)$(SETUP) check test vm $(if $(filter arm64,$(KERNEL)),vmall)
	$(Q)$(VM_MATRIX) $(KERNEL)

vmtest-all: all
	$(Q)$(SETUP) check test vm vmall
	+$(Q)$(VM_MATRIX) 6.1 6.12 6.18 newest preempt arm64
