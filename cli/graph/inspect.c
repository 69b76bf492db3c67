#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/graph/inspect_model.h"
#include "cli/graph/pictures.h"
#include "varhold/file.h"

static const char *tensor_name, *other_path, *tags;
static cli_list plugins;
static bool whole, verify, count_nans;

typedef struct {
    int64_t nans, infinities;
} nonfinite;

static vh_status count_piece(void *context, const int64_t *, const vh_tensor *piece)
{
    nonfinite *total = context, found;
    vh_tensor_count_nonfinite(piece, &found.nans, &found.infinities);
    total->nans += found.nans;
    total->infinities += found.infinities;
    return VH_OK;
}

static json_t *json_entry(const vh_checkpoint_entry *entry, const nonfinite *counts)
{
    json_t *slices = json_array();
    for (const vh_box *box = entry->slices; box && box < entry->slices + entry->slice_count;
         box++) {
        vh_shape start = box->size;
        memcpy(start.dims, box->start, sizeof start.dims);
        json_array_append_new(slices, json_pack("{so so}", "start", cli_json_shape(&start), "shape",
                                                cli_json_shape(&box->size)));
    }
    json_t *object = json_pack("{so ss so sI so}", "name", cli_json_text(entry->name), "dtype",
                               vh_dtype_name(entry->dtype), "shape", cli_json_shape(&entry->shape),
                               "bytes", (json_int_t)entry->bytes, "slices", slices);
    if (entry->alias)
        json_object_set_new(object, "alias", cli_json_text(entry->alias));
    if (count_nans) {
        json_object_set_new(object, "nans", json_integer(counts->nans));
        json_object_set_new(object, "infinities", json_integer(counts->infinities));
    }
    return object;
}

static void add_row(cli_table *table, const vh_checkpoint_entry *entry, const nonfinite *counts)
{
    g_autofree char *size = cli_size_text(entry->bytes);
    if (entry->alias)
        cli_table_add(table, "%s (%s)", entry->name, entry->alias);
    else
        cli_table_add(table, "%s", entry->name);
    cli_table_add(table, "%s", vh_dtype_name(entry->dtype));
    cli_table_add(table, "%s", vh_shape_format(&entry->shape).text);
    cli_table_add(table, "%zu", MAX(entry->slice_count, 1));
    cli_table_add(table, "%s", size);
    if (count_nans) {
        cli_table_add(table, "%" PRId64, counts->nans);
        cli_table_add(table, "%" PRId64, counts->infinities);
    }
}

/* NULL if it has none. */
static json_t *manifest_of(const vh_checkpoint *checkpoint)
{
    const char *text = vh_checkpoint_manifest(checkpoint);
    return text ? json_loads(text, 0, NULL) : NULL;
}

static int64_t rows_in(const vh_checkpoint *checkpoint, const char *table, const char *column)
{
    g_autofree char *name = g_strconcat(table, "/", column, NULL);
    const vh_checkpoint_entry *entry = vh_checkpoint_find(checkpoint, name);
    return entry ? vh_shape_count(&entry->shape) : 0;
}

static void print_tables(const vh_checkpoint *checkpoint)
{
    json_auto_t *manifest = manifest_of(checkpoint);
    const char *key = NULL;
    json_t *described = NULL;
    json_object_foreach (json_object_get(manifest, "variables"), key, described) {
        g_autofree char *settings = json_dumps(json_object_get(described, "table"), 0);
        if (!settings)
            continue;
        g_autofree char *name = cli_printable(key);
        printf("table %s: %" PRId64 " rows, %" PRId64 " candidates, %s\n", name,
               rows_in(checkpoint, key, "ids"), rows_in(checkpoint, key, "candidate_ids"),
               settings);
    }
}

