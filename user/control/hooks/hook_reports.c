/* The process can change a report as we read it, so each field is read once. */
#include "control/hooks/hook_reports.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

#include "abi/step_reports.h"

static inline void copy(void *to, const void *shared, size_t size)
{
    memcpy(to, shared, size);
    __asm__ volatile("" : : : "memory");
}

/* BPF's references to copies are numbers that a report must not name. */
static uint64_t reference_of(const volatile struct hook_report *report)
{
    return report->stack & ~STACK_COPY_BIT;
}

__attribute__((noinline)) static void pass_stack(const struct hook_report *report, uint32_t length,
                                                 struct record head, hook_record_handler handler,
                                                 void *context)
{
    struct hook_stack_report stack;
    copy(&stack, report, sizeof(stack));
    uint32_t words = (uint32_t)((length - sizeof(stack)) / sizeof(uint64_t));
    uint32_t interpreted = MIN(stack.interpreted_depth, MIN(words, (uint32_t)INTERPRETED_MAX_DEPTH));
    struct stack_record record = {head,
                                  stack.reference & ~STACK_COPY_BIT,
                                  stack.image,
                                  MIN(words - interpreted, (uint32_t)HOOK_MAX_DEPTH),
                                  (uint16_t)interpreted,
                                  stack.lacks_interpreted,
                                  stack.interpreter,
                                  stack.code_salt};
    record.record.type = RECORD_STACK;
    record.record.flags = stack.record_flags & STACK_WHOLE;
    copy(record.addresses, report + 1, (record.depth + interpreted) * sizeof(uint64_t));
    handler(context, &record.record);
}

__attribute__((noinline)) static bool pass_marker(const struct hook_marker_report *shared, uint32_t length,
                                                  struct record head, hook_record_handler handler,
                                                  void *context)
{
    const volatile struct hook_marker_report *report = shared;
    if (length < sizeof(*report))
        return false;
    size_t first = report->text_lengths[0], second = report->text_lengths[1];
    if (first > REPORT_TEXT_SIZE || second > REPORT_TEXT_SIZE || sizeof(*report) + first + second > length)
        return false;
    uint64_t top = report->ends.top;
    head.type = RECORD_REPORT;
    head.flags = REPORT_FROM_HOOK | REPORT_LACKS_COUNTERS | (top & 1 ? REPORT_ON_MAIN_STACK : 0);
    struct {
        struct report_record record;
        char texts[2 * REPORT_TEXT_SIZE];
    } whole;
    whole.record =
        (struct report_record){head, .text_lengths = {(__u16)first, (__u16)second}, .stack_top = top & ~1ULL};
    whole.record.site = report->site;
    whole.record.sp = report->sp;
    whole.record.values[HOOK_MARKER_VALUES - 1] = report->last_value;
    whole.record.values[REPORT_STACK_END] = report->ends.end;
    whole.record.values[REPORT_LAST_ADDRESS] = report->ends.last_address;
    if (first + second) {
        copy(whole.texts, shared + 1, first + second);
        whole.texts[(first ?: second) - 1] = whole.texts[first + second - 1] = '\0';
    }
    handler(context, &whole.record.record);
    return true;
}

uint32_t hook_reports_pass(const struct hook_report *shared, uint32_t left, struct record head,
                           hook_record_handler handler, void *context)
{
    const volatile struct hook_report *report = shared;
    uint32_t length = report->length;
    uint8_t kind = report->kind;
    bool is_short = length == offsetof(struct hook_report, sp) && kind == HOOK_FREE;
    if (length > left || length % 8 || (length < sizeof(*report) && !is_short))
        return 0;
    if (kind == HOOK_MARKER)
        return pass_marker((const void *)shared, length, head, handler, context) ? length : 0;
    if (kind == HOOK_STACK) {
        pass_stack(shared, length, head, handler, context);
        return length;
    }
    struct hook_record record;
    record.kind = kind;
    record.call.record = head;
    record.call.record.type = RECORD_HOOK;
    record.call.record.flags = (uint8_t)(report->record_flags & ~ALLOC_WEIGHED);
    record.call.address = report->address;
    record.call.weight = 0;
    record.call.size = is_short ? 0 : report->size;
    record.call.stack = is_short ? 0 : reference_of(report);
    record.call.sp = is_short ? 0 : report->sp;
    record.call.stack_end = is_short ? 0 : report->stack_end;
    handler(context, &record.call.record);
    return length;
}

void hook_reports_teach_place(struct hook_pool *pool, const struct report_record *record)
{
    struct hook_place place = {.ends = {record->values[REPORT_STACK_END], record->values[REPORT_LAST_ADDRESS],
                                        record->stack_top | !!(record->record.flags & REPORT_ON_MAIN_STACK)}};
    place.check = hook_place_check(record->place_key, &place.ends);
    struct hook_place *ways = &pool->places[hook_place_index(record->place_key)];
    for (int i = 0; i < HOOK_PLACE_WAYS; i++)
        if (ways[i].check == place.check)
            return;
    /* The newest goes first and pushes the oldest out. */
    memmove(ways + 1, ways, (HOOK_PLACE_WAYS - 1) * sizeof(*ways));
    ways[0] = place;
}
