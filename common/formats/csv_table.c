/* Finds the table in a CSV file as people save it: its delimiter, titles, header and columns. */
#include <string.h>

#include "common/formats/csv_rows.h"
#include "common/formats/element.h"

#define SAMPLED_ROWS 64
#define LISTED_COLUMNS 12

/* One of the first rows. */
typedef struct {
    GPtrArray *cells; /* Up to the last that is not empty. */
    size_t count, words, numbers;
} sampled_row;

static void clear_sampled_row(void *row)
{
    g_ptr_array_unref(((sampled_row *)row)->cells);
}

static vh_status sample_row(void *context, const vh_csv_row *row)
{
    sampled_row sampled = {g_ptr_array_new_with_free_func(g_free), row->count};
    for (size_t i = 0; i < row->filled; i++) {
        char *cell = g_strstrip(g_strdup(vh_csv_cell(row, i).data));
        g_ptr_array_add(sampled.cells, cell);
        g_autofree char *pointed = g_strdelimit(g_strdup(cell), ",", '.');
        if (*cell)
            ++*(vh_element_guess(pointed) == VH_STRING ? &sampled.words : &sampled.numbers);
    }
    g_array_append_val((GArray *)context, sampled);
    return VH_OK;
}

static const sampled_row *row_at(const GArray *sample, size_t index)
{
    return &g_array_index(sample, sampled_row, index);
}

/* How many rows agree on one number of cells above 1. */
static size_t agreeing_rows(const GArray *sample)
{
    size_t most = 0;
    for (size_t i = 0; i < sample->len; i++) {
        size_t agreeing = 0;
        for (size_t k = 0; k < sample->len && row_at(sample, i)->count > 1; k++)
            agreeing += row_at(sample, k)->count == row_at(sample, i)->count;
        most = MAX(most, agreeing);
    }
    return most;
}

/* Ties go against the comma, which other delimiters' files have inside their numbers. */
static GArray *choose_delimiter(const vh_span *bytes, char *delimiter)
{
    GArray *best = NULL;
    for (const char *tried = ",;\t"; *tried; tried++) {
        GArray *sample = g_array_new(false, false, sizeof(sampled_row));
        g_array_set_clear_func(sample, clear_sampled_row);
        bool parses = vh_csv_each_row(bytes, *tried, SAMPLED_ROWS, sample_row, sample) == VH_OK;
        size_t agreeing = agreeing_rows(sample);
        if (best && (!parses || 2 * agreeing <= sample->len || agreeing < agreeing_rows(best))) {
            g_array_unref(sample);
            continue;
        }
        if (best)
            g_array_unref(best);
        best = sample;
        *delimiter = *tried;
    }
    return best;
}

/* How many columns have this name: spelled exactly so or, if none is, in any letter case. */
static size_t find_column(const GPtrArray *header, const char *name, size_t *out)
{
    size_t found = 0;
    for (int exact = 1; exact >= 0 && !found; exact--) {
        for (size_t i = 0; i < header->len; i++) {
            if ((exact ? strcmp : g_ascii_strcasecmp)(header->pdata[i], name) == 0) {
                *out = i;
                found++;
            }
        }
    }
    return found;
}

static bool is_header(const GArray *sample, size_t index, const vh_wish *wish)
{
    const sampled_row *row = row_at(sample, index);
    size_t column = 0;
    if (wish->part || (wish->name && find_column(row->cells, wish->name, &column)))
        return true;
    if (wish->dtype == VH_STRING)
        return wish->is_feed;
    if (row->numbers > 0) /* pandas numbers the columns, and leaves its index column unnamed. */
        return row->words == 0 && !*(char *)row->cells->pdata[0] && row->cells->len > 1 &&
               strcmp(row->cells->pdata[1], "0") == 0;
    bool has_numbers = false;
    for (size_t i = index + 1; i < sample->len; i++)
        has_numbers |= row_at(sample, i)->numbers > 0;
    return has_numbers || wish->is_feed || (wish->dtype && row->words > 1);
}

/* Whether the row before `index` is the header of a single column of numbers, going by its name. */
static bool has_named_header(const GArray *sample, size_t index, const vh_wish *wish)
{
    const char *name = wish->part ? wish->part : wish->name;
    return index > 0 && name && find_column(row_at(sample, index - 1)->cells, name, &(size_t){0});
}

