/* A chunk of a ring, which the traced process may have filled with anything. */
#include "abi/step_reports.h"
#include "base/guard.h"
#include "base/memory.h"
#include "control/hooks/hook_reports.h"
#include "fuzz.h"

static void check_record(void *context, const struct record *record)
{
    const void *whole = record;
    (void)context;
    if (record->type == RECORD_STACK) {
        const struct stack_record *stack = whole;
        FUZZ_CHECK(stack->depth <= HOOK_MAX_DEPTH && !(stack->reference & STACK_COPY_BIT));
    } else if (record->type == RECORD_REPORT) {
        const struct report_record *report = whole;
        const char *text = (const char *)(report + 1);
        for (size_t i = 0; i < 2; text += report->text_lengths[i++])
            FUZZ_CHECK(!report->text_lengths[i] || strlen(text) < report->text_lengths[i]);
    } else {
        FUZZ_CHECK(record->type == RECORD_HOOK &&
                   !(((const struct alloc_record *)whole)->stack & STACK_COPY_BIT));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const size_t shortest = offsetof(struct hook_report, sp);
    size = MIN(size, (size_t)HOOK_CHUNK_BYTES);
    AUTO_FREE uint8_t *chunk = size < shortest ? NULL : xmemdup(data, size);
    for (size_t done = 0, length = 1; length && done + shortest <= size; done += length) {
        length = hook_reports_pass((const void *)(chunk + done), (uint32_t)(size - done), (struct record){0},
                                   check_record, NULL);
        FUZZ_CHECK(length <= size - done);
    }
    return 0;
}
