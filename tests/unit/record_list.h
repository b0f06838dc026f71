/* A decoder that is fed made-up records, and whose events are compared as text. */
#pragma once

#include "decode/decoder.h"
#include "unit.h"

enum {
    SLOT = 3,
    PID = 100,
    MAX_PROBES = 8,
    BAD_ADDRESS = 13 /* the one at which no string can be read */
};

struct record_list {
    struct catalog *catalog;
    struct sideband *sideband;
    struct decoder *decoder;
    struct probe probes[MAX_PROBES]; /* by site */
    struct step_sources sources;
    /* Private. */
    struct trace_info info;
    struct code_lookup lookup;
    struct consumer consumer;
    char text[4096];
};

/* For cmocka. The state is a record_list with no process. */
int record_list_set_up(void **state);
int record_list_tear_down(void **state);
#define WITH_RECORD_LIST(test)                                                                               \
    cmocka_unit_test_setup_teardown(test, record_list_set_up, record_list_tear_down)

/* Each reading is later than the last. The side band uses it too. */
uint64_t record_list_clock(void);
/* The start of a record of the process in SLOT, dated now. */
struct record record_of(uint32_t tid, enum record_type type, uint8_t flags);
/* Starts that process with threads PID, PID + 1 and so on, and drops the events of that. */
struct process_key record_list_start_process(struct record_list *list, enum arrival arrival,
                                             uint32_t thread_count);

/* The arguments after the type are the fields of that struct. */
#define FEED(list, type, ...)                                                                                \
    decoder_add_record((list)->decoder, (const struct record *)&(struct type){__VA_ARGS__})

/* The events since the last call, each as "PID/TID what", joined by "; ". */
const char *record_list_events(struct record_list *list);
#define assert_events(list, expected) assert_string_equal(record_list_events(list), expected)
