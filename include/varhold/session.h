/*
 * Sessions: TensorFlow graphs that run here, or on workers, with their variables on the servers.
 * They are in libvarhold-graph.
 *
 * A tensor is named "NODE:OUTPUT", or "NODE" for its first output. Any number of threads may use a
 * session; their calls take turns. Arguments are borrowed for the call. Common failures are as in
 * varhold/client.h.
 */
#pragma once

#include "varhold/client.h"
#include "varhold/graph.h"

VH_BEGIN_DECLS

typedef struct vh_session vh_session;

typedef struct vh_named_tensor {
    const char *name;
    const vh_tensor *value;
} vh_named_tensor;

/** What to do where the store holds something else under the model's names. */
typedef enum vh_conflict {
    VH_REFUSE,  /**< Fail with VH_MISMATCH, and name the difference. */
    VH_KEEP,    /**< Go on with the stored values. Types and shapes must still agree. */
    VH_REPLACE, /**< Start again from the model's own values. */
} vh_conflict;

/** Zeros mean defaults. Set `size` to `sizeof(vh_session_options)`. Lists end with NULL. */
typedef struct vh_session_options {
    size_t size;
    const char *scope; /**< The variable "w" is stored as "SCOPE/w". */
    vh_conflict conflict;

    /**
     * "VARIABLE=VALUE", where the value is a JSON number, string or nested list, and one element
     * stands for all. It takes the place of the model's value, and is assigned if one is stored.
     */
    const char *const *set;

    const char *const *plugins; /**< Paths of libraries with more ops: see varhold/kernel.h. */
    const char *const *workers; /**< "HOST:PORT" of each `varhold worker`, in task order. */
    const char *tags;           /**< Picks one of a SavedModel's graphs, as "serve,gpu". */
    uint64_t seed;              /**< For random ops, initializers among them. */

    /** Never change the store: use the model's own values for the variables that it lacks. */
    bool read_only;

    /** As in vh_client_options, but asked while a loop of the graph runs. */
    bool (*interrupted)(void *context);
    void *context;
} vh_session_options;

/**
 * Loads the model at `path`: a SavedModel, a .meta file or a GraphDef, binary or text. The client
 * must outlive the session. The caller owns `*out` (NULL on failure).
 *
 * The store does not change until the first run has passed its checks, or vh_session_bind().
 */
VH_API VH_NODISCARD vh_status vh_session_open(vh_client *client, const char *path,
                                              const vh_session_options *options, vh_session **out);

/** The same for a graph that was built in memory. The session takes a copy. */
VH_API VH_NODISCARD vh_status vh_session_open_graph(vh_client *client, const vh_graph *graph,
                                                    const vh_session_options *options,
                                                    vh_session **out);

/** Accepts NULL. */
VH_API void vh_session_free(vh_session *session);

/**
 * Puts the model's variables in the store, unless they are there: from its checkpoint, else from
 * their initializers; all or none, and once however many sessions try. The first run does this.
 *
 * @retval VH_MISMATCH The store holds another model under these names: see vh_conflict.
 */
VH_API VH_NODISCARD vh_status vh_session_bind(vh_session *session);

/** One run of the graph. A fetch may also name a variable, and gives its whole value. */
typedef struct vh_run {
    const vh_named_tensor *feeds;
    size_t feed_count;
    const char *const *fetches;
    size_t fetch_count;
    const char *const *targets; /**< Nodes to run for their effects. */
    size_t target_count;

    /** May be NULL. If set, its keys name feeds and fetches too, and all its outputs are run. */
    const char *signature;
} vh_run;

/**
 * Fills `values` with one tensor for each fetch. The caller owns them, and must not write to them;
 * they are all NULL on failure. When it returns, the run's updates are on disk.
 *
 * @retval VH_NOT_FOUND        There is no such node, or a variable has no value yet.
 * @retval VH_UNSUPPORTED      It needs ops that varhold lacks; the message lists them all.
 * @retval VH_INVALID_ARGUMENT A feed is missing or wrong, or a node failed.
 */
VH_API VH_NODISCARD vh_status vh_session_run(vh_session *session, const vh_run *run,
                                             vh_tensor **values);

/** An input or output. In `shape`, -1 is an unknown rank or dimension. */
typedef struct vh_port {
    const char *name;   /**< Its key in the signature. */
    const char *tensor; /**< Its name in the graph. */
    vh_dtype dtype;
    vh_shape shape;
} vh_port;

typedef struct vh_signature_ports {
    const vh_port *inputs, *outputs;
    size_t input_count, output_count;
} vh_signature_ports;

/** What `*out` points to lives as long as the session. @retval VH_NOT_FOUND It lists the keys. */
VH_API VH_NODISCARD vh_status vh_session_signature(vh_session *session, const char *key,
                                                   vh_signature_ports *out);

/** The type that a feed for `tensor` must have and, if the graph says, its shape. */
VH_API VH_NODISCARD vh_status vh_session_describe(vh_session *session, const char *tensor,
                                                  vh_dtype *dtype, vh_shape *shape);

/**
 * Runs a signature. Feeds are named by its keys. `values` gets one tensor for each of its outputs,
 * in the order of vh_session_signature(), as in vh_session_run().
 */
VH_API VH_NODISCARD vh_status vh_session_call(vh_session *session, const char *key,
                                              const vh_named_tensor *feeds, size_t feed_count,
                                              vh_tensor **values);

VH_END_DECLS
