#include "export/analyse.h"

struct analysis *export_analyse(struct export_source *source, struct observer *observer)
{
    struct analysis_options options = {.filter = source->filter, .observer = observer};
    GUARD(analysis_destroy) struct analysis *analysis = analysis_create(&options);
    if (export_replay(source, analysis_consumer(analysis)) < 0 || analysis_finish(analysis) < 0)
        return NULL;
    return TAKE(analysis);
}
