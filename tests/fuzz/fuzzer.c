/* libFuzzer's entry points. VARHOLD_FUZZ names the target, and its seeds go into ./seeds. */
#include <signal.h>
#include <stdio.h>

#include "tests/fuzz/mutate.h"
#include "tests/fuzz/targets.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static const fuzz_target *target;

/* GLib ends a fatal message with a trap, which libFuzzer does not catch. */
static void abort_loudly(int)
{
    abort();
}

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer fixes the types.
int LLVMFuzzerInitialize(int *, char ***)
{
    static const fuzz_target *const targets[] = {FUZZ_TARGETS(FUZZ_ADDRESS)};
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++)
        if (g_strcmp0(targets[i]->name, g_getenv("VARHOLD_FUZZ")) == 0)
            target = targets[i];
    if (!target) {
        fputs("VARHOLD_FUZZ names no target of tests/fuzz/targets.h\n", stderr);
        exit(2);
    }
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    signal(SIGTRAP, abort_loudly);
    g_autoptr(GPtrArray) seeds = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
    target->make_seeds(seeds);
    g_mkdir_with_parents("seeds", 0777);
    for (guint i = 0; i < seeds->len; i++) {
        const GByteArray *seed = seeds->pdata[i];
        g_autofree char *path = g_strdup_printf("seeds/%u", i);
        given_bytes(path, seed->data, seed->len);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target->run(&(piece_reader){data, data + size});
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    return mutate_pieces(data, size, most, seed, LLVMFuzzerMutate);
}
