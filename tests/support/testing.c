#include "tests/support/testing.h"

#include <ftw.h>
#include <stdio.h>

void check_status(vh_status got, vh_status want, const char *text, const char *file, int line)
{
    if (got == want && (got == VH_OK || strstr(vh_last_error(), text)))
        return;
    print_error("got %s (%s), want %s (%s)\n", vh_status_name(got),
                got == VH_OK ? "" : vh_last_error(), vh_status_name(want), text);
    _fail(file, line);
}

vh_tensor *tensor_of(vh_dtype dtype, const vh_shape *shape, const void *values)
{
    vh_tensor *tensor = NULL;
    assert_ok(vh_tensor_from(dtype, shape, values, &tensor));
    return tensor;
}

char *make_scratch(void)
{
    char *path = g_dir_make_tmp("varhold-test-XXXXXX", NULL);
    assert_non_null(path);
    return path;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

void remove_scratch(char *path)
{
    assert_int_equal(nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
    g_free(path);
}
