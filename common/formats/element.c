#include "common/formats/element.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "varhold/file.h"

#define LARGEST_EXACT_INTEGER 0x1p53

/* The bits of the fraction, and the decimal digits that always survive and always suffice. */
static const struct {
    int fraction_bits, kept_digits, enough_digits;
} floats[VH_DTYPE_COUNT] = {
    [VH_FLOAT16] = {10, 1, 5},
    [VH_BFLOAT16] = {7, 1, 4},
    [VH_FLOAT32] = {23, 6, 9},
    [VH_FLOAT64] = {52, 15, 17},
};

static uint64_t load_bits(vh_dtype dtype, const void *element)
{
    uint64_t bits = 0;
    memcpy(&bits, element, vh_dtype_size(dtype));
    return bits;
}

static uint64_t sign_bit(vh_dtype dtype)
{
    return (uint64_t)1 << ((8 * vh_dtype_size(dtype) - 1) & 63);
}

static uint64_t fraction_mask(vh_dtype dtype)
{
    return ((uint64_t)1 << floats[dtype].fraction_bits) - 1;
}

static uint64_t infinity_bits(vh_dtype dtype)
{
    return (sign_bit(dtype) - 1) & ~fraction_mask(dtype);
}

static uint64_t usual_nan_fraction(vh_dtype dtype)
{
    return fraction_mask(dtype) / 2 + 1;
}

static int64_t load_signed(vh_dtype dtype, const void *element)
{
    return (int64_t)((load_bits(dtype, element) ^ sign_bit(dtype)) - sign_bit(dtype));
}

vh_dtype vh_element_part_dtype(vh_dtype dtype)
{
    return dtype == VH_COMPLEX64 ? VH_FLOAT32 : dtype == VH_COMPLEX128 ? VH_FLOAT64 : dtype;
}

double vh_element_to_double(vh_dtype dtype, const void *element)
{
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } value = {load_bits(dtype, element)};
    switch (dtype) {
    case VH_FLOAT64:
        return value.wide;
    case VH_FLOAT32:
        return value.narrow;
    case VH_FLOAT16:
        return vh_float16_to_float(value.bits);
    case VH_BFLOAT16:
        return vh_bfloat16_to_float(value.bits);
    default:
        return vh_dtype_is(dtype, VH_KIND_SIGNED) ? (double)load_signed(dtype, element)
                                                  : (double)value.bits;
    }
}

static uint64_t round_to_bits(vh_dtype dtype, double value)
{
    if (dtype == VH_FLOAT64)
        return load_bits(dtype, &value);
    float narrow = (float)value;
    if (dtype == VH_FLOAT32)
        return load_bits(dtype, &narrow);
    /* Rounding to odd first keeps the second rounding from seeing a tie that is none. */
    if (narrow != value && load_bits(VH_FLOAT32, &narrow) % 2 == 0)
        narrow = nextafterf(narrow, narrow < value ? INFINITY : -INFINITY);
    return dtype == VH_FLOAT16 ? vh_float16_from_float(narrow) : vh_bfloat16_from_float(narrow);
}

vh_element_text vh_format_double(char conversion, int precision, double value)
{
    char format[] = {'%', '.', '0' + precision / 10, '0' + precision % 10, conversion, '\0'};
    vh_element_text result;
    g_ascii_formatd(result.text, sizeof result.text, format, value);
    return result;
}

/* As "D.DDDe+XX", with no zeros at the end of the digits. */
static vh_element_text shortest(vh_dtype dtype, double value, int *digits)
{
    vh_element_text result;
    for (*digits = floats[dtype].kept_digits;; ++*digits) {
        result = vh_format_double('e', *digits - 1, value);
        if (*digits >= floats[dtype].enough_digits ||
            round_to_bits(dtype, g_ascii_strtod(result.text, NULL)) == round_to_bits(dtype, value))
            break;
    }
    char *exponent = strchr(result.text, 'e'), *end = exponent;
    for (; *digits > 1 && end[-1] == '0'; end--)
        --*digits;
    memmove(end - (end[-1] == '.'), exponent, strlen(exponent) + 1);
    return result;
}

int vh_element_digits(vh_dtype dtype, double value)
{
    int digits = 0;
    shortest(dtype, value, &digits);
    return digits;
}

