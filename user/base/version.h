#pragma once

#define HEAPSTEP_VERSION "0.1.0"
