/* What the commands that load a model share. */
#pragma once

#include "cli/cli.h"
#include "varhold/train.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_session, vh_session_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_loop_state, vh_loop_state_clear)

/** --scope, --keep, --replace, --set, --plugin, --tags and --seed. */
extern const cli_option cli_model_options[];

/** Fills `out` from those. The caller g_strfreev()s `out->workers`. */
VH_NODISCARD vh_status cli_session_options(vh_session_options *out);

VH_NODISCARD vh_status cli_open_session(vh_client *client, const char *path, bool read_only,
                                        vh_session **out);

/** --feed, --value, --fetch and --signature. */
extern const cli_option cli_step_options[];
extern struct cli_step {
    cli_list feeds, values, fetches;
    const char *signature;
} cli_step;

/** The feeds from those options, as an array of vh_data_feed. With `load`, files become values. */
VH_NODISCARD vh_status cli_read_feeds(vh_session *session, bool load, GArray **out);

/** Appends the fetches as the members of a JSON object. One with no value is null. */
VH_NODISCARD vh_status cli_append_fetches(GString *object, size_t count, char *const *names,
                                          vh_tensor *const *values);

/** Refuses a file that cannot hold `count` fetches. `output` may be NULL. */
VH_NODISCARD vh_status cli_check_output(const char *output, size_t count);

/** Prints "NAME: VALUE" for each, or with --json one object, or writes them to the file `output`.
 */
VH_NODISCARD vh_status cli_put_fetches(const char *output, size_t count, char *const *names,
                                       vh_tensor *const *values);

/** The options of a loop over `feeds` that shows its progress, and stops at a signal. */
vh_loop_options cli_loop_options(const GArray *feeds, int64_t batch);

/** "step 7/10, loss 0.5, 900 examples/s". The caller g_free()s it. */
char *cli_describe_loop(const vh_loop_state *state);
double cli_loop_rate(const vh_loop_state *state);
