/* Follows servers to the new addresses that their cluster file gives them. */
#pragma once

#include "common/transport/transport.h"

typedef struct vh_follower vh_follower;

/** `addresses` are the dialer's, as `file` lists them now. Copies both. */
vh_follower *vh_follower_new(const char *file, const char *const *addresses);
void vh_follower_free(vh_follower *follower);

/** As vh_dialer_wait(), but reads the file again, once a second, while any server is silent. */
vh_event vh_follower_wait(vh_follower *follower, vh_dialer *dialer, double seconds);