static void print_json_list(const vh_checkpoint *checkpoint, const nonfinite *counts,
                            uint64_t bytes, json_t *model)
{
    json_t *tensors = json_array();
    for (size_t i = 0; i < vh_checkpoint_count(checkpoint); i++)
        json_array_append_new(tensors, json_entry(vh_checkpoint_at(checkpoint, i), &counts[i]));
    json_t *manifest = manifest_of(checkpoint);
    json_object_del(manifest, "records");
    cli_print_json(
        json_pack("{so ss sI sb so so* sO*}", "path", cli_json_text(vh_checkpoint_path(checkpoint)),
                  "format", vh_checkpoint_format(checkpoint), "bytes", (json_int_t)bytes,
                  "verified", verify, "tensors", tensors, "manifest", manifest, "model", model));
}

/* `model` is the description of the model that the checkpoint belongs to, or NULL. */
static vh_status list(vh_checkpoint *checkpoint, json_t *model)
{
    size_t count = vh_checkpoint_count(checkpoint);
    g_autofree nonfinite *counts = g_new0(nonfinite, count);
    uint64_t bytes = 0;
    bool has_checksums = false;
    for (size_t i = 0; i < count; i++) {
        const vh_checkpoint_entry *entry = vh_checkpoint_at(checkpoint, i);
        bytes += entry->bytes;
        has_checksums |= entry->checksum != 0;
        if (count_nans && vh_dtype_is(entry->dtype, VH_KIND_FLOAT | VH_KIND_COMPLEX))
            VH_TRY(vh_checkpoint_stream(checkpoint, entry->name, count_piece, &counts[i]));
    }
    if (cli.json) {
        print_json_list(checkpoint, counts, bytes, model);
        return VH_OK;
    }
    if (model) {
        cli_print_model(model);
        putchar('\n');
    }
    cli_table *table = cli_table_new(count_nans ? "NAME,TYPE,SHAPE,>SLICES,>SIZE,>NANS,>INFINITIES"
                                                : "NAME,TYPE,SHAPE,>SLICES,>SIZE");
    for (size_t i = 0; i < count; i++)
        add_row(table, vh_checkpoint_at(checkpoint, i), &counts[i]);
    cli_table_print(table);
    print_tables(checkpoint);
    g_autofree char *size = cli_size_text(bytes);
    g_autofree char *path = cli_printable(vh_checkpoint_path(checkpoint));
    printf("%zu tensor%s (%s) in the %s checkpoint %s\n", count, count == 1 ? "" : "s", size,
           vh_checkpoint_format(checkpoint), path);
    if (verify)
        puts(has_checksums ? "all checksums match" : "it reads whole, but has no checksums");
    return VH_OK;
}

static vh_status print_tensor(vh_checkpoint *checkpoint)
{
    g_autoptr(vh_tensor) value = NULL;
    g_autofree char *text = NULL;
    VH_TRY(vh_checkpoint_read(checkpoint, tensor_name, NULL, &value));
    VH_TRY(cli.json ? vh_tensor_to_json(value, &text) : vh_tensor_format(value, whole, &text));
    puts(text);
    return VH_OK;
}

/* Adds to `found` how the tensors called `name` differ, if they do. */
static vh_status compare_one(vh_checkpoint *a, vh_checkpoint *b, const char *name, json_t *found)
{
    const vh_checkpoint_entry *first = vh_checkpoint_find(a, name);
    vh_difference difference = {0};
    g_autofree char *how = NULL;
    if (!first || !vh_checkpoint_find(b, name)) {
        how = g_strdup_printf("only in %s", vh_checkpoint_path(first ? a : b));
    } else {
        vh_status status = vh_checkpoint_compare(a, b, name, &difference);
        if (status != VH_MISMATCH && (status != VH_OK || difference.count == 0))
            return status;
        how = status == VH_MISMATCH
                  ? g_strdup(vh_last_error())
                  : g_strdup_printf("%" PRId64 " of %" PRId64 " elements, by up to %g",
                                    difference.count, vh_shape_count(&first->shape),
                                    difference.largest);
    }
    json_t *object = json_pack("{so so}", "name", cli_json_text(name), "how", cli_json_text(how));
    if (difference.count > 0) {
        json_object_set_new(object, "elements", json_integer(difference.count));
        json_object_set_new(object, "largest",
                            isfinite(difference.largest) ? json_real(difference.largest)
                                                         : json_null());
    }
    json_array_append_new(found, object);
    return VH_OK;
}

