#include "cli/graph/pictures.h"

#include <stdio.h>

#include "varhold/cluster.h"
#include "varhold/pictures.h"

static const char *logdir, *trace;

const cli_option cli_picture_options[] = {
    {"logdir", CLI_TEXT, &logdir, "DIR", "Write the fetches' curves here, for TensorBoard"},
    {"trace", CLI_TEXT, &trace, "FILE", "Write a timeline of ops and transfers, for Perfetto"},
    {0},
};

/* What a loop's hooks are given in place of their own context. */
typedef struct {
    const vh_loop_options *inner;
    vh_curves *curves;
} follower;

static vh_verdict follow(void *context, const vh_loop_state *state)
{
    const follower *f = context;
    if (f->curves)
        vh_curves_follow(f->curves, state);
    return f->inner->progress(f->inner->context, state);
}

static void pass_notice(void *context, const char *text)
{
    const follower *f = context;
    f->inner->notice(f->inner->context, text);
}

/* Each of several workers has its own run for TensorBoard, and its own trace. */
static vh_status start_pictures(vh_session *session, vh_curves **curves)
{
    int rank, workers;
    VH_TRY(vh_cluster_rank(&rank, &workers));
    g_autofree char *own = g_strdup_printf("rank-%d", rank);
    if (trace) {
        bool has_suffix = g_str_has_suffix(trace, ".json");
        g_autofree char *stem = g_strndup(trace, strlen(trace) - has_suffix * strlen(".json"));
        g_autofree char *path = g_strconcat(stem, ".", own, has_suffix ? ".json" : "", NULL);
        VH_TRY(vh_session_start_trace(session, workers > 1 ? path : trace));
    }
    if (!logdir)
        return VH_OK;
    g_autofree char *dir = g_build_filename(logdir, workers > 1 ? own : NULL, NULL);
    return vh_curves_open(dir, curves);
}

static vh_status end_pictures(vh_session *session, vh_curves *curves)
{
    vh_status traced = vh_session_end_trace(session), drawn = vh_curves_close(curves);
    return drawn != VH_OK ? drawn : traced;
}

vh_status cli_train_with_pictures(vh_session *session, const vh_train_options *options,
                                  vh_loop_state *state)
{
    if ((logdir && !*logdir) || (trace && !*trace))
        return vh_fail(VH_INVALID_ARGUMENT, "--logdir and --trace need a path");
    follower f = {&options->loop};
    VH_TRY(start_pictures(session, &f.curves));
    vh_train_options followed = *options;
    followed.loop.progress = follow;
    followed.loop.notice = pass_notice;
    followed.loop.context = &f;
    vh_status status = vh_session_train(session, &followed, state);
    if (status == VH_OK)
        return vh_context(end_pictures(session, f.curves), "the steps are stored, but");

    /* A run that was stopped keeps its pictures. One that never began leaves an old trace alone. */
    g_autofree char *cause = g_strdup(vh_last_error());
    if ((state->examples > 0 ? end_pictures(session, f.curves) : vh_curves_close(f.curves)) !=
        VH_OK)
        return vh_fail(status, "%s; also, %s", cause, vh_last_error());
    return vh_fail(status, "%s", cause);
}

static bool dot;
static cli_list fetches, targets;
static const char *signature;
static uint64_t workers;

const cli_option cli_drawing_options[] = {
    {"dot", CLI_FLAG, &dot, NULL, "Draw where a model's step runs, for Graphviz"},
    {"target", CLI_LIST, &targets, "NODE", "With --dot: the step runs this node"},
    {"fetch", CLI_LIST, &fetches, "NAME", "With --dot: it gets this tensor"},
    {"signature", CLI_TEXT, &signature, "KEY", "With --dot: it runs this (default: the first)"},
    {"workers", CLI_NUMBER, &workers, "N", "With --dot: it has this many remote workers"},
    {0},
};

bool cli_wants_drawing(void)
{
    return dot || fetches.count || targets.count || signature || workers;
}

vh_status cli_draw(const char *path, const char *const *plugins, const char *tags)
{
    if (!dot)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "--target, --fetch, --signature and --workers go with --dot");
    g_autoptr(vh_client) client = NULL;
    g_autoptr(vh_session) session = NULL;
    g_autofree char *text = NULL;
    vh_session_options options = {sizeof options, .plugins = plugins, .tags = tags};
    vh_run run = {NULL, 0, fetches.items, fetches.count, targets.items, targets.count, signature};
    VH_TRY(vh_client_open(NULL, NULL, &client));
    VH_TRY(vh_session_open(client, path, &options, &session));
    VH_TRY(vh_session_draw(session, &run, (int)MIN(workers, INT_MAX), &text));
    if (cli.json)
        cli_print_json(json_pack("{so}", "dot", cli_json_text(text)));
    else
        fputs(text, stdout);
    return VH_OK;
}
