typedef double real;
#define LOOP_TABLE vh_float64_loops

#include "paramserver/rules/loops.h"
