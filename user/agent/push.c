#include "agent/push.h"

#include <curl/curl.h>
#include <stdatomic.h>

#include "agent/small_file.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/version.h"

enum {
    REPLY_LIMIT = 16384,
    LONGEST_RETRY_AFTER_S = 3600
};

struct push {
    const struct destination_config *config;
    const struct protocol *protocol;
    CURLM *driver; /* only so that a transfer can be interrupted */
    CURL *curl;
    atomic_bool is_cancelled;
    char error[CURL_ERROR_SIZE];
    char reply[REPLY_LIMIT + 1];
    size_t reply_size;
};

DEFINE_GUARD(struct curl_slist *, curl_slist_free_all)

static size_t keep_reply(const char *bytes, size_t unit, size_t count, void *context)
{
    struct push *push = context;
    size_t kept = MIN(unit * count, REPLY_LIMIT - push->reply_size);
    memcpy(push->reply + push->reply_size, bytes, kept);
    push->reply_size += kept;
    return unit * count;
}

/* The url is the server's, unless it already ends with the protocol's path. */
static char *endpoint(const char *url, const char *path)
{
    size_t length = strlen(url);
    while (url[length - 1] == '/')
        length--;
    AUTO_FREE char *base = xstrndup(url, length);
    return xasprintf("%s%s", base, text_ends_with(base, path) ? "" : path);
}

struct push *push_create(const struct destination_config *config, const struct protocol *protocol)
{
    struct push *push = NEW(struct push);
    push->config = config;
    push->protocol = protocol;
    push->driver = curl_multi_init();
    CURL *curl = push->curl = curl_easy_init();
    if (!push->driver || !curl) {
        push_destroy(push);
        return fail(NULL, "libcurl could not start");
    }
    AUTO_FREE char *url = endpoint(config->url, protocol->path);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 0L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(config->timeout_ns / NS_PER_MS));
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "heapstep-agent/" HEAPSTEP_VERSION);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, push->error);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, push);
    curl_easy_setopt(curl, CURLOPT_USERNAME, config->username);
    if (config->ca_file.path) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, config->ca_file.path);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    return push;
}

void push_destroy(struct push *push)
{
    if (!push)
        return;
    curl_easy_cleanup(push->curl);
    curl_multi_cleanup(push->driver);
    free(push);
}

void push_cancel(struct push *push)
{
    push->is_cancelled = true;
    curl_multi_wakeup(push->driver);
}

static struct curl_slist *add_header(struct curl_slist *list, const char *start, const char *value)
{
    AUTO_FREE char *line = value ? xasprintf("%s%s", start, value) : NULL;
    return line ? curl_slist_append(list, line) : list;
}

static CURLcode transfer(struct push *push)
{
    curl_multi_add_handle(push->driver, push->curl);
    int running = 1, queued;
    while (!push->is_cancelled && curl_multi_perform(push->driver, &running) == CURLM_OK && running)
        curl_multi_poll(push->driver, NULL, 0, 1000, NULL);
    const CURLMsg *message = curl_multi_info_read(push->driver, &queued);
    CURLcode code = message ? message->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(push->driver, push->curl);
    return code;
}

static CURLcode post(struct push *push, const void *body, size_t size, const char *secret)
{
    const struct destination_config *config = push->config;
    GUARD(curl_slist_free_all) struct curl_slist *headers = add_header(NULL, "Expect:", "");
    headers = add_header(headers, "Content-Type: ", push->protocol->content_type);
    headers = add_header(headers, "Content-Encoding: ", push->protocol->is_gzipped ? "gzip" : NULL);
    headers = add_header(headers, "X-Scope-OrgID: ", config->tenant);
    headers = add_header(headers, "Authorization: Bearer ", config->token_file.path ? secret : NULL);
    curl_easy_setopt(push->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(push->curl, CURLOPT_PASSWORD, config->username ? secret : NULL);
    curl_easy_setopt(push->curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(push->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    push->reply_size = 0;
    CURLcode code = transfer(push);
    push->reply[push->reply_size] = '\0';
    return code;
}

/* A server may echo the request's headers. */
static const char *without_secret(const char *reason, const char *secret)
{
    if (secret && (strstr(reason, secret) || strcasestr(reason, "Basic ") || strcasestr(reason, "Bearer ")))
        return "(its reply is withheld, as it may hold credentials)";
    return reason;
}

static struct push_result judge(struct push *push, const char *secret)
{
    long status = 0;
    curl_off_t retry_after = 0;
    curl_easy_getinfo(push->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(push->curl, CURLINFO_RETRY_AFTER, &retry_after);
    const struct protocol *protocol = push->protocol;
    bool is_success = status / 100 == 2;
    struct push_result result = {.verdict = is_success                       ? PUSH_ACCEPTED
                                            : protocol->is_retryable(status) ? PUSH_RETRY
                                                                             : PUSH_REFUSED,
                                 .retry_after_ns =
                                     MIN(MAX(retry_after, 0), LONGEST_RETRY_AFTER_S) * NS_PER_S};

    AUTO_FREE char *given = NULL;
    if (protocol->read_reply)
        result.rejected_profiles =
            protocol->read_reply((const uint8_t *)push->reply, push->reply_size, is_success, &given);
    const char *reason = without_secret(given ?: is_success ? "" : push->reply, secret);
    if (status / 100 == 3)
        reason = "redirects are not followed; set url to the final address";
    if (!is_success || result.rejected_profiles || *reason)
        snprintf(result.problem, sizeof(result.problem), "HTTP %ld%s%s%.*s", status,
                 result.rejected_profiles ? ", a partial success" : "", *reason ? ": " : "",
                 (int)strcspn(reason, "\r\n"), reason);
    return result;
}

struct push_result push_send(struct push *push, const void *body, size_t size)
{
    struct push_result failure = {.verdict = PUSH_RETRY};
    const char *secret_path = push->config->token_file.path ?: push->config->password_file.path;
    AUTO_FREE char *secret = secret_path ? small_file_read_secret(secret_path) : NULL;
    if (secret_path && !secret) {
        snprintf(failure.problem, sizeof(failure.problem), "%s", error_message());
        return failure;
    }
    CURLcode code = post(push, body, size, secret);
    if (code == CURLE_OK)
        return judge(push, secret);
    snprintf(failure.problem, sizeof(failure.problem), "%s",
             *push->error ? push->error : curl_easy_strerror(code));
    return failure;
}