/* Titles have one cell of text, above a header of several or the wanted one. Gives the next row. */
static size_t skip_titles(const GArray *sample, const vh_wish *wish)
{
    size_t first = 0;
    while (first < sample->len && row_at(sample, first)->cells->len == 0)
        first++;
    for (size_t i = first; i < sample->len; i++) {
        const sampled_row *row = row_at(sample, i);
        if (row->words + row->numbers > 1)
            return row->words > row->numbers && is_header(sample, i, wish) ? i : first;
        if (row->numbers > 0 || row->cells->len > 1)
            return has_named_header(sample, i, wish) ? i - 1 : first;
    }
    return first;
}

char *vh_csv_list_columns(const vh_csv_table *table)
{
    GString *list = g_string_new(NULL);
    for (size_t i = 0; i < MIN(table->header->len, LISTED_COLUMNS); i++)
        g_string_append_printf(list, "%s%.40s", i ? ", " : "", (char *)table->header->pdata[i]);
    return g_string_free(g_string_append(list, table->header->len > LISTED_COLUMNS ? ", ..." : ""),
                         false);
}

static vh_status need_column(const vh_csv_table *table, const char *name, size_t *out)
{
    size_t found = find_column(table->header, name, out);
    if (found > 1)
        return vh_fail(VH_INVALID_ARGUMENT, "%zu columns are called '%s'", found, name);
    if (found == 1)
        return VH_OK;
    g_autofree char *list = vh_csv_list_columns(table);
    return vh_fail(VH_NOT_FOUND, "it has no column '%s', only: %s", name, list);
}

/* Takes the column NAME, or the columns FIRST..LAST. */
static vh_status take_columns(vh_csv_table *table, const char *name)
{
    size_t first = 0, last = 0;
    const char *dots = find_column(table->header, name, &first) ? NULL : strstr(name, "..");
    g_autofree char *first_name = dots ? g_strndup(name, dots - name) : g_strdup(name);
    VH_TRY(need_column(table, first_name, &first));
    VH_TRY(need_column(table, dots ? dots + 2 : name, &last));
    if (last < first)
        return vh_fail(VH_INVALID_ARGUMENT, "the columns '%s' run backwards", name);
    for (; first <= last; first++)
        g_array_append_val(table->columns, first);
    return VH_OK;
}

static vh_status choose_columns(vh_csv_table *table, const vh_wish *wish)
{
    const char *name = wish->part ? wish->part : wish->name;
    size_t column = 0;
    if (name && find_column(table->header, name, &column))
        return take_columns(table, name);
    if (wish->part) {
        g_auto(GStrv) names = g_strsplit(wish->part, ",", -1);
        for (size_t i = 0; names[i]; i++)
            VH_TRY(take_columns(table, g_strstrip(names[i])));
        return names[0] ? VH_OK : need_column(table, "", &column);
    }
    /* An unnamed first column is the index that pandas and R add. */
    column = table->header->len > 1 && !*(char *)table->header->pdata[0];
    for (; column < table->width; column++)
        g_array_append_val(table->columns, column);
    return VH_OK;
}

/* Whether the row is "0,1,2...", as pandas names columns that have no names. */
static bool counts_columns(const sampled_row *row)
{
    for (size_t i = 0; i < row->cells->len; i++) {
        if (strcmp(row->cells->pdata[i], vh_element_format(VH_UINT64, &(uint64_t){i}).text) != 0)
            return false;
    }
    return row->cells->len > 1;
}

vh_status vh_csv_find_table(const vh_span *bytes, const vh_wish *wish, vh_csv_table *out)
{
    g_autoptr(GArray) sample = choose_delimiter(bytes, &out->delimiter);
    out->columns = g_array_new(false, false, sizeof(size_t));
    size_t first = skip_titles(sample, wish);
    if (first < sample->len && is_header(sample, first, wish)) {
        out->header = g_ptr_array_ref(row_at(sample, first)->cells);
        out->skipped_rows = first + 1;
        out->width = out->header->len;
        return choose_columns(out, wish);
    }
    out->header = g_ptr_array_new();
    if (wish->dtype == VH_STRING && sample->len > 0)
        out->width = row_at(sample, 0)->count;
    else if (first < sample->len)
        out->width = row_at(sample, first)->cells->len;
    if (wish->is_feed && first < sample->len && counts_columns(row_at(sample, first)))
        return vh_fail(VH_INVALID_ARGUMENT,
                       "its first row may be a header or data; add a header of names, or give "
                       "the columns as FILE:0..%zu",
                       out->width - 1);
    return choose_columns(out, wish);
}

void vh_csv_table_clear(vh_csv_table *table)
{
    g_clear_pointer(&table->header, g_ptr_array_unref);
    g_clear_pointer(&table->columns, g_array_unref);
}
