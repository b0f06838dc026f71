/* One turn of the capture: scan the rings, update the probes, deliver the events, let held threads go. */
#pragma once

#include "capture/state.h"

int pump_open(struct capture *capture);
/* Begins the trace and starts the consumer, unless that has been done. */
int pump_start(struct capture *capture);
/* Sleeps until there is work, `wake_fd` is readable or the time is up. */
void pump_wait(struct capture *capture, int wake_fd, int timeout_ms);
/* Fails only if the consumer has. */
int pump_turn(struct capture *capture);
/* Delivers everything that is left, once the programs have been stopped. */
int pump_drain(struct capture *capture);
