/* How calls fail. Every failure returns a status and sets this thread's vh_last_error(). */
#pragma once

#ifdef __cplusplus
#define VH_BEGIN_DECLS extern "C" {
#define VH_END_DECLS }
#else
#define VH_BEGIN_DECLS
#define VH_END_DECLS
#endif

#define VH_API __attribute__((visibility("default")))
#define VH_NODISCARD __attribute__((warn_unused_result))
#define VH_PRINTF(text, first) __attribute__((format(printf, text, first)))

VH_BEGIN_DECLS

/** The numbers are stored and sent, so they never change. */
typedef enum vh_status {
    VH_OK = 0,
    VH_INVALID_ARGUMENT = 1, /**< The call or its input is wrong; retrying cannot help. */
    VH_NOT_FOUND = 2,        /**< No such variable, file, node or attribute. */
    VH_MISMATCH = 3,         /**< The store holds something else than the caller expects. */
    VH_UNSUPPORTED = 4,      /**< Valid, but beyond what this version does. */
    VH_LIMIT = 5,            /**< Past one of the limits in docs/limits.md. */
    VH_NO_MEMORY = 6,
    VH_IO = 7,           /**< The operating system failed a call; a full disk is one cause. */
    VH_CORRUPT = 8,      /**< Stored data is damaged, wiped or foreign; retrying cannot help. */
    VH_BUSY = 9,         /**< Another process holds the port or directory; retry later. */
    VH_DENIED = 10,      /**< The key is missing or wrong. */
    VH_UNAVAILABLE = 11, /**< A peer gave no sign of life in time. A write's fate is unknown. */
    VH_ABORTED = 12,     /**< A concurrent change or a restart got in the way; retry. */
    VH_CANCELLED = 13,   /**< The caller interrupted the wait. A write's fate is unknown. */
    VH_FENCED = 14,      /**< A successor took over, or the lease is gone; stop writing. */
    VH_TIMED_OUT = 15,   /**< What the caller waited for did not happen in the time it gave. */
    VH_STATUS_COUNT
} vh_status;

/** One line that names the cause of this thread's last failure. Valid until the next one. */
VH_API const char *vh_last_error(void);

/** A short fixed name, such as "not found". */
VH_API const char *vh_status_name(vh_status status);

/** The library's version, such as "1.2.0". */
VH_API const char *vh_version(void);

/** Sets the message. Arguments may point into vh_last_error(). Control characters are escaped. */
VH_API void vh_set_error(const char *format, ...) VH_PRINTF(1, 2);

/** Puts "TEXT: " before the message. */
VH_API void vh_prefix_error(const char *format, ...) VH_PRINTF(1, 2);

/** Sets the message and gives `status`. A macro, so that static analysis sees the value. */
#define vh_fail(status, ...) (vh_set_error(__VA_ARGS__), (vh_status)(status))

/** Gives `status`, after saying where it arose if it is a failure. */
#define vh_context(status, ...)           \
    __extension__({                       \
        vh_status vh_inner_ = (status);   \
        if (vh_inner_ != VH_OK)           \
            vh_prefix_error(__VA_ARGS__); \
        vh_inner_;                        \
    })

/** Returns any failure. Use it where no local owns a resource that is not freed on scope exit. */
#define VH_TRY(call)                  \
    do {                              \
        vh_status vh_tried_ = (call); \
        if (vh_tried_ != VH_OK)       \
            return vh_tried_;         \
    } while (0)

/** Refuses a call that breaks its contract, such as by a NULL argument. */
#define VH_REQUIRE(condition)                                                           \
    do {                                                                                \
        if (!(condition))                                                               \
            return vh_fail(VH_INVALID_ARGUMENT, "%s needs `%s`", __func__, #condition); \
    } while (0)

VH_END_DECLS
