/* Tests that work on files, each in an empty folder of its own. */
#pragma once

#include "common/formats/checkpoint/reader.h"
#include "tests/support/testing.h"

/** A test whose working directory is a scratch folder. */
#define test_in_folder(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)
int enter_scratch(void **state);
int leave_scratch(void **state);

void given_bytes(const char *path, const void *data, size_t size);
#define given_file(path, literal) given_bytes((path), (literal), sizeof(literal) - 1)

/** The caller g_frees what these give. The listing is sorted names, with spaces between. */
char *contents_of(const char *path, size_t *size);
char *listing_of(const char *folder);

#define assert_listing(folder, want)                 \
    do {                                             \
        g_autofree char *names = listing_of(folder); \
        assert_string_equal(names, want);            \
    } while (0)

/** Any bit patterns that the type allows; strings hold any bytes, but do not end in NUL. */
vh_tensor *random_tensor(GRand *dice, vh_dtype dtype, const vh_shape *shape);

/** Fails the test unless it succeeds. No shell reads it. */
void run_command(const char *command);
