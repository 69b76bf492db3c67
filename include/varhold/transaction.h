/*
 * Transactions: any number of replacements, of any size, that happen on every server or on none.
 *
 * Values stream to the servers as they are written, so the client's memory stays bounded, and no
 * one sees them before the commit. Use a transaction from one thread at a time. After any failure
 * it can only be freed.
 */
#pragma once

#include "varhold/variable.h"

VH_BEGIN_DECLS

typedef struct vh_transaction vh_transaction;

/** Takes VH_SHARE, for every write. The caller ends `*out` with vh_transaction_free(). */
VH_API VH_NODISCARD vh_status vh_transaction_begin(vh_client *client, unsigned flags,
                                                   vh_transaction **out);

/**
 * Adds a variable of zeros, with fresh slots, for vh_transaction_write() to fill. It takes the
 * place of `replaced`, of the same name; with NULL, the name must still be free at the commit. If
 * `spec` asks for no layout and differs from `replaced` only in optimizer settings and steps, old
 * handles stay valid. The caller owns `*out`, which is an ordinary handle after the commit.
 */
VH_API VH_NODISCARD vh_status vh_transaction_create(vh_transaction *transaction,
                                                    const vh_variable_spec *spec,
                                                    const vh_variable *replaced, vh_variable **out);

/**
 * Writes `value` into a variable or slot, with its first element at `start`; NULL means that it is
 * the whole value, as it must be for strings. One that this transaction did not create gets a new
 * value, of which the writes must cover every element once.
 */
VH_API VH_NODISCARD vh_status vh_transaction_write(vh_transaction *transaction,
                                                   const vh_variable *variable,
                                                   const int64_t *start, const vh_tensor *value);

VH_API VH_NODISCARD vh_status vh_transaction_delete(vh_transaction *transaction,
                                                    const vh_variable *variable);

/** Commits only if the variable has `version`, now and until then. @retval VH_ABORTED It has not.
 */
VH_API VH_NODISCARD vh_status vh_transaction_expect(vh_transaction *transaction,
                                                    const vh_variable *variable, uint64_t version);

/** Sets a job's progress, and fences whoever had claimed it. Step 0 forgets the key. */
VH_API VH_NODISCARD vh_status vh_transaction_set_progress(vh_transaction *transaction,
                                                          const vh_progress *progress);

/**
 * Takes VH_NO_WAIT.
 *
 * @retval VH_ABORTED   A name was taken or replaced, or a version moved on. Nothing changed.
 * @retval VH_NOT_FOUND A variable that it writes was deleted. Nothing changed.
 */
VH_API VH_NODISCARD vh_status vh_transaction_commit(vh_transaction *transaction, unsigned flags);

/** Abandons it, unless it was committed. Accepts NULL. */
VH_API void vh_transaction_free(vh_transaction *transaction);

VH_END_DECLS
