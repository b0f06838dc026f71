#include "export/event_lines.h"
#include "export/export.h"

static int write_ndjson(struct export_source *source, FILE *out)
{
    GUARD(event_lines_destroy)
    struct event_lines *lines = event_lines_create(out, (struct event_lines_options){.json = true});
    TRY(export_replay(source, event_lines_observer(lines)));
    /* The caller finds a failed write in the stream. */
    event_lines_flush(lines);
    return 0;
}

static const struct export_format format = {"ndjson", 80, "Every event, as one JSON object a line", false,
                                            write_ndjson};
REGISTER(exports, format);
