#include "agent/destination.h"

#include <ctype.h>
#include <inttypes.h>
#include <pthread.h>
#include <zlib.h>

#include "agent/push.h"
#include "agent/requests.h"
#include "agent/spool.h"
#include "base/clock.h"
#include "base/log.h"

#define FIRST_BACKOFF_NS (500 * NS_PER_MS)
#define LONGEST_BACKOFF_NS (30 * NS_PER_S)
#define WARNING_GAP_NS (60 * NS_PER_S)

struct destination {
    const struct destination_config *settings;
    const struct protocol *protocol; /* NULL for files */
    struct request_sink sink;
    struct push *push;
    pthread_t sender;
    bool has_sender;

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t changed;
    struct spool spool;
    struct destination_counts counts;
    bool is_stopping, is_sending;
    uint64_t evicted_in_flight; /* profiles that left the spool during their own push */
    uint64_t backoff_ns, next_push_time;
    uint64_t quiet_until[DROP_CAUSE_COUNT + 1];
};

/* Once a minute for each topic: a drop's cause, or DROP_CAUSE_COUNT for a failed push. */
static void warn(struct destination *destination, unsigned topic, const char *what, const char *why)
{
    uint64_t now = clock_now_ns();
    if (now < destination->quiet_until[topic])
        return;
    destination->quiet_until[topic] = now + WARNING_GAP_NS;
    log_warning("destination %s: %s: %s", destination->settings->section.name, what, why);
}

static void drop(struct destination *destination, enum drop_cause cause, uint64_t profiles, const char *why)
{
    destination->counts.dropped_profiles[cause] += profiles;
    warn(destination, cause, "profiles were dropped", why);
}

/* A request's tag is the number of its profiles, and a checksum that shows what a power cut damaged. */
static char *request_tag(uint64_t profiles, const void *bytes, size_t size)
{
    return xasprintf("%" PRIu64 "-%08lx.", profiles, crc32_z(0, bytes, size));
}

static uint64_t oldest_profile_count(const struct destination *destination)
{
    return strtoull(spool_tag(destination->spool.entries.items), NULL, 10);
}

static void spool_request(struct request_sink *sink, const struct encoded *request, size_t profile_count)
{
    struct destination *destination = CONTAINER_OF(sink, struct destination, sink);
    AUTO_FREE char *tag = request ? request_tag(profile_count, request->bytes, request->size) : NULL;
    pthread_mutex_lock(&destination->lock);
    if (!request)
        drop(destination, DROP_TOO_LARGE, profile_count, error_message());
    else if (spool_add(&destination->spool, tag, request->bytes, request->size) < 0)
        warn(destination, DROP_DISK_ERROR, "requests wait in memory", error_message());
    while (destination->spool.entries.count > 1 && spool_is_too_full(&destination->spool)) {
        if (destination->is_sending && !destination->evicted_in_flight)
            destination->evicted_in_flight = oldest_profile_count(destination);
        else
            drop(destination, DROP_SPOOL_FULL, oldest_profile_count(destination), "the spool is full");
        spool_remove(&destination->spool, 0);
    }
    pthread_cond_broadcast(&destination->changed);
    pthread_mutex_unlock(&destination->lock);
}

/* Returns the bytes, or drops the request. */
static void *load_oldest(struct destination *destination, size_t *size)
{
    const struct spool_entry *entry = destination->spool.entries.items;
    uint64_t profiles = oldest_profile_count(destination);
    AUTO_FREE void *bytes = spool_read_oldest(&destination->spool, size);
    AUTO_FREE char *tag = bytes ? request_tag(profiles, bytes, *size) : NULL;
    unsigned most_age = destination->protocol->most_age_s;
    if (!bytes || strncmp(spool_tag(entry), tag, strlen(tag)) != 0)
        drop(destination, DROP_DAMAGED, profiles, bytes ? "a file in the spool is damaged" : error_message());
    else if (most_age && time(NULL) - entry->written > most_age)
        drop(destination, DROP_EXPIRED, profiles, "they are older than the receiver allows");
    else
        return TAKE(bytes);
    spool_remove(&destination->spool, 0);
    return NULL;
}

