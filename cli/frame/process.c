/* Signals, the exit status, and where the program is. */
#include <signal.h>
#include <stdatomic.h>

#include "cli/frame/frame.h"

static atomic_int caught;
static _Atomic(int64_t) caught_at;
static void (*_Atomic stopper)(void *);
static void *_Atomic stopper_context;
static double grace;
static int failure_status = 1;

static void note_signal(int number)
{
    caught_at = g_get_monotonic_time();
    caught = number;
    void (*stop)(void *) = stopper;
    if (stop)
        stop(stopper_context);
}

void cli_catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART | SA_RESETHAND};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        struct sigaction before;
        sigaction(numbers[i], NULL, &before);
        if (numbers[i] != SIGHUP || before.sa_handler != SIG_IGN) /* As nohup leaves it. */
            sigaction(numbers[i], &action, NULL);
    }
}

void cli_on_signal(void (*stop)(void *context), void *context)
{
    stopper = NULL;
    stopper_context = context;
    stopper = stop;
    if (stop && caught)
        stop(context);
    else if (stop)
        cli_catch_signals();
}

int cli_signal(void)
{
    return caught;
}

void cli_set_grace(double seconds)
{
    grace = seconds;
}

bool cli_interrupted(void *)
{
    return caught && (double)(g_get_monotonic_time() - caught_at) >= grace * G_USEC_PER_SEC;
}

void cli_set_exit_status(int status)
{
    failure_status = status;
}

int cli_exit_status(void)
{
    return failure_status;
}

char *cli_program_folder(void)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    return g_path_get_dirname(program ? program : "");
}
