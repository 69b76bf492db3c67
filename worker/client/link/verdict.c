#include "worker/client/link/verdict.h"

#include "worker/client/link/query.h"

typedef struct {
    vh_txn_id id;
    vh_channel *home;
    vh_receipt *decision; /* The fate comes from one of these two. */
    vh_query *inquiry;
    GPtrArray *settlements; /* A SETTLE for each participant. */
    bool announced;
} verdict;

static verdict *add_verdict(vh_channel *home, uint64_t lease, uint64_t serial)
{
    verdict *added = g_new(verdict, 1);
    *added = (verdict){VH__WIRE__TRANSACTION_ID__INIT, home, .settlements = vh_queries_new()};
    added->id.lease = lease;
    added->id.serial = serial;
    g_queue_push_tail(&home->client->verdicts, added);
    return added;
}

static void free_verdict(void *item)
{
    verdict *ended = item;
    vh_receipt_free(ended->decision);
    vh_query_free(ended->inquiry);
    g_ptr_array_unref(ended->settlements);
    g_free(ended);
}

static vh_query *query_about(verdict *about, vh_channel *channel, Vh__Wire__Request__Kind kind)
{
    vh_query *query = vh_query_new(channel, kind);
    query->request->doubted = &about->id;
    return query;
}

void vh_verdict_follow(vh_channel *home, uint64_t transaction, vh_receipt *decision,
                       const GPtrArray *participants)
{
    verdict *own = add_verdict(home, home->client->lease, transaction);
    own->decision = g_rc_box_acquire(decision);
    for (guint i = 0; i < participants->len; i++)
        g_ptr_array_add(own->settlements,
                        query_about(own, participants->pdata[i], VH_REQUEST(SETTLE)));
}

void vh_verdict_fetch(vh_channel *participant, const vh_txn_id *id, uint32_t home)
{
    vh_client *client = participant->client;
    if (home >= (uint32_t)client->shard_count || !client->shards[home])
        return;
    for (GList *item = client->verdicts.head; item; item = item->next) {
        const verdict *known = item->data;
        if (known->inquiry && known->id.lease == id->lease && known->id.serial == id->serial &&
            ((vh_query *)known->settlements->pdata[0])->channel == participant)
            return;
    }
    verdict *fetched = add_verdict(client->shards[home], id->lease, id->serial);
    fetched->id.seal = id->seal;
    g_ptr_array_add(fetched->settlements, query_about(fetched, participant, VH_REQUEST(SETTLE)));
    fetched->inquiry = query_about(fetched, fetched->home, VH_REQUEST(RESOLVE));
    vh_query_send(fetched->inquiry);
}

static bool is_answered(vh_query *query)
{
    if (query->done && !query->reply)
        vh_query_send(query);
    return query->done;
}

/* Gives whether there is nothing more to do. */
static bool advance(verdict *v)
{
    if (!v->announced) {
        if (v->decision ? v->decision->pending > 0 : !is_answered(v->inquiry))
            return false;
        if (v->inquiry && v->inquiry->reply->status != VH_OK)
            return true;
        if (v->inquiry && v->inquiry->reply->doubted)
            v->id.seal = v->inquiry->reply->doubted->seal;
        v->announced = true;
        for (guint i = 0; i < v->settlements->len; i++) {
            vh_query *settlement = v->settlements->pdata[i];
            settlement->request->committed =
                v->decision ? v->decision->failure.status == VH_OK : v->inquiry->reply->committed;
            vh_query_send(settlement);
        }
    }
    bool settled = true;
    for (guint i = 0; i < v->settlements->len; i++)
        settled &= is_answered(v->settlements->pdata[i]);
    if (settled && v->decision)
        vh_window_end_transaction(v->home, v->id.serial);
    return settled;
}

void vh_verdicts_advance(vh_client *client)
{
    for (GList *item = client->verdicts.head, *next; item; item = next) {
        next = item->next;
        if (advance(item->data)) {
            free_verdict(item->data);
            g_queue_delete_link(&client->verdicts, item);
        }
    }
}

void vh_verdicts_clear(vh_client *client)
{
    g_queue_clear_full(&client->verdicts, free_verdict);
}
