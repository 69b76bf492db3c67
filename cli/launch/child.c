#include "cli/launch/child.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launch/keeper.h"

#define MAX_LINE_BYTES (64 << 20)
#define LISTENING "listening on "

enum {
    OUTPUT,
    ERRORS
};

/* In a group of its own, it gets a terminal's Ctrl-C once, from us, and in the right order. */
static void leave_our_group(void *)
{
    setpgid(0, 0);
    signal(SIGINT, SIG_DFL);
    keeper_add(getpid());
}

vh_status child_start(child *c)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)c->words);
    if (c->address)
        g_strv_builder_add_many(builder, "--listen", c->address, NULL);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    g_autoptr(GError) error = NULL;
    GSpawnFlags flags =
        G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_CLOEXEC_PIPES | G_SPAWN_LEAVE_DESCRIPTORS_OPEN;
    if (!g_spawn_async_with_pipes(NULL, words, c->environment, flags, leave_our_group, NULL,
                                  &c->pid, NULL, &c->streams[OUTPUT].descriptor,
                                  &c->streams[ERRORS].descriptor, &error))
        return vh_fail(VH_IO, "cannot start %s: %s", c->title, error->message);
    for (int i = OUTPUT; i <= ERRORS; i++) {
        fcntl(c->streams[i].descriptor, F_SETFL, O_NONBLOCK);
        c->streams[i].pending = g_string_new(NULL);
    }
    return VH_OK;
}

/* The cause in a line such as "varhold train: CAUSE", else NULL. */
static const char *cause_in(const char *line)
{
    if (!g_str_has_prefix(line, "varhold "))
        return NULL;
    line += strlen("varhold ");
    line += strspn(line, G_CSET_a_2_z);
    return g_str_has_prefix(line, ": ") ? line + 2 : NULL;
}

const char *child_cause(const child *c)
{
    return c->last_words ? cause_in(c->last_words) : NULL;
}

void child_release_last_words(child *c)
{
    if (c->last_words)
        fprintf(stderr, "%s\n", c->last_words);
    g_clear_pointer(&c->last_words, g_free);
}

/* `size` counts the line's ending. */
static void pass_line(child *c, int which, const char *line, size_t size)
{
    g_autofree char *text = g_strndup(line, size - 1);
    if (which == ERRORS)
        child_release_last_words(c);
    if (which == ERRORS && cause_in(text)) {
        c->last_words = g_steal_pointer(&text);
    } else if (which == OUTPUT && c->address && g_str_has_prefix(text, LISTENING)) {
        g_free(c->address);
        c->address = g_strdup(text + strlen(LISTENING));
        c->listening = true;
    } else {
        fwrite(line, 1, size, which == OUTPUT ? stdout : stderr);
    }
}

static void pass_lines(child *c, int which, size_t searched)
{
    GString *pending = c->streams[which].pending;
    size_t start = 0;
    for (size_t i = searched; i < pending->len; i++) {
        /* Progress bars end their lines with a bare carriage return. */
        bool redraws = which == ERRORS && pending->str[i] == '\r' && pending->str[i + 1] != '\n';
        if (pending->str[i] == '\n' || redraws || i - start >= MAX_LINE_BYTES) {
            pass_line(c, which, pending->str + start, i + 1 - start);
            start = i + 1;
        }
    }
    g_string_erase(pending, 0, start);
    fflush(stdout);
}

static void end_stream(child *c, int which)
{
    stream *s = &c->streams[which];
    if (s->descriptor < 0)
        return;
    if (s->pending->len > 0) {
        g_string_append_c(s->pending, '\n');
        pass_lines(c, which, s->pending->len - 1);
    }
    g_string_free(s->pending, TRUE);
    close(s->descriptor);
    s->descriptor = -1;
}

static bool relay_stream(child *c, int which)
{
    stream *s = &c->streams[which];
    char bytes[1 << 16];
    ssize_t size = s->descriptor >= 0 ? read(s->descriptor, bytes, sizeof bytes) : -1;
    if (size == 0)
        end_stream(c, which);
    if (size <= 0)
        return false;
    g_string_append_len(s->pending, bytes, size);
    pass_lines(c, which, s->pending->len - size);
    return true;
}

void child_relay(child *c)
{
    for (int i = OUTPUT; c->pid && i <= ERRORS; i++)
        relay_stream(c, i);
}

bool child_reap(child *c, int *status)
{
    /* Until it is waited for, its number cannot be given to anyone else's group. */
    siginfo_t ended = {0};
    if (!c->pid || waitid(P_PID, c->pid, &ended, WEXITED | WNOHANG | WNOWAIT) || !ended.si_pid)
        return false;
    child_signal(c, SIGKILL);
    keeper_remove(c->pid);
    waitpid(c->pid, status, 0);
    for (int i = OUTPUT; i <= ERRORS; i++) {
        while (relay_stream(c, i))
            continue;
        end_stream(c, i);
    }
    c->pid = 0;
    return true;
}

void child_signal(const child *c, int number)
{
    if (c->pid)
        kill(-c->pid, number);
}

void child_clear(child *c)
{
    g_free(c->title);
    g_strfreev(c->words);
    g_strfreev(c->environment);
    g_free(c->address);
    g_free(c->last_words);
}
