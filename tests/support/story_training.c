/* Promise 3 in a story: a job whose workers and servers die ends with the bits of a calm one. */
#include "tests/support/story.h"

#define STEPS 10
#define WIDTH 16
#define ROWS 800 /* Enough for each slice to be stored by patches and updates. */

static vh_status create_model(vh_client *client, vh_variable **out)
{
    vh_optimizer adam = vh_optimizer_defaults(VH_ADAM);
    vh_variable_spec spec = {
        "model", VH_FLOAT32, {2, {ROWS, WIDTH}}, {vh_client_shard_count(client)}, &adam};
    return vh_client_create(client, &spec, NULL, 0, out);
}

static vh_status make_step(const vh_variable *model, uint64_t step, unsigned flags)
{
    int64_t rows[] = {(int64_t)step % 3, ROWS / 2 + (int64_t)step % 2, ROWS - 1};
    g_autoptr(vh_tensor) ids = tensor_of(VH_INT64, VH_SHAPE(3), rows);
    g_autoptr(vh_tensor) gradient = filled_with((float)step - 4.5F, VH_SHAPE(3, WIDTH));
    vh_update update = {step % 4 ? VH_PUSH : VH_SUBTRACT, {model}, gradient, ids};
    return vh_client_update(model->client, &update, 1, &(vh_progress){"job", step}, flags);
}

static vh_status train(story *s, vh_client *client)
{
    g_autoptr(vh_variable) model = NULL;
    uint64_t step;
    VH_TRY(create_model(client, &model));
    VH_TRY(vh_client_claim_progress(client, "job", &step));
    assert_in_range(step, s->steps_confirmed, STEPS);
    while (step++ < STEPS) {
        VH_TRY(make_step(model, step, story_roll(s, 4) ? VH_NO_WAIT : 0));
        sim_sleep(s->sim, story_roll(s, 8) * 1e-3);
    }
    VH_TRY(vh_client_flush(client));
    s->steps_confirmed = STEPS;
    return VH_OK;
}

void story_train(vh_sim *sim, void *context)
{
    story *s = context;
    for (int deaths = 0; s->steps_confirmed < STEPS;) {
        vh_client *client = sim_connect(sim);
        if (s->clients_die && deaths++ < 3 && story_roll(s, 2))
            sim_kill_after(sim, client, 1 + story_roll(s, 40));
        vh_status status = train(s, client);
        if (status != VH_ABORTED)
            story_accepts(s, client, status);
        sim_end_client(client);
    }
    s->working--;
}

static vh_tensor *trained_bits(vh_client *client)
{
    g_autoptr(vh_variable) model = found(client, "model");
    vh_tensor *bits = NULL;
    assert_ok(vh_variable_read(model, &bits));
    return bits;
}

static vh_tensor *train_undisturbed(int servers)
{
    g_autoptr(vh_sim) sim = sim_new(servers, 0);
    story calm = {sim};
    vh_client *client = sim_connect(sim);
    assert_ok(train(&calm, client));
    return trained_bits(client);
}

void story_check_training(const story *s, vh_client *client)
{
    static vh_tensor *undisturbed[SIM_MAX_SERVERS + 1];
    if (!undisturbed[s->servers])
        undisturbed[s->servers] = train_undisturbed(s->servers);
    g_autoptr(vh_tensor) bits = trained_bits(client);
    if (!vh_tensor_equal(bits, undisturbed[s->servers]))
        fail_msg("the faults have changed the result of training");
}
