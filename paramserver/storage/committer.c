#include "paramserver/storage/committer.h"

#include <stdatomic.h>

struct vh_committer {
    vh_db *db;
    void (*notify)(void *);
    void *context;
    GThreadPool *thread;
    atomic_bool ended;
    vh_status status;
    char *message;
};

static void store(void *commit, void *context)
{
    vh_committer *committer = context;
    committer->status = vh_db_commit(committer->db, commit);
    if (committer->status != VH_OK)
        committer->message = g_strdup(vh_last_error());
    atomic_store(&committer->ended, true);
    committer->notify(committer->context);
}

vh_committer *vh_committer_new(vh_db *db, void (*notify)(void *), void *context)
{
    vh_committer *committer = g_new(vh_committer, 1);
    *committer = (vh_committer){db, notify, context};
    committer->thread = g_thread_pool_new(store, committer, 1, TRUE, NULL);
    return committer;
}

void vh_committer_free(vh_committer *committer)
{
    if (!committer)
        return;
    g_thread_pool_free(committer->thread, FALSE, TRUE);
    g_free(committer->message);
    g_free(committer);
}

void vh_committer_start(vh_committer *committer, const vh_commit *commit)
{
    g_thread_pool_push(committer->thread, (void *)commit, NULL);
}

bool vh_committer_take_result(vh_committer *committer, vh_status *status)
{
    if (!atomic_exchange(&committer->ended, false))
        return false;
    *status = committer->status;
    if (*status != VH_OK)
        vh_set_error("%s", committer->message);
    g_clear_pointer(&committer->message, g_free);
    return true;
}
