# Formats register themselves, so nothing would pull them out of the archive. They go before it.
$(BUILD)/unit/test_exports: private SANITIZE += \
	$(call objects,asan,$(addprefix user/export/,allocation_records.c step_stats.c timings.c))
