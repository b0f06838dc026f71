/* The process can change a report as we read it, so each part is copied before it is looked at. */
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
static uint64_t reference_of(const struct hook_report *report)
{
    return report->stack & ~STACK_COPY_BIT;
}

__attribute__((noinline)) static void pass_stack(const struct hook_report *report, const void *addresses,
                                                 struct record head, hook_record_handler handler, void *context)
{
    uint32_t depth = (uint32_t)((report->length - sizeof(*report)) / sizeof(uint64_t));
    struct stack_record record = {head, reference_of(report), report->address,
                                  MIN(depth, (uint32_t)HOOK_MAX_DEPTH)};
    record.record.type = RECORD_STACK;
    record.record.flags = report->record_flags & STACK_WHOLE;
    copy(record.addresses, addresses, record.depth * sizeof(uint64_t));
    handler(context, &record.record);
}

static bool pass_marker(const struct hook_marker_report *shared, uint32_t length, struct record head,
                        hook_record_handler handler, void *context)
{
    struct hook_marker_report report;
    if (length < sizeof(report))
        return false;
    copy(&report, shared, sizeof(report));
    size_t first = report.text_lengths[0], second = report.text_lengths[1];
    if (first > REPORT_TEXT_SIZE || second > REPORT_TEXT_SIZE || sizeof(report) + first + second > length)
        return false;
    head.type = RECORD_REPORT;
    head.flags = REPORT_FROM_HOOK | REPORT_LACKS_COUNTERS | (report.ends.top & 1 ? REPORT_ON_MAIN_STACK : 0);
    struct {
        struct report_record record;
        char texts[2 * REPORT_TEXT_SIZE];
    } whole;
    whole.record = (struct report_record){head,
                                          report.site,
                                          {(__u16)first, (__u16)second},
                                          report.sp,
                                          report.ends.top & ~1ULL,
                                          .values = {[HOOK_MARKER_VALUES - 1] = report.last_value,
                                                     [REPORT_STACK_END] = report.ends.end,
                                                     [REPORT_LAST_ADDRESS] = report.ends.last_address}};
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
    const size_t shortest = offsetof(struct hook_report, sp);
    struct hook_report report = {0};
    copy(&report, shared, shortest);
    if (report.length > left || report.length % 8 ||
        (report.length < sizeof(report) && (report.length != shortest || report.kind != HOOK_FREE)))
        return 0;
    if (report.kind == HOOK_MARKER)
        return pass_marker((const void *)shared, report.length, head, handler, context) ? report.length : 0;
    if (report.length != shortest)
        copy(&report.sp, &shared->sp, sizeof(report) - shortest);
    if (report.kind == HOOK_STACK) {
        pass_stack(&report, shared + 1, head, handler, context);
        return report.length;
    }
    head.type = RECORD_HOOK;
    head.flags = (uint8_t)(report.record_flags & ~ALLOC_WEIGHED);
    struct hook_record record = {
        {head, report.address, report.size, 0, reference_of(&report), report.sp, report.stack_end}, report.kind};
    handler(context, &record.call.record);
    return report.length;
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
