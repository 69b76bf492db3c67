#include "varhold/check.h"

#include "paramserver/check/salvage.h"
#include "paramserver/storage/directory.h"

static vh_status survey_shard(vh_findings *findings, const char *dir, GPtrArray *locks)
{
    vh_survey *survey = vh_findings_add(findings, dir);
    if (!g_file_test(dir, G_FILE_TEST_IS_DIR)) {
        vh_survey_condemn(survey, "it is missing");
        return VH_OK;
    }
    vh_directory *lock;
    vh_status status = vh_directory_open(dir, &lock);
    if (status == VH_CORRUPT)
        vh_survey_fault(survey, vh_last_error());
    else
        VH_TRY(status);
    g_ptr_array_add(locks, lock);
    return vh_context(vh_survey_read(survey), "the shard in '%s'", dir);
}

static vh_status survey_shards(vh_findings *findings, const char *dir, size_t count,
                               GPtrArray *locks)
{
    for (size_t shard = findings->surveys->len; shard < count; shard++) {
        g_autofree char *own = vh_directory_of_shard(dir, (int)shard);
        VH_TRY(survey_shard(findings, own, locks));
    }
    return VH_OK;
}

static char **list_faults(const vh_findings *findings)
{
    g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
    size_t count = 0;
    for (size_t i = 0; i < findings->surveys->len; i++) {
        const vh_survey *survey = findings->surveys->pdata[i];
        for (size_t j = 0; j < survey->faults->len; j++, count++) {
            g_autofree char *line = g_strdup_printf("the shard in '%s': %s", survey->dir,
                                                    (char *)survey->faults->pdata[j]);
            g_strv_builder_add(lines, line);
        }
    }
    if (count == 0 && g_hash_table_size(findings->affected) > 0)
        g_strv_builder_add(lines, "slices or slots are missing");
    return g_strv_builder_end(lines);
}

vh_status vh_store_check(const char *dir, const char *salvage, vh_check_report *out)
{
    VH_REQUIRE(out);
    *out = (vh_check_report){0};
    VH_REQUIRE(dir && *dir && (!salvage || *salvage));
    int nested;
    VH_TRY(vh_directory_count_shards(dir, &nested));
    g_autoptr(GPtrArray) locks = g_ptr_array_new_with_free_func((GDestroyNotify)vh_directory_free);
    g_autoptr(vh_findings) findings = vh_findings_new();
    VH_TRY(nested ? survey_shards(findings, dir, nested, locks)
                  : survey_shard(findings, dir, locks));
    if (nested)
        VH_TRY(survey_shards(findings, dir, vh_findings_cluster_size(findings), locks));
    vh_findings_conclude(findings);
    if (salvage)
        VH_TRY(vh_salvage(findings, nested, salvage));
    *out = (vh_check_report){list_faults(findings), vh_findings_names(findings, VH_ENTRY_VARIABLE),
                             vh_findings_names(findings, VH_ENTRY_TOPIC),
                             vh_findings_names(findings, VH_ENTRY_PROGRESS),
                             findings->whole_variables};
    return VH_OK;
}

void vh_check_report_clear(vh_check_report *report)
{
    if (!report)
        return;
    g_strfreev(report->faults);
    g_strfreev(report->variables);
    g_strfreev(report->topics);
    g_strfreev(report->jobs);
    *report = (vh_check_report){0};
}
