/* The order in which names are listed. */
#pragma once

#include <string.h>

/** For sorting an array of strings, or of structs that start with one. */
static inline int vh_compare_texts_at(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}
