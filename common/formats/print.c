/* Tensors as NumPy's print() shows them, with its default options. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/formats/array.h"
#include "common/formats/element.h"
#include "varhold/file.h"

#define LINE_WIDTH 75
#define ABRIDGED_ABOVE 1000
#define EDGE_ITEMS 3
#define PRECISION 8

/* How the floats of a tensor, or their real or imaginary parts, line up. */
typedef struct {
    double smallest, largest; /* Of the finite magnitudes other than 0. */
    bool scientific, signed_always;
    int before_point, after_point, exponent_digits, special_width;
} float_style;

typedef struct {
    const vh_shape *shape;
    vh_dtype dtype, part;
    bool abridged;
    float_style styles[2];
    int width; /* Of integers. */
    FILE *file;
    GString *word;
    int column, held_spaces; /* Spaces wait for the next word, so that no line ends in them. */
} printer;

/* A finite float, split at its point and its exponent. */
typedef struct {
    vh_element_text whole, fraction;
    int exponent;
} float_parts;

static int exponent_of(const char *text)
{
    return (int)strtol(strchr(text, 'e') + 1, NULL, 10);
}

/* With at least `decimals` digits after the point, and more if the value needs them. */
static float_parts split_float(vh_dtype dtype, const float_style *style, double value, int decimals)
{
    int needed = vh_element_digits(dtype, value) - 1;
    if (!style->scientific)
        needed -= exponent_of(vh_format_double('e', needed, value).text);
    vh_element_text text =
        vh_format_double(style->scientific ? 'e' : 'f', CLAMP(needed, decimals, PRECISION), value);
    float_parts parts = {.exponent = style->scientific ? exponent_of(text.text) : 0};
    int whole = (int)strcspn(text.text, ".e");
    const char *fraction = text.text + whole + (text.text[whole] == '.');
    int size = (int)strcspn(fraction, "e");
    while (size > decimals && fraction[size - 1] == '0')
        size--;
    g_snprintf(parts.whole.text, sizeof parts.whole.text, "%s%.*s",
               style->signed_always && !signbit(value) ? "+" : "", whole, text.text);
    g_strlcpy(parts.fraction.text, fraction, size + 1);
    return parts;
}

static const char *special_text(const float_style *style, double value)
{
    return value < 0 ? "-inf" : (isnan(value) ? "+nan" : "+inf") + !style->signed_always;
}

static int part_count(const printer *self)
{
    return self->part == self->dtype ? 1 : 2;
}

static double part_value(const printer *self, const char *element, int part)
{
    return vh_element_to_double(self->part, element + part * vh_dtype_size(self->part));
}

static void measure_range(printer *self, const char *element)
{
    for (int i = 0; i < part_count(self); i++) {
        double size = fabs(part_value(self, element, i));
        if (isfinite(size) && size > 0) {
            self->styles[i].smallest = MIN(self->styles[i].smallest, size);
            self->styles[i].largest = MAX(self->styles[i].largest, size);
        }
    }
}

static void measure_float(printer *self, const char *element)
{
    for (int i = 0; i < part_count(self); i++) {
        float_style *style = &self->styles[i];
        double value = part_value(self, element, i);
        if (!isfinite(value)) {
            style->special_width =
                MAX(style->special_width, (int)strlen(special_text(style, value)));
            continue;
        }
        float_parts parts = split_float(self->part, style, value, 0);
        style->before_point = MAX(style->before_point, (int)strlen(parts.whole.text));
        style->after_point = MAX(style->after_point, (int)strlen(parts.fraction.text));
        if (style->scientific)
            style->exponent_digits = MAX(style->exponent_digits, abs(parts.exponent) > 99 ? 3 : 2);
    }
}

static void measure_integer(printer *self, const char *element)
{
    self->width = MAX(self->width, (int)strlen(vh_element_format(self->dtype, element).text));
}

static size_t stride_of(const printer *self, int axis)
{
    size_t stride = vh_dtype_size(self->dtype);
    for (int i = axis + 1; i < self->shape->rank; i++)
        stride *= self->shape->dims[i];
    return stride;
}

