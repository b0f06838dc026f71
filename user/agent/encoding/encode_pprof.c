#include <math.h>

#include "agent/encoding/encode.h"
#include "base/gzip.h"

int encode_pprof(const struct batch *batch, const struct profile *profile, bool with_labels,
                 struct encoded *out)
{
    const struct profile_format *format = &profile_formats[profile->kind];
    struct pprof_header header = {.sample_types = format->values,
                                  .sample_type_count = profile_value_count(profile),
                                  .period_type = format->period,
                                  .period = profile->period,
                                  .start_epoch_ns = batch->start_epoch_ns,
                                  .duration_ns = batch->duration_ns};
    GUARD(pprof_builder_destroy)
    struct pprof_builder *builder = pprof_builder_create(batch->catalog, &header);
    AUTO_FREE char *caveat = profile_caveat(batch, profile);
    if (caveat)
        pprof_builder_add_comment(builder, caveat);
    AUTO_FREE char *note = profile_note(profile, 0, header.sample_type_count);
    if (note)
        pprof_builder_add_comment(builder, note);

    size_t label_count = 1 + (with_labels ? profile->labels->list.count : 0);
    AUTO_FREE struct pprof_label *labels = xcalloc(label_count, sizeof(*labels));
    for (size_t i = 1; i < label_count; i++) {
        const struct label *label = &profile->labels->list.items[i - 1];
        labels[i] = (struct pprof_label){label->name, label->value};
    }
    vector_for_each(sample, &profile->samples) {
        int64_t values[PROFILE_MAX_VALUES];
        for (size_t i = 0; i < PROFILE_MAX_VALUES; i++)
            values[i] = llround(sample->values[i]);
        labels[0] = (struct pprof_label){LABEL_STEP, catalog_string(batch->catalog, sample->step)};
        pprof_builder_add(builder, sample->stack, values, labels, label_count);
    }
    TRY(pprof_builder_finish(builder, &out->bytes, &out->size));
    out->plain_size = gzip_plain_size(out->bytes, out->size);
    out->profile_count = 1;
    return 0;
}