static vh_status compare(vh_checkpoint *a)
{
    g_autoptr(vh_checkpoint) b = NULL;
    VH_TRY(vh_checkpoint_open(other_path, &b));
    json_auto_t *found = json_array();
    const vh_checkpoint_entry *entry = NULL;
    for (size_t i = 0; (entry = vh_checkpoint_at(a, i)); i++)
        VH_TRY(compare_one(a, b, entry->name, found));
    for (size_t i = 0; (entry = vh_checkpoint_at(b, i)); i++) {
        if (!vh_checkpoint_find(a, entry->name))
            VH_TRY(compare_one(a, b, entry->name, found));
    }
    size_t count = json_array_size(found);
    if (cli.json) {
        cli_print_json(json_pack("{sb sO}", "equal", count == 0, "differences", found));
    } else if (count == 0) {
        puts("every tensor has the same bits in both");
    } else {
        cli_table *table = cli_table_new("NAME,DIFFERENCE");
        for (size_t i = 0; i < count; i++) {
            const json_t *each = json_array_get(found, i);
            cli_table_add(table, "%s", json_string_value(json_object_get(each, "name")));
            cli_table_add(table, "%s", json_string_value(json_object_get(each, "how")));
        }
        cli_table_print(table);
    }
    return count ? vh_fail(VH_MISMATCH, "the checkpoints differ in %zu tensor%s", count,
                           count == 1 ? "" : "s")
                 : VH_OK;
}

static vh_status inspect(const cli_list *arguments)
{
    if (!!tensor_name + !!other_path + count_nans > 1)
        return vh_fail(VH_INVALID_ARGUMENT, "give only one of --tensor, --compare and --nans");
    const char *path = arguments->items[0];
    if (cli_wants_drawing())
        return cli_draw(path, plugins.items, tags);
    json_auto_t *model = NULL;
    if (cli_is_model(path) && !tensor_name && !other_path) {
        VH_TRY(cli_describe_model(path, plugins.items, tags, &model));
        path = json_string_value(json_object_get(model, "checkpoint"));
    }
    if (!path) {
        if (cli.json)
            cli_print_json(json_pack("{sO}", "model", model));
        else
            cli_print_model(model);
        return VH_OK;
    }
    g_autoptr(vh_checkpoint) checkpoint = NULL;
    VH_TRY(vh_checkpoint_open(path, &checkpoint));
    vh_meter meter = cli_meter("verifying");
    if (verify)
        VH_TRY(vh_checkpoint_verify(checkpoint, &meter));
    cli_progress_end();
    if (tensor_name)
        return print_tensor(checkpoint);
    return other_path ? compare(checkpoint) : list(checkpoint, model);
}

static const cli_option options[] = {
    {"tensor", CLI_TEXT, &tensor_name, "NAME", "Print one tensor"},
    {"whole", CLI_FLAG, &whole, NULL, "Print every element of it, however large"},
    {"verify", CLI_FLAG, &verify, NULL, "Read everything, and check the checksums"},
    {"nans", CLI_FLAG, &count_nans, NULL, "Count each tensor's NaNs and infinities"},
    {"compare", CLI_TEXT, &other_path, "OTHER", "Fail, saying how, unless OTHER has the same bits"},
    {"plugin", CLI_LIST, &plugins, "LIB", "Count this library's ops as supported"},
    {"tags", CLI_TEXT, &tags, "TAG,...", "Pick one of a SavedModel's graphs"},
    {0},
};

const cli_command cli_inspect = {
    .run = inspect,
    .usage = "PATH",
    .min_arguments = 1,
    .max_arguments = 1,
    .details = "PATH is a checkpoint of any format, as for restore, or a model, whose signatures, "
               "variables and unsupported ops come first. No server is needed.",
    .example = "varhold inspect saved_model/\n"
               "varhold inspect out/model --verify --nans\n"
               "varhold inspect out/model --compare model.safetensors",
    .options = {options, cli_drawing_options},
};
