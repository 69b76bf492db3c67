typedef float real;
#define LOOP_TABLE vh_float32_loops

#include "paramserver/rules/loops.h"
