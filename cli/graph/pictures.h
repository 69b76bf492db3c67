/* The options that make pictures: train's --logdir and --trace, and inspect's --dot. */
#pragma once

#include "cli/graph/model.h"

extern const cli_option cli_picture_options[], cli_drawing_options[];

/** vh_session_train(), with the pictures that the options ask for. */
VH_NODISCARD vh_status cli_train_with_pictures(vh_session *session, const vh_train_options *options,
                                               vh_loop_state *state);

/** Whether --dot, or an option that goes with it, was given. */
bool cli_wants_drawing(void);
VH_NODISCARD vh_status cli_draw(const char *path, const char *const *plugins, const char *tags);
