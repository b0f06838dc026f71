#include "report/json/regions.h"

#include "figures/memory.h"
#include "report/json/values.h"

json_object *json_regions_partial(struct figure_coverage coverage)
{
    AUTO_FREE char *text = coverage_text(&coverage);
    if (!text)
        return NULL;
    json_object *partial = json_object_new_object();
    JSON_ADD(partial, "regions", json_text(text));
    return partial;
}

void json_regions_put(struct json_stream *stream, const struct results *results)
{
    struct figure_coverage coverage = coverage_of_regions(results);
    if (!coverage.is_measured) {
        json_stream_put(stream, "regions", NULL);
        return;
    }
    json_object *partial = json_regions_partial(coverage);
    if (partial)
        json_stream_put(stream, "partial", partial);
    json_stream_open(stream, "regions", '[');
    vector_for_each(region, &results->regions) {
        json_object *object = json_site(results, region->stack);
        JSON_ADD(object, "by_allocator",
                 JSON_IF(region->owner != OWNER_UNKNOWN, JSON_FLAG(region->owner == OWNER_ALLOCATOR)));
        JSON_ADD(object, "calls", JSON_COUNT(region->calls));
        JSON_ADD(object, "mapped_bytes", JSON_COUNT(region->mapped_bytes));
        JSON_ADD(object, "live_bytes", JSON_COUNT(region->live_bytes));
        json_stream_put(stream, NULL, object);
    }
    json_stream_close(stream, ']');
}
