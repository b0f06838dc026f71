/* The hits of hooked markers. abi/hook_markers.h explains them. */
#include "inprocess/hooks/stub.h"

/* With its NUL; or 0 unless it is sure to be readable. A program may give a marker any pointer. */
static inline uint32_t text_size(struct hook_thread *thread, const struct hook_marker_site *site, uint64_t sp,
                                 uint64_t text)
{
    uint64_t end = site->constants_end;
    if (text < site->constants_start || text >= end)
        end = text >= sp - HOOK_RED_ZONE ? threads_stack_top(thread, sp) : 0;
    for (uint32_t size = 0; text < end && size < end - text && size < REPORT_TEXT_SIZE;)
        if (!((const char *)text)[size++])
            return size;
    return 0;
}

static inline bool find_place(uint64_t key, struct hook_stack_ends *ends)
{
    const volatile struct hook_place *ways = &hook_pool.places[hook_place_index(key)];
    for (int i = 0; i < HOOK_PLACE_WAYS; i++) {
        *ends = (struct hook_stack_ends){ways[i].ends.end, ways[i].ends.last_address, ways[i].ends.top};
        if (ways[i].check == hook_place_check(key, ends))
            return true;
    }
    return false;
}

static inline bool write_hit(struct hook_thread *thread, const struct hook_marker_site *site,
                             struct hook_marker_hit *hit)
{
    uint32_t sizes[2] = {0};
    for (unsigned i = 0; i < 2; i++)
        if (site->texts >> i & 1 && hit->values[i] &&
            !(sizes[i] = text_size(thread, site, hit->sp, hit->values[i])))
            return false;
    struct hook_stack_ends ends;
    uint64_t key = hook_mix(hook_mix(hit->sp ^ SETTING(rule_salt)) + (thread->pointer ^ hit->ip << 16));
    if (!find_place(key, &ends)) {
        hit->place_key = key;
        return false;
    }
    uint32_t length = (uint32_t)(sizeof(struct hook_marker_report) + sizes[0] + sizes[1] + 7) & ~7U;
    struct hook_marker_report *report = (struct hook_marker_report *)chunks_reserve(thread, length);
    if (!report)
        return false;
    *report = (struct hook_marker_report){
        HOOK_MARKER,  .sp = hit->sp,      .last_value = hit->values[HOOK_MARKER_VALUES - 1],
        .ends = ends, .site = site->site, .text_lengths = {(__u16)sizes[0], (__u16)sizes[1]}};
    char *copy = (char *)(report + 1);
    for (unsigned i = 0; i < 2; i++)
        for (uint32_t offset = 0; offset < sizes[i]; offset++)
            *copy++ = ((const volatile char *)hit->values[i])[offset];
    chunks_publish(thread, (struct hook_report *)report, length);
    return true;
}

void markers_on_hit(const struct hook_marker_frame *frame, uint64_t fp)
{
    if (!SETTING(token))
        return;
    const struct hook_marker_site *site = frame->site;
    struct hook_marker_hit hit = {
        .ip = site->address, .sp = (uint64_t)(frame + 1), .fp = fp, .site = site->site, .texts = site->texts};
    for (unsigned i = 0; i < HOOK_MARKER_VALUES; i++)
        hit.values[i] = site->stack_pointers >> i & 1 ? hit.sp : frame->values[i];
    struct hook_thread *thread = threads_find_own();
    if (chunks_enter(thread, marker_trap)) {
        bool is_written = write_hit(thread, site, &hit);
        chunks_leave(thread);
        if (is_written)
            return;
    }
    marker_trap(
        &(struct hook_report){HOOK_MARKER, .flags = chunks_wake_flag(thread), .address = (uint64_t)&hit});
}
