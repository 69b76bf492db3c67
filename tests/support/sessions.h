/*
 * Builds a graph and runs it on a temporary store. Tensors are text, as in ops.h, and lists of
 * names are separated by spaces. Everything belongs to the rig.
 */
#pragma once

#include "tests/support/ops.h"
#include "varhold/session.h"
#include "varhold/variable.h"

typedef struct rig {
    char *folder;
    vh_client *client;
    vh_graph *graph;
    vh_session_options options;
    vh_session *session; /**< Opened at its first use. */
    op_bench *bench;
    vh_tensor *values[8]; /**< From the last run. */
} rig;

/** A cmocka test whose state is a rig with two shards. */
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)
int rig_setup(void **state);
int rig_teardown(void **state);

void add_node(rig *r, const char *name, const char *op, const char *inputs);
void add_constant(rig *r, const char *name, const char *value);
void add_variable(rig *r, const char *name, const char *value);
void add_input(rig *r, const char *name, vh_dtype dtype, const vh_shape *shape);

/** A resource variable with no initializer, and a stored `value` unless that is NULL. */
void add_resource(rig *r, const char *name, vh_dtype dtype, const vh_shape *shape,
                  const char *value);
void add_read(rig *r, const char *name, const char *inputs, vh_dtype dtype);

vh_session *session_of(rig *r);

/** Ends the session, so that the next use opens another. */
void end_session(rig *r);

/** Opens the session on a text GraphDef, with ' for ". */
void open_text_graph(rig *r, const char *text);

/** `feeds` is NULL, or TEXTS("x", "int32 1", ...). */
vh_status try_run(rig *r, const char *const *feeds, const char *fetches, const char *targets);

#define assert_fetches(r, feeds, fetch, want)    \
    do {                                         \
        assert_ok(try_run(r, feeds, fetch, "")); \
        assert_tensor_is((r)->values[0], want);  \
    } while (0)

/** The stored variable's value. */
const vh_tensor *stored_value(rig *r, const char *name);

/** The number of stored variables, hidden ones included. */
size_t stored_count(rig *r);