static int64_t next_shown(const printer *self, int axis, int64_t index)
{
    int64_t size = self->shape->dims[axis];
    return self->abridged && index + 1 == EDGE_ITEMS ? MAX(size - EDGE_ITEMS, index + 1)
                                                     : index + 1;
}

static void each_shown(printer *self, int axis, const char *data,
                       void (*visit)(printer *, const char *))
{
    if (axis == self->shape->rank) {
        visit(self, data);
        return;
    }
    size_t stride = stride_of(self, axis);
    for (int64_t i = 0; i < self->shape->dims[axis]; i = next_shown(self, axis, i))
        each_shown(self, axis + 1, data + i * stride, visit);
}

static void choose_styles(printer *self, const char *data)
{
    if (vh_dtype_is(self->dtype, VH_KINDS_INTEGER))
        each_shown(self, 0, data, measure_integer);
    if (!vh_dtype_is(self->part, VH_KIND_FLOAT))
        return;
    self->styles[0].smallest = self->styles[1].smallest = INFINITY;
    self->styles[1].signed_always = true;
    each_shown(self, 0, data, measure_range);
    for (float_style *style = self->styles; style < self->styles + 2; style++)
        style->scientific = style->largest >= 1e8 || style->smallest < 1e-4 ||
                            style->largest / style->smallest > 1e3;
    each_shown(self, 0, data, measure_float);
}

static void spell_float(printer *self, const float_style *style, double value, const char *suffix)
{
    int after = style->after_point + (style->exponent_digits ? style->exponent_digits + 2 : 0);
    int before = MAX(style->before_point, style->special_width - after - 1);
    if (!isfinite(value)) {
        g_string_append_printf(self->word, "%*s%s", before + 1 + after, special_text(style, value),
                               suffix);
        return;
    }
    float_parts parts =
        split_float(self->part, style, value, style->scientific ? style->after_point : 0);
    g_string_append_printf(self->word, "%*s.%s", before, parts.whole.text, parts.fraction.text);
    if (style->scientific)
        g_string_append_printf(self->word, "e%+0*d", style->exponent_digits + 1, parts.exponent);
    g_string_append_printf(self->word, "%s%*s", suffix,
                           style->after_point - (int)strlen(parts.fraction.text), "");
}

/* As Python's repr() of bytes. */
static void spell_string(GString *word, const vh_string *string)
{
    bool has_apostrophe = string->size && memchr(string->data, '\'', string->size);
    char quote = has_apostrophe && !memchr(string->data, '"', string->size) ? '"' : '\'';
    g_string_append_printf(word, "b%c", quote);
    for (size_t i = 0; i < string->size; i++) {
        char byte = string->data[i];
        if (byte == quote || byte == '\\')
            g_string_append_printf(word, "\\%c", byte);
        else if (byte == '\t' || byte == '\n' || byte == '\r')
            g_string_append(word, byte == '\t' ? "\\t" : byte == '\n' ? "\\n" : "\\r");
        else if (g_ascii_isprint(byte))
            g_string_append_c(word, byte);
        else
            g_string_append_printf(word, "\\x%02x", (unsigned char)byte);
    }
    g_string_append_c(word, quote);
}

/* Python shows a complex number's parts without ".0", and a real part of 0 not at all. */
static void spell_complex_scalar(printer *self, const char *element)
{
    double real = part_value(self, element, 0);
    bool has_real = real != 0 || signbit(real);
    g_string_append(self->word, has_real ? "(" : "");
    for (int i = !has_real; i < 2; i++) {
        vh_element_text part =
            vh_element_format(self->part, element + i * vh_dtype_size(self->part));
        const char *text = isnan(part_value(self, element, i)) ? "nan" : part.text;
        g_string_append_printf(self->word, "%s%.*s", i && has_real && *text != '-' ? "+" : "",
                               (int)strlen(text) - (g_str_has_suffix(text, ".0") ? 2 : 0), text);
    }
    g_string_append(self->word, has_real ? "j)" : "j");
}

