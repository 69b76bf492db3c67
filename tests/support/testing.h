/* What every test includes: cmocka, checks on statuses, small tensors and scratch folders. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <glib.h>

#include "varhold/tensor.h"

/** Fails the test, showing the message, unless `call` returns VH_OK. */
#define assert_ok(call) check_status((call), VH_OK, "", __FILE__, __LINE__)

/** Fails the test unless `call` returns `status` with `text` in its message. */
#define assert_fails(call, status, text) check_status((call), (status), (text), __FILE__, __LINE__)

/** Fails the test unless the tensors have the same type, shape and bits. */
#define assert_tensor_equal(got, want) assert_true(vh_tensor_equal((got), (want)))

void check_status(vh_status got, vh_status want, const char *text, const char *file, int line);

/** A new tensor with a copy of `values`. */
vh_tensor *tensor_of(vh_dtype dtype, const vh_shape *shape, const void *values);

/** A new empty folder. remove_scratch() deletes it with its contents and frees the path. */
char *make_scratch(void);
void remove_scratch(char *path);
