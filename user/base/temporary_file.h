#pragma once

/* The descriptor of a new file in TMPDIR that has no name, or a negative errno. */
int temporary_file_open(void);
