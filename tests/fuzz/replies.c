/* Replies into a client. The first piece picks the scenario; later choices are new connections. */
#include "tests/fuzz/scenarios.h"
#include "tests/fuzz/targets.h"

typedef struct {
    piece_reader *input;
    double now;
} playback;

static vh_event next_event(void *context, double seconds)
{
    playback *play = context;
    piece last;
    vh_message message;
    if (seconds <= 0)
        return (vh_event){0};
    if (!pieces_next_message(play->input, PIECE_REPLY, &last, &message)) {
        play->now += 1000;
        return (vh_event){0};
    }
    if (last.kind == PIECE_REPLY)
        return (vh_event){VH_EVENT_MESSAGE, last.number % SCENARIO_SERVERS, message};
    vh_message_clear(&message);
    return (vh_event){VH_EVENT_UP, last.number % SCENARIO_SERVERS};
}

static void discard(void *, size_t, const vh_message *)
{
}

static void ignore(void *)
{
}

static const char *trouble(void *, size_t)
{
    return "the input has ended";
}

static double now(void *play)
{
    return ((playback *)play)->now;
}

static bool has_ended(void *play)
{
    return now(play) > 1;
}

static vh_status run(piece_reader *input)
{
    playback play = {input, 1};
    vh_network network = {discard, next_event, ignore, trouble, ignore, now, .context = &play};
    vh_client_options options = {sizeof options, .interrupted = has_ended, .context = &play};
    return scenario_run(pieces_choose(input, scenario_count()), network, &options);
}

static void make_seeds(GPtrArray *seeds)
{
    g_autoptr(GByteArray) unused = g_byte_array_new();
    for (size_t i = 0; i < scenario_count(); i++) {
        GByteArray *seed = seed_new(seeds);
        seed_add_choice(seed, i);
        scenario_record(i, (GByteArray *[]){unused, unused}, seed);
    }
}

const fuzz_target fuzz_replies = {"replies", run, make_seeds};
