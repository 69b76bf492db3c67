/* Comparisons for sorting. */
#pragma once

#include <string.h>

/** -1, 0 or 1, for two numbers. */
#define VH_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/** For sorting an array of strings, or of structs that start with one. */
static inline int vh_compare_texts_at(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}
