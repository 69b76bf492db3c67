#include "cli/cli.h"

static bool show_bytes(void *doing, uint64_t done, uint64_t total)
{
    if (cli_progress_due()) {
        g_autofree char *part = cli_size_text(done), *whole = cli_size_text(total);
        cli_progress_show((double)done, (double)total, "%s %s of %s", (char *)doing, part, whole);
    }
    return !cli_interrupted(NULL);
}

vh_meter cli_meter(const char *doing)
{
    return (vh_meter){show_bytes, (void *)doing};
}
