/* Single numbers and booleans as text, in any locale. Elements need not be aligned. */
#pragma once

#include "varhold/dtype.h"

#define VH_MAX_ELEMENT_BYTES 16

typedef struct vh_element_text {
    char text[80];
} vh_element_text;

/**
 * Text from which vh_element_parse() gets the same bits, as Python spells it: "0.1", "1e+20",
 * "1.0-2.0j", "-inf", "true". A NaN other than the usual one shows its fraction: "nan(0x1)".
 */
vh_element_text vh_element_format(vh_dtype dtype, const void *element);

/** Floats round to the nearest. Anything else that the type cannot hold is an error. */
VH_NODISCARD vh_status vh_element_parse(vh_dtype dtype, const char *text, void *out);

/** The first of bool, int64, uint64, float64, complex128 and string that holds `text`. */
vh_dtype vh_element_guess(const char *text);

/** Widens the guess `*dtype`, at first VH_NO_DTYPE. Gives false if the two kinds do not mix. */
bool vh_element_widen(vh_dtype *dtype, vh_dtype other);

/** The type of a complex type's parts; any other type is its own. */
vh_dtype vh_element_part_dtype(vh_dtype dtype);

/** The nearest double to a boolean or a real number. */
double vh_element_to_double(vh_dtype dtype, const void *element);

/** The fewest significant digits, about, that tell a finite float from its neighbours. */
int vh_element_digits(vh_dtype dtype, double value);

/** printf's conversion 'e', 'f' or 'g'. */
vh_element_text vh_format_double(char conversion, int precision, double value);
