/* Turns what hooks write to a ring into the records that BPF would have sent. None of it is trusted. */
#pragma once

#include <stdint.h>

#include "abi/hook_rings.h"

/* Each is a RECORD_HOOK, a RECORD_REPORT or a RECORD_STACK, and valid only during the call. */
typedef void (*hook_record_handler)(void *context, const struct record *record);

/*
 * `left` bytes have been published from the report on, and `head` tells whose it is, and when. Returns its
 * length, or 0 if it makes no sense.
 */
uint32_t hook_reports_pass(const struct hook_report *shared, uint32_t left, struct record head,
                           hook_record_handler handler, void *context);
/* Lets later hits at the record's place go through a ring; see abi/hook_markers.h. */
void hook_reports_teach_place(struct hook_pool *pool, const struct report_record *record);
