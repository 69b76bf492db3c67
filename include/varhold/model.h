/* Model files: what they hold, and writing them with trained values. In libvarhold-graph. */
#pragma once

#include "varhold/checkpoint.h"
#include "varhold/session.h"

VH_BEGIN_DECLS

/**
 * Describes the model at `path` as one JSON object, with no store and no run: its signatures and
 * whether each can run, its placeholders, its variables and their aliases, and the ops in it that
 * varhold lacks. docs/models.md gives the keys. Of `options`, which may be NULL, only `plugins` and
 * `tags` count. The caller free()s `*json`.
 */
VH_API VH_NODISCARD vh_status vh_model_describe(const char *path, const vh_session_options *options,
                                                char **json);

/** The names of the built-in ops, sorted, as a JSON list. The caller free()s it. */
VH_API char *vh_list_ops(void);

/**
 * Writes the session's model with the values that the store holds at one cut, so that TensorFlow
 * loads it as it loaded the original. For a .meta file, `out` is a checkpoint's prefix; for a
 * SavedModel, a folder. An earlier export of the same model there is replaced, whole or not at all.
 * The store does not change. `meter` may be NULL.
 *
 * @retval VH_NOT_FOUND   The store holds none of the model's variables.
 * @retval VH_MISMATCH    It holds another model's, or `out` holds something else.
 * @retval VH_UNSUPPORTED The model is a bare GraphDef, which has no place for values.
 */
VH_API VH_NODISCARD vh_status vh_session_export(vh_session *session, const char *out,
                                                const vh_meter *meter);

VH_END_DECLS
