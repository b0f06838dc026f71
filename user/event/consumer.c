#include "event/consumer.h"

int consumer_start(struct consumer *consumer, const struct trace_info *info, const struct catalog *catalog)
{
    return consumer->start ? consumer->start(consumer, info, catalog) : 0;
}

int consumer_consume(struct consumer *consumer, const struct event *events, size_t count)
{
    return consumer->consume && count ? consumer->consume(consumer, events, count) : 0;
}

int consumer_advance(struct consumer *consumer, uint64_t time)
{
    return consumer->advance ? consumer->advance(consumer, time) : 0;
}

static int tee_start(struct consumer *self, const struct trace_info *info, const struct catalog *catalog)
{
    vector_for_each(output, &CONTAINER_OF(self, struct tee, consumer)->outputs)
        TRY(consumer_start(*output, info, catalog));
    return 0;
}

static int tee_consume(struct consumer *self, const struct event *events, size_t count)
{
    vector_for_each(output, &CONTAINER_OF(self, struct tee, consumer)->outputs)
        TRY(consumer_consume(*output, events, count));
    return 0;
}

static int tee_advance(struct consumer *self, uint64_t time)
{
    vector_for_each(output, &CONTAINER_OF(self, struct tee, consumer)->outputs)
        TRY(consumer_advance(*output, time));
    return 0;
}

void tee_init(struct tee *tee)
{
    *tee = (struct tee){.consumer = {tee_start, tee_consume, tee_advance}};
}

void tee_deinit(struct tee *tee)
{
    vector_free(&tee->outputs);
}

void tee_add(struct tee *tee, struct consumer *output)
{
    vector_push(&tee->outputs, output);
}