static void spell(printer *self, const char *element)
{
    bool is_scalar = self->shape->rank == 0;
    g_string_truncate(self->word, 0);
    if (self->dtype == VH_STRING) {
        spell_string(self->word, (const vh_string *)element);
    } else if (self->dtype == VH_BOOL) {
        g_string_append(self->word, !*element ? "False" : is_scalar ? "True" : " True");
    } else if (is_scalar && part_count(self) == 2) {
        spell_complex_scalar(self, element);
    } else if (is_scalar && isnan(part_value(self, element, 0))) {
        g_string_append(self->word, "nan");
    } else if (is_scalar || vh_dtype_is(self->dtype, VH_KINDS_INTEGER)) {
        g_string_printf(self->word, "%*s", self->width,
                        vh_element_format(self->dtype, element).text);
    } else {
        for (int i = 0; i < part_count(self); i++)
            spell_float(self, &self->styles[i], part_value(self, element, i), i ? "j" : "");
    }
}

static void put(printer *self, const char *text)
{
    int size = (int)strlen(text), visible = size;
    while (visible > 0 && text[visible - 1] == ' ')
        visible--;
    if (visible > 0) {
        fprintf(self->file, "%*s%.*s", self->held_spaces, "", visible, text);
        self->held_spaces = 0;
    }
    self->held_spaces += size - visible;
    self->column += size;
}

static void break_line(printer *self, int lines, int indent)
{
    while (lines-- > 0)
        fputc('\n', self->file);
    self->column = self->held_spaces = indent;
}

/* Goes on to the next item of a list on `axis`; on the last axis it is `size` wide. */
static void separate(printer *self, int axis, size_t size)
{
    int rank = self->shape->rank;
    if (axis < rank - 1)
        break_line(self, rank - 1 - axis, axis + 1);
    else if (self->column + 1 + size > (size_t)(LINE_WIDTH - rank))
        break_line(self, 1, rank);
    else
        put(self, " ");
}

static void print_list(printer *self, int axis, const char *data)
{
    bool is_last = axis == self->shape->rank - 1;
    size_t stride = stride_of(self, axis);
    put(self, "[");
    for (int64_t i = 0, last = -1; i < self->shape->dims[axis]; i = next_shown(self, axis, i)) {
        if (i > last + 1) {
            separate(self, axis, strlen("..."));
            put(self, "...");
        }
        if (is_last)
            spell(self, data + i * stride);
        if (i > 0)
            separate(self, axis, self->word->len);
        if (is_last)
            put(self, self->word->str);
        else
            print_list(self, axis + 1, data + i * stride);
        last = i;
    }
    put(self, "]");
}

static vh_status print(const vh_tensor *tensor, bool abridged, FILE *file)
{
    g_autoptr(GString) word = g_string_new(NULL);
    vh_dtype dtype = vh_tensor_dtype(tensor);
    printer self = {vh_tensor_shape(tensor),
                    dtype,
                    vh_element_part_dtype(dtype),
                    abridged,
                    .file = file,
                    .word = word};
    if (vh_tensor_count(tensor) == 0) {
        put(&self, "[]");
    } else if (self.shape->rank == 0) {
        spell(&self, vh_tensor_data(tensor));
        put(&self, word->str);
    } else {
        choose_styles(&self, vh_tensor_data(tensor));
        print_list(&self, 0, vh_tensor_data(tensor));
    }
    return VH_OK;
}

static vh_status print_whole(const vh_tensor *tensor, FILE *file)
{
    return print(tensor, false, file);
}

static vh_status print_abridged(const vh_tensor *tensor, FILE *file)
{
    return print(tensor, vh_tensor_count(tensor) > ABRIDGED_ABOVE, file);
}

vh_status vh_tensor_format(const vh_tensor *tensor, bool whole, char **out)
{
    return vh_write_to_memory(whole ? print_whole : print_abridged, tensor, out, NULL);
}