/* At random between a half and the whole, so that a fleet does not come back all at once. */
static void back_off(struct destination *destination, const struct push_result *result)
{
    uint64_t backoff = MIN(MAX(destination->backoff_ns * 2, FIRST_BACKOFF_NS), LONGEST_BACKOFF_NS);
    uint64_t jitter = arc4random_uniform(backoff / 2 / NS_PER_MS) * NS_PER_MS;
    destination->backoff_ns = backoff;
    destination->next_push_time = clock_now_ns() + MAX(backoff / 2, result->retry_after_ns) + jitter;
    warn(destination, DROP_CAUSE_COUNT, "a push failed, and will be tried again", result->problem);
}

static void settle(struct destination *destination, const struct push_result *result, uint64_t profiles,
                   size_t size)
{
    destination->counts.failed_pushes += result->verdict != PUSH_ACCEPTED;
    if (result->verdict == PUSH_RETRY) {
        back_off(destination, result);
        if (destination->evicted_in_flight)
            drop(destination, DROP_SPOOL_FULL, profiles, "the spool is full");
        return;
    }
    uint64_t refused = result->verdict == PUSH_REFUSED ? profiles : MIN(result->rejected_profiles, profiles);
    if (refused)
        drop(destination, DROP_REFUSED, refused, result->problem);
    else if (*result->problem)
        warn(destination, DROP_CAUSE_COUNT, "the receiver remarks", result->problem);
    if (destination->backoff_ns && result->verdict == PUSH_ACCEPTED)
        log_info("destination %s takes profiles again", destination->settings->section.name);
    destination->backoff_ns = 0;
    destination->counts.sent_profiles += profiles - refused;
    destination->counts.sent_bytes += result->verdict == PUSH_ACCEPTED ? size : 0;
    if (!destination->evicted_in_flight)
        spool_remove(&destination->spool, 0);
}

static void send_oldest(struct destination *destination)
{
    uint64_t profiles = oldest_profile_count(destination);
    size_t size;
    AUTO_FREE void *bytes = load_oldest(destination, &size);
    if (!bytes)
        return;
    destination->is_sending = true;
    pthread_mutex_unlock(&destination->lock);
    struct push_result result = push_send(destination->push, bytes, size);
    pthread_mutex_lock(&destination->lock);
    settle(destination, &result, profiles, size);
    destination->is_sending = false;
    destination->evicted_in_flight = 0;
}

static void wait_until(struct destination *destination, uint64_t time)
{
    struct timespec until = {(time_t)(time / NS_PER_S), (long)(time % NS_PER_S)};
    pthread_cond_clockwait(&destination->changed, &destination->lock, CLOCK_MONOTONIC, &until);
}

static bool can_send(const struct destination *destination)
{
    return destination->spool.entries.count && clock_now_ns() >= destination->next_push_time;
}

static void *run_sender(void *context)
{
    struct destination *destination = context;
    pthread_mutex_lock(&destination->lock);
    while (!destination->is_stopping) {
        if (can_send(destination)) {
            send_oldest(destination);
            pthread_cond_broadcast(&destination->changed);
        } else if (destination->spool.entries.count) {
            wait_until(destination, destination->next_push_time);
        } else {
            pthread_cond_wait(&destination->changed, &destination->lock);
        }
    }
    pthread_mutex_unlock(&destination->lock);
    return NULL;
}

static char *file_tag(const struct batch *batch, const struct profile *profile)
{
    char date[32];
    time_t start = (time_t)(batch->start_epoch_ns / NS_PER_S);
    strftime(date, sizeof(date), "%Y%m%dT%H%M%SZ", gmtime_r(&start, &(struct tm){0}));
    char *tag = xasprintf("%s-%.64s-%s", date, labels_get(profile->labels, LABEL_SERVICE),
                          profile_formats[profile->kind].name);
    for (char *at = tag; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(".-", *at))
            *at = '_';
    return tag;
}

