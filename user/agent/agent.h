/* The daemon. */
#pragma once

/* Runs until SIGTERM or SIGINT. `host` may be NULL; else it overrides the configuration's. */
int agent_run(const char *config_path, const char *host);