static vh_element_text format_float(vh_dtype dtype, const void *element)
{
    vh_element_text result;
    double value = vh_element_to_double(dtype, element);
    if (!isfinite(value)) {
        uint64_t bits = load_bits(dtype, element), fraction = bits & fraction_mask(dtype);
        int size = sprintf(result.text, "%s%s", bits & sign_bit(dtype) ? "-" : "",
                           fraction ? "nan" : "inf");
        if (fraction && fraction != usual_nan_fraction(dtype))
            sprintf(result.text + size, "(0x%" PRIx64 ")", fraction);
        return result;
    }
    int digits = 0;
    result = shortest(dtype, value, &digits);
    int exponent = (int)strtol(strchr(result.text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        return result;
    return vh_format_double('f', MAX(digits - 1 - exponent, 1), g_ascii_strtod(result.text, NULL));
}

vh_element_text vh_element_format(vh_dtype dtype, const void *element)
{
    vh_dtype part = vh_element_part_dtype(dtype);
    vh_element_text result;
    if (dtype == VH_BOOL) {
        sprintf(result.text, "%s", load_bits(dtype, element) ? "true" : "false");
    } else if (vh_dtype_is(dtype, VH_KIND_SIGNED)) {
        sprintf(result.text, "%" PRId64, load_signed(dtype, element));
    } else if (vh_dtype_is(dtype, VH_KIND_UNSIGNED)) {
        sprintf(result.text, "%" PRIu64, load_bits(dtype, element));
    } else {
        result = format_float(part, element);
    }
    if (part != dtype) {
        vh_element_text imaginary = format_float(part, (char *)element + vh_dtype_size(part));
        g_strlcat(result.text, imaginary.text[0] == '-' ? "" : "+", sizeof result.text);
        g_strlcat(result.text, imaginary.text, sizeof result.text);
        g_strlcat(result.text, "j", sizeof result.text);
    }
    return result;
}

/* The scanners give the text after what they took, or NULL if it is no such value. */

static const char *scan_nan(vh_dtype dtype, const char *text, uint64_t *bits)
{
    uint64_t fraction = usual_nan_fraction(dtype);
    if (g_str_has_prefix(text, "(0x")) {
        char *end = NULL;
        fraction = g_ascii_strtoull(text + 1, &end, 16);
        if (*end != ')' || fraction == 0 || fraction > fraction_mask(dtype))
            return NULL;
        text = end + 1;
    }
    *bits |= infinity_bits(dtype) | fraction;
    return text;
}

static const char *scan_float(vh_dtype dtype, const char *text, uint64_t *bits)
{
    const char *body = text + (*text == '-' || *text == '+');
    if (g_ascii_strncasecmp(body, "nan", 3) == 0) {
        *bits = *text == '-' ? sign_bit(dtype) : 0;
        return scan_nan(dtype, body + 3, bits);
    }
    if (g_ascii_isspace(*body) || g_ascii_strncasecmp(body, "0x", 2) == 0)
        return NULL;
    char *end = NULL;
    *bits = round_to_bits(dtype, g_ascii_strtod(text, &end));
    bool infinite = (*bits & ~sign_bit(dtype)) == infinity_bits(dtype);
    return end == text || (infinite && g_ascii_tolower(*body) != 'i') ? NULL : end;
}

static const char *scan_complex(vh_dtype part, const char *text, uint64_t bits[2])
{
    bool bracketed = *text == '(' && strchr(text, 'j'); /* To accountants, "(3)" is -3. */
    const char *end = scan_float(part, text + bracketed, &bits[0]);
    if (end && (*end == '+' || *end == '-')) {
        end = scan_float(part, end, &bits[1]);
        end = end && *end == 'j' ? end + 1 : NULL;
    } else if (end && *end == 'j') {
        bits[1] = bits[0];
        bits[0] = 0;
        end++;
    }
    if (end && bracketed)
        return *end == ')' ? end + 1 : NULL;
    return end;
}

static const char *scan_integer(vh_dtype dtype, const char *text, uint64_t *bits)
{
    bool negative = *text == '-';
    const char *body = text + (negative || *text == '+');
    if (!g_ascii_isdigit(*body))
        return NULL;
    char *end = NULL;
    errno = 0;
    uint64_t size = g_ascii_strtoull(body, &end, 10);
    if (errno != 0)
        return NULL;
    if (*end == '.' || *end == 'e' || *end == 'E') { /* "3.0" and "1e3" are whole too. */
        double value = g_ascii_strtod(body, &end);
        if (value != floor(value) || value >= LARGEST_EXACT_INTEGER)
            return NULL;
        size = (uint64_t)value;
    }
    uint64_t largest = vh_dtype_is(dtype, VH_KIND_SIGNED) ? sign_bit(dtype) - !negative
                       : negative                         ? 0
                                                          : sign_bit(dtype) - 1 + sign_bit(dtype);
    *bits = negative ? -size : size;
    return size <= largest ? end : NULL;
}

static const char *scan_bool(const char *text, uint64_t *bits)
{
    *bits = g_ascii_strcasecmp(text, "true") == 0;
    if (*bits || g_ascii_strcasecmp(text, "false") == 0)
        return "";
    const char *end = scan_integer(VH_UINT8, text, bits);
    return *bits <= 1 ? end : NULL;
}

static bool scan(vh_dtype dtype, const char *text, uint64_t bits[2])
{
    const char *end = NULL;
    if (dtype == VH_BOOL)
        end = scan_bool(text, bits);
    else if (vh_dtype_is(dtype, VH_KINDS_INTEGER))
        end = scan_integer(dtype, text, bits);
    else if (vh_dtype_is(dtype, VH_KIND_FLOAT))
        end = scan_float(dtype, text, bits);
    else if (vh_dtype_is(dtype, VH_KIND_COMPLEX))
        end = scan_complex(vh_element_part_dtype(dtype), text, bits);
    return end && *end == '\0';
}

vh_status vh_element_parse(vh_dtype dtype, const char *text, void *out)
{
    uint64_t bits[2] = {0, 0};
    if (!scan(dtype, text, bits))
        return vh_fail(VH_INVALID_ARGUMENT, "'%.60s' is not a value of type %s", text,
                       vh_dtype_name(dtype));
    size_t part_size = vh_dtype_size(vh_element_part_dtype(dtype));
    memcpy(out, &bits[0], part_size);
    memcpy((char *)out + part_size, &bits[1], vh_dtype_size(dtype) - part_size);
    return VH_OK;
}

static const vh_dtype guesses[] = {VH_INT64, VH_UINT64, VH_FLOAT64, VH_COMPLEX128};

vh_dtype vh_element_guess(const char *text)
{
    uint64_t bits[2] = {0, 0};
    for (size_t i = strpbrk(text, ".eE") ? 2 : 0; i < G_N_ELEMENTS(guesses); i++) {
        if (scan(guesses[i], text, bits))
            return guesses[i];
    }
    return scan(VH_BOOL, text, bits) ? VH_BOOL : VH_STRING;
}

bool vh_element_widen(vh_dtype *dtype, vh_dtype other)
{
    if (*dtype == VH_NO_DTYPE || *dtype == other) {
        *dtype = other;
        return true;
    }
    if (!vh_dtype_is(*dtype, VH_KINDS_NUMBER) || !vh_dtype_is(other, VH_KINDS_NUMBER))
        return false;
    for (size_t i = 0; guesses[i] != other; i++) {
        if (guesses[i] == *dtype) {
            *dtype = other;
            break;
        }
    }
    return true;
}

void vh_tensor_count_nonfinite(const vh_tensor *tensor, int64_t *nans, int64_t *infinities)
{
    vh_dtype dtype = vh_tensor_dtype(tensor), part = vh_element_part_dtype(dtype);
    *nans = *infinities = 0;
    if (!vh_dtype_is(part, VH_KIND_FLOAT))
        return;
    uint64_t infinity = infinity_bits(part), magnitude = sign_bit(part) - 1;
    size_t size = vh_dtype_size(dtype), part_size = vh_dtype_size(part);
    const char *next = vh_tensor_data(tensor), *end = next + vh_tensor_bytes(tensor);
    for (; next < end; next += size) {
        uint64_t largest = 0;
        for (const char *at = next; at < next + size; at += part_size) {
            uint64_t bits = part_size == 2   ? *(const uint16_t *)at
                            : part_size == 4 ? *(const uint32_t *)at
                                             : *(const uint64_t *)at;
            largest = MAX(largest, bits & magnitude);
        }
        *nans += largest > infinity;
        *infinities += largest == infinity;
    }
}
