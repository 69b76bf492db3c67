#include "tests/support/seeds.h"

#include <glib.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static char advice[96];

static uint32_t number_in(const char *variable, uint32_t usual)
{
    const char *text = g_getenv(variable);
    return text ? (uint32_t)g_ascii_strtoull(text, NULL, 10) : usual;
}

uint32_t seed_count(uint32_t usual)
{
    return number_in("VARHOLD_TEST_SEEDS", usual);
}

uint32_t first_seed(void)
{
    return number_in("VARHOLD_TEST_FIRST_SEED", 0);
}

static void advise(int signal_number)
{
    _exit(write(STDERR_FILENO, advice, strlen(advice)) < 0 ? 1 : 128 + signal_number);
}

void note_seed(uint32_t seed)
{
    g_snprintf(advice, sizeof advice,
               "\nreplay it with VARHOLD_TEST_FIRST_SEED=%u VARHOLD_TEST_SEEDS=1\n", seed);
    if (!g_getenv("CMOCKA_TEST_ABORT"))
        g_setenv("CMOCKA_TEST_ABORT", "1", TRUE);
    signal(SIGABRT, advise);
    signal(SIGSEGV, advise);
}
