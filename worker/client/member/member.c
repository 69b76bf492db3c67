#include "worker/client/member/member.h"

#include <math.h>
#include <unistd.h>

#include "common/options.h"
#include "worker/client/link/turn.h"
#include "worker/client/member/relay.h"
#include "worker/client/variable/handle.h"

#define DEFAULT_WAIT 30

#define REFUSE(...) vh_fail(VH_INVALID_ARGUMENT, __VA_ARGS__)

static vh_status check_consistency(const vh_consistency *consistency, int workers)
{
    VH_REQUIRE((unsigned)consistency->mode <= VH_SYNCHRONOUS);
    bool has_rounds = consistency->mode == VH_SYNCHRONOUS;
    int most = has_rounds ? VH_MAX_SYNCHRONOUS_WORKERS : VH_MAX_WORKERS;
    if (consistency->staleness > 0 && consistency->mode != VH_BOUNDED)
        return REFUSE("a staleness needs the bounded mode");
    if (consistency->quorum > 0 && !has_rounds)
        return REFUSE("a quorum needs the synchronous mode");
    if (consistency->quorum > (uint32_t)workers)
        return REFUSE("a quorum of %u needs as many workers, but there are %d", consistency->quorum,
                      workers);
    if (!isfinite(consistency->wait) || consistency->wait < 0)
        return REFUSE("the wait must be a positive number of seconds, not %g", consistency->wait);
    if (workers > most)
        return vh_fail(VH_LIMIT, "a job in this mode can have at most %d workers", most);
    return VH_OK;
}

vh_status vh_member_options_complete(vh_member_options *options)
{
    VH_REQUIRE(options);
    vh_consistency *consistency = &options->consistency;
    if (options->workers == 0)
        VH_TRY(vh_cluster_rank(&options->rank, &options->workers));
    if (options->rank < 0 || options->rank >= options->workers)
        return REFUSE("there is no rank %d among %d workers", options->rank, options->workers);
    if (options->steps > VH_MAX_STEPS)
        return vh_fail(VH_LIMIT, "a job can have at most %" PRIu64 " steps", VH_MAX_STEPS);
    VH_TRY(check_consistency(consistency, options->workers));
    if (consistency->wait == 0)
        consistency->wait = DEFAULT_WAIT;
    if (consistency->mode == VH_SYNCHRONOUS && consistency->quorum == 0)
        consistency->quorum = options->workers;
    return VH_OK;
}

static vh_member *new_member(vh_client *client, const vh_member_options *options)
{
    vh_member *member = g_new(vh_member, 1);
    *member = (vh_member){
        vh_client_ref(client),
        *options,
        VH__GROUP__SETTINGS__INIT,
        g_strconcat(options->job, "/" VH_ROUND_KEY, NULL),
        vh_home_shard(client, options->job),
        .shares = g_array_new(FALSE, FALSE, sizeof(vh_held_share)),
    };
    member->options.job = g_strdup(options->job);
    member->settings.workers = options->workers;
    member->settings.mode = options->consistency.mode;
    member->settings.staleness = options->consistency.staleness;
    member->settings.quorum = options->consistency.quorum;
    member->settings.any_share = options->any_share;
    member->settings.steps = options->steps ? options->steps : VH_MAX_STEPS;
    vh_relay_init(member);
    return member;
}

void vh_member_destroy(vh_member *member)
{
    vh_relay_clear(member);
    vh_failure_clear(&member->failure);
    g_array_unref(member->shares);
    g_free((char *)member->options.job);
    g_free(member->key);
    vh_client_unref(member->client);
    g_free(member);
}

static vh_status join(vh_member *member)
{
    vh_group_call call = vh_member_call(member, VH_GROUP_CALL(JOIN));
    call.settings = &member->settings;
    /* Another worker may adopt the share at this very moment. */
    for (bool won = false; !won;)
        VH_TRY(vh_member_claim(member, call, &won));
    VH_TRY(vh_member_ask_step(member, member->options.rank, &member->first_step));
    vh_held_share own = {member->options.rank, member->first_step};
    g_array_append_val(member->shares, own);
    return VH_OK;
}

vh_status vh_member_join(vh_client *client, const vh_member_options *given, vh_member **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(given);
    vh_member_options options;
    VH_TRY(vh_options_read(given, &options, sizeof options));
    VH_TRY(vh_name_check(options.job, "job"));
    VH_TRY(vh_member_options_complete(&options));
    VH_TAKE_TURN(client);
    vh_member *member = new_member(client, &options);
    vh_status status = vh_context(join(member), "job '%s'", options.job);
    if (status != VH_OK) {
        vh_member_destroy(member);
        return status;
    }
    g_queue_push_tail(&client->members, member);
    *out = member;
    return VH_OK;
}