static int write_file(struct destination *destination, const struct batch *batch,
                      const struct profile *profile)
{
    struct encoded pprof;
    TRY(encode_pprof(batch, profile, true, &pprof));
    AUTO_FREE uint8_t *bytes = pprof.bytes;
    AUTO_FREE char *tag = file_tag(batch, profile);
    struct spool *folder = &destination->spool;
    int result = spool_add(folder, tag, bytes, pprof.size);
    if (result < 0) {
        spool_remove(folder, folder->entries.count - 1);
        return result;
    }
    while (folder->entries.count > 1 && spool_is_too_full(folder))
        spool_remove(folder, 0);
    destination->counts.sent_profiles++;
    destination->counts.sent_bytes += pprof.size;
    return 0;
}

void destination_submit(struct destination *destination, const struct batch *batch)
{
    if (destination->protocol) {
        requests_encode(destination->protocol, batch, destination->settings->max_request, &destination->sink);
        return;
    }
    vector_for_each(profile, &batch->profiles)
        if (write_file(destination, batch, profile) < 0)
            drop(destination, DROP_DISK_ERROR, 1, error_message());
}

struct destination_counts destination_counts(struct destination *destination)
{
    pthread_mutex_lock(&destination->lock);
    struct destination_counts counts = destination->counts;
    counts.waiting_requests = destination->protocol ? destination->spool.entries.count : 0;
    counts.disk_bytes = destination->spool.used;
    pthread_mutex_unlock(&destination->lock);
    return counts;
}

static char *folder_of(const struct config *config, const struct destination_config *settings)
{
    if (settings->type == DESTINATION_FILES)
        return xstrdup(settings->directory.path);
    return xasprintf("%s/spool/%s.%s", config->state_dir.path, settings->section.name,
                     destination_type_names[settings->type]);
}

int destination_prepare(const struct config *config, const struct destination_config *settings)
{
    AUTO_FREE char *folder = folder_of(config, settings);
    return spool_make_folder(folder);
}

static int start(struct destination *destination, const struct config *config)
{
    const struct destination_config *settings = destination->settings;
    AUTO_FREE char *folder = folder_of(config, settings);
    bool is_files = settings->type == DESTINATION_FILES;
    TRY(spool_init(&destination->spool, folder, is_files ? ".pb.gz" : "request", settings->max_disk));
    if (is_files)
        return 0;
    destination->protocol = settings->type == DESTINATION_OTLP ? &otlp_protocol : &pyroscope_protocol;
    destination->push = push_create(settings, destination->protocol);
    if (!destination->push)
        return -ENOMEM;
    errno = pthread_create(&destination->sender, NULL, run_sender, destination);
    destination->has_sender = !errno;
    return destination->has_sender ? 0 : fail_errno("cannot start a thread");
}

struct destination *destination_create(const struct config *config, const struct destination_config *settings)
{
    struct destination *destination = NEW(struct destination);
    destination->settings = settings;
    destination->sink.take = spool_request;
    pthread_mutex_init(&destination->lock, NULL);
    pthread_cond_init(&destination->changed, NULL);
    if (start(destination, config) == 0)
        return destination;
    destination_destroy(destination, 0);
    return NULL;
}

static void stop_sender(struct destination *destination, uint64_t deadline)
{
    pthread_mutex_lock(&destination->lock);
    while (can_send(destination) && clock_now_ns() < deadline)
        wait_until(destination, deadline);
    destination->is_stopping = true;
    destination->quiet_until[DROP_CAUSE_COUNT] = UINT64_MAX;
    pthread_cond_broadcast(&destination->changed);
    pthread_mutex_unlock(&destination->lock);
    push_cancel(destination->push);
    pthread_join(destination->sender, NULL);

    size_t unwritten = 0, waiting = destination->spool.entries.count;
    vector_for_each(entry, &destination->spool.entries)
        unwritten += entry->unwritten != NULL;
    if (waiting)
        log_info("destination %s: %zu requests wait in the spool, and %zu that the disk refused are lost",
                 destination->settings->section.name, waiting - unwritten, unwritten);
}

void destination_destroy(struct destination *destination, uint64_t deadline)
{
    if (!destination)
        return;
    if (destination->has_sender)
        stop_sender(destination, deadline);
    push_destroy(destination->push);
    spool_deinit(&destination->spool);
    pthread_cond_destroy(&destination->changed);
    pthread_mutex_destroy(&destination->lock);
    free(destination);
}
