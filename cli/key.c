#include "varhold/key.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_key_text, vh_key_text_clear)

static bool read_only;

static vh_status show(const char *key_file)
{
    vh_key_summary key;
    VH_TRY(vh_key_describe(key_file, &key));
    if (cli.json) {
        cli_print_json(json_pack("{so ss sb si}", "file", cli_json_text(key.path), "fingerprint",
                                 key.fingerprint, "read_only", key.read_only, "old_keys",
                                 key.old_keys));
        return VH_OK;
    }
    static const char *const others[] = {"", ", and one old key", ", and two old keys"};
    g_autofree char *path = cli_printable(key.path);
    printf("%s holds the %s key %s%s\n", path, key.read_only ? "read-only" : "full",
           key.fingerprint, others[MIN(key.old_keys, 2)]);
    return VH_OK;
}

static vh_status share(void)
{
    if (isatty(STDOUT_FILENO))
        return vh_fail(VH_INVALID_ARGUMENT,
                       "it will not show a key on a terminal; pipe it into `varhold key take`");
    g_auto(vh_key_text) key = {""};
    VH_TRY(vh_key_share(cli.key_file, read_only, &key));
    fputs(key.text, stdout);
    return VH_OK;
}

static vh_status take(const char *key_file)
{
    g_auto(vh_key_text) key = {""};
    key.text[fread(key.text, 1, sizeof key.text - 1, stdin)] = '\0';
    return vh_key_take(key_file, key.text);
}

static vh_status run(const cli_list *arguments)
{
    static const struct {
        const char *name;
        vh_status (*change)(const char *key_file);
    } actions[] = {{"make", vh_key_make},
                   {"take", take},
                   {"rotate", vh_key_rotate},
                   {"retire", vh_key_retire},
                   {"show"}};
    const char *action = arguments->items[0];
    if (strcmp(action, "share") == 0)
        return share();
    if (read_only)
        return vh_fail(VH_INVALID_ARGUMENT, "--read-only goes with `varhold key share`");
    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++) {
        if (strcmp(action, actions[i].name) != 0)
            continue;
        if (actions[i].change)
            VH_TRY(actions[i].change(cli.key_file));
        return show(cli.key_file);
    }
    /* Not quoted, in case someone typed a key here. */
    return vh_fail(VH_INVALID_ARGUMENT, "the action is make, share, take, rotate, retire or show");
}

static const cli_option options[] = {
    {"read-only", CLI_FLAG, &read_only, NULL, "Share a key that can read, but change nothing"},
    {0},
};

const cli_command cli_key = {
    .run = run,
    .usage = "ACTION",
    .min_arguments = 1,
    .max_arguments = 1,
    .details = "make: make the key file, unless it is there.\n"
               "share: write the key to standard output, for `take`.\n"
               "take: store the key that comes on standard input.\n"
               "rotate: add a new key, which servers use once they restart.\n"
               "retire: forget the old keys.\n"
               "show: print the key's fingerprint.",
    .example = "varhold key make\n"
               "varhold key share --read-only | varhold key take --key-file reader.key",
    .shared = CLI_KEY,
    .options = {options},
};