const vh_member_options *vh_member_settings(const vh_member *member)
{
    return &member->options;
}

uint64_t vh_member_first_step(const vh_member *member)
{
    return member->first_step;
}

uint64_t vh_member_dropped(const vh_member *member)
{
    return member->dropped;
}

static bool has_rounds(const vh_member *member)
{
    return member->settings.mode == VH_SYNCHRONOUS;
}

static vh_status try_next(vh_member *member)
{
    if (member->is_open || member->has_ended)
        return VH_OK;
    VH_TAKE_TURN_AT_ONCE(member->client);
    VH_TRY(has_rounds(member) ? vh_rounds_next(member) : vh_shares_next(member));
    member->phase = 0;
    member->is_open = member->current.step > 0;
    member->has_ended = !member->is_open;
    return VH_OK;
}

vh_status vh_member_next(vh_member *member, unsigned flags, vh_assignment *out)
{
    VH_REQUIRE(member && out);
    vh_status status;
    do
        status = try_next(member);
    while (status == VH_BUSY && !(flags & VH_NO_WAIT));
    *out = status == VH_OK ? member->current : (vh_assignment){0};
    return status == VH_BUSY ? vh_fail(status, "the other workers have not finished") : status;
}

static vh_status send_updates(vh_member *member, const vh_update *updates, size_t count,
                              unsigned flags)
{
    VH_TAKE_TURN_AT_ONCE(member->client);
    VH_TRY(has_rounds(member) ? vh_rounds_update(member, updates, count, flags)
                              : vh_shares_update(member, updates, count, flags));
    member->is_open = flags & VH_MORE_FOLLOW;
    member->phase = MIN(member->phase + 1, VH_PHASES);
    return VH_OK;
}

vh_status vh_member_update(vh_member *member, const vh_update *updates, size_t count,
                           unsigned flags)
{
    VH_REQUIRE(member && (updates || count == 0));
    if (!member->is_open)
        return REFUSE("job '%s': there is no step under way%s", member->options.job,
                      member->has_ended ? ", since the job has ended" : "; ask for the next first");
    VH_TRY(send_updates(member, updates, count, flags));
    return flags & VH_NO_WAIT ? VH_OK : vh_client_flush(member->client);
}

static vh_status say_goodbye(vh_member *member, uint64_t *step)
{
    VH_TAKE_TURN(member->client);
    if (has_rounds(member) && !member->has_ended)
        VH_TRY(vh_rounds_leave(member));
    vh_group_call call = vh_member_call(member, VH_GROUP_CALL(LEAVE));
    VH_TRY(vh_member_write(member, &call, NULL, 0, 0));
    return step ? vh_member_ask_step(member, member->options.rank, step) : VH_OK;
}

vh_status vh_member_leave(vh_member *member, uint64_t *step)
{
    if (!member)
        return VH_OK;
    vh_status status = say_goodbye(member, step);
    if (status == VH_OK)
        status = vh_client_flush(member->client);
    vh_member_free(member);
    return status;
}

/* While one of its writes may be waiting for other workers, the client keeps it, for the clock. */
void vh_member_free(vh_member *member)
{
    if (!member || member->client->process != getpid())
        return;
    vh_client *client = vh_client_ref(member->client);
    bool has_turn = vh_turn_insist(client);
    member->is_freed = true;
    if (!vh_relay_is_busy(member)) {
        g_queue_remove(&client->members, member);
        vh_member_destroy(member);
    }
    if (has_turn)
        vh_turn_end(client);
    vh_client_unref(client);
}

vh_status vh_transaction_reset_job(vh_transaction *transaction, const char *job, int first, int end)
{
    VH_TRY(vh_name_check(job, "job"));
    VH_REQUIRE(first >= 0 && end <= VH_MAX_WORKERS);
    for (int share = first; share < end; share++) {
        g_autofree char *key = g_strdup_printf("%s/%d", job, share);
        g_autofree char *early_key = g_strconcat(key, "/" VH_EARLY_KEY, NULL);
        VH_TRY(vh_transaction_set_progress(transaction, &(vh_progress){key, 0}));
        VH_TRY(vh_transaction_set_progress(transaction, &(vh_progress){early_key, 0}));
    }
    g_autofree char *key = g_strconcat(job, "/" VH_ROUND_KEY, NULL);
    return first == 0 ? vh_transaction_set_progress(transaction, &(vh_progress){key, 0}) : VH_OK;
}
