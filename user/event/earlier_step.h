/*
 * A step whose begin was never seen may still show in its thread's stack. It then gets an EVENT_STEP_BEGIN at
 * that moment, with this as its id. Its length is not known, so it always ends as STEP_CUT. If its function
 * has ended, a STEP_UNOPENED end comes just before that.
 */
#pragma once

#define EARLIER_STEP_ID "(began before tracing)"
