#include <inttypes.h>
#include <stdio.h>

#include "cli/graph/pictures.h"

/* After a signal, how long confirming the last steps may take, and saving them. */
#define SECONDS_TO_CONFIRM 3
#define SECONDS_TO_SAVE 3600

static vh_train_options options = {sizeof options};
static cli_list targets;
static int64_t batch, steps, checkpoint_steps, checkpoint_keep, quorum;
static bool is_synchronous, bfloat16;

#define NO_BOUND UINT64_MAX
static uint64_t staleness = NO_BOUND;

static const cli_option own_options[] = {
    {"target", CLI_LIST, &targets, "NODE", "Run this node at each step"},
    {"batch", CLI_COUNT, &batch, "B", "Examples in one step of one worker"},
    {"steps", CLI_COUNT, &steps, "N", "The step that each worker runs up to"},
    {"epochs", CLI_REAL, &options.epochs, "E", "Or the passes that all workers make together"},
    {"sync", CLI_FLAG, &is_synchronous, NULL, "Average the workers' gradients at each step"},
    {"quorum", CLI_COUNT, &quorum, "K", "Like --sync, but with the first K gradients of each step"},
    {"staleness", CLI_NUMBER, &staleness, "S", "Let no worker get more than S steps ahead"},
    {"wait", CLI_REAL, &options.consistency.wait, "SECONDS",
     "Go on without a worker that is missing for this long (default 30)"},
    {"bfloat16", CLI_FLAG, &bfloat16, NULL,
     "Send gradients and weights rounded, in half the bytes"},
    {"checkpoint", CLI_TEXT, &options.checkpoint, "PATH",
     "Save PATH-STEP now and then, and fill an empty store from the newest"},
    {"checkpoint-steps", CLI_COUNT, &checkpoint_steps, "N", "Save every N steps"},
    {"checkpoint-seconds", CLI_REAL, &options.checkpoint_seconds, "S",
     "Save every S seconds (default 600)"},
    {"checkpoint-keep", CLI_COUNT, &checkpoint_keep, "N", "Keep the last N (default 5)"},
    {0},
};

static vh_status check_options(void)
{
    if (batch == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "give --batch");
    if ((steps > 0) == (options.epochs > 0))
        return vh_fail(VH_INVALID_ARGUMENT, "give either --steps or --epochs");
    if (targets.count == 0 && !cli_step.signature)
        return vh_fail(VH_INVALID_ARGUMENT, "give --target or --signature");
    if (!options.checkpoint && (checkpoint_steps || checkpoint_keep || options.checkpoint_seconds))
        return vh_fail(VH_INVALID_ARGUMENT, "give --checkpoint, to say where to save");
    return VH_OK;
}

static vh_status choose_consistency(void)
{
    vh_consistency *consistency = &options.consistency;
    if (is_synchronous || quorum > 0) {
        if (staleness != NO_BOUND)
            return vh_fail(VH_INVALID_ARGUMENT, "--staleness cannot go with --sync or --quorum");
        consistency->mode = VH_SYNCHRONOUS;
        consistency->quorum = MIN(quorum, UINT32_MAX);
    } else if (staleness != NO_BOUND) {
        consistency->mode = VH_BOUNDED;
        consistency->staleness = MIN(staleness, UINT32_MAX);
    }
    return vh_member_options_complete(&(vh_member_options){.consistency = *consistency});
}

static vh_status print_result(const vh_loop_state *state)
{
    cli_progress_end();
    if (!cli.json) {
        g_autofree char *line = cli_describe_loop(state), *printable = cli_printable(line);
        puts(printable);
        return VH_OK;
    }
    g_autoptr(GString) members = g_string_new("");
    g_string_printf(members, "\"steps\":%" PRIu64, state->step);
    VH_TRY(cli_append_fetches(members, state->fetch_count, state->names, state->values));
    printf("{%s,\"examples_per_second\":%.1f}\n", members->str, cli_loop_rate(state));
    return VH_OK;
}

static vh_status train(vh_client *client, const char *model, vh_loop_state *state)
{
    g_autoptr(vh_session) session = NULL;
    g_autoptr(GArray) feeds = NULL;
    VH_TRY(cli_open_session(client, model, false, &session));
    VH_TRY(cli_read_feeds(session, false, &feeds));
    options.loop = cli_loop_options(feeds, batch);
    options.targets = targets.items;
    options.target_count = targets.count;
    options.steps = steps;
    options.checkpoint_steps = checkpoint_steps;
    options.checkpoint_keep = checkpoint_keep;
    cli_set_grace(options.checkpoint ? SECONDS_TO_SAVE : SECONDS_TO_CONFIRM);
    return cli_train_with_pictures(session, &options, state);
}

static vh_status run(const cli_list *arguments)
{
    g_autoptr(vh_client) client = NULL;
    g_auto(vh_loop_state) state = {0};
    VH_TRY(check_options());
    VH_TRY(choose_consistency());
    VH_TRY(cli_connect(CLI_PATIENT | CLI_CREATE | (bfloat16 ? CLI_BFLOAT16 : 0), &client));
    VH_TRY(train(client, arguments->items[0], &state));
    VH_TRY(vh_client_close(g_steal_pointer(&client)));
    return print_result(&state);
}

const cli_command cli_train = {
    .run = run,
    .usage = "MODEL",
    .min_arguments = 1,
    .max_arguments = 1,
    .details = "Progress is stored with the updates, so the same command resumes. VARHOLD_RANK and "
               "VARHOLD_WORKERS, which `launch` sets, say which part of each batch to take.",
    .example = "varhold train model.meta --data store --feed images=x.npy --feed labels=y.npy \\\n"
               "    --batch 128 --steps 1500 --target train --fetch loss",
    .shared = CLI_STORE,
    .options = {own_options, cli_step_options, cli_model_options, cli_picture_options},
};
