#pragma once

#include <glib.h>

#include "varhold/cluster.h"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_cluster, vh_cluster_clear)
