#include "decode/hit_labels.h"

#include "abi/step_reports.h"

#define UNREADABLE "(unreadable)"

enum {
    NAME_BIT = 1 << 0,
    DETAIL_BIT = 1 << 1
};

/* Under a wrong name, a step is missing from its true kind, and any kind of its source may be that one. */
static void warn(const struct decoded_process *process, const struct probe *probe, unsigned unread)
{
    string_id source = process->description.sources->names[probe->site.group];
    const char *name = catalog_string(process->decoding->catalog, source);
    struct sideband *sideband = process->decoding->sideband;
    if (probe->role == ROLE_PLAN) {
        sideband_warn(sideband, WARN_ONLY, "The figures of some plans of '%s' could not be read.", name);
        return;
    }
    if (unread & DETAIL_BIT)
        sideband_warn(sideband, WARN_ONLY,
                      "The ids of some steps of '%s' could not be read, and are shown as " UNREADABLE ".",
                      name);
    if (!(unread & NAME_BIT))
        return;
    char text[1024];
    snprintf(
        text, sizeof(text),
        "The names of some steps of '%.256s' could not be read, so they count as " UNREADABLE
        " and are missing from their own kinds. A pointer on the way to the name was null or invalid, or "
        "its page was not in memory.%s",
        name, probe->site.group == GROUP_MARKERS || probe->label ? "" : " Check --step-name.");
    sideband_warn_of_steps(sideband, WARN_STEPS, source, NULL, text);
}

void hit_labels_read(const struct decoded_process *process, const struct probe *probe,
                     const struct report_record *record, struct probe_labels *labels)
{
    struct probe_hit hit = {0};
    memcpy(hit.values, record->values, REPORT_OPERAND_COUNT * sizeof(*hit.values));
    unsigned unread = record->record.flags & REPORT_UNREAD_OPERANDS;
    char fetched[2][PROBE_TEXT_SIZE];
    /* BPF sends each text after the record, unless its page was not in memory. */
    const char *sent = (const char *)(record + 1);
    for (size_t i = 0; i < ARRAY_SIZE(hit.texts); i++) {
        if (!probe->site.operands[i].is_string)
            continue;
        if (record->text_lengths[i])
            hit.texts[i] = sent;
        else if (hit.values[i] && process_read_string(process, hit.values[i], fetched[i], PROBE_TEXT_SIZE))
            hit.texts[i] = fetched[i];
        /* A null pointer is how a program gives no id, and how a marker gives no kind. */
        else if (hit.values[i] || (i == 0 && probe->site.group != GROUP_MARKERS))
            unread |= 1U << i;
        sent += record->text_lengths[i];
    }
    probe_label(probe, &hit, labels);
    if (!unread)
        return;
    /* A runtime may make both of a plan's labels from any of its operands. */
    bool is_runtimes_plan = probe->role == ROLE_PLAN && probe->label;
    if (unread & NAME_BIT && !is_runtimes_plan)
        strcpy(labels->name, UNREADABLE);
    if (unread & DETAIL_BIT || is_runtimes_plan)
        strcpy(labels->detail, UNREADABLE);
    warn(process, probe, unread);
}
