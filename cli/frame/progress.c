/* Progress and notices, which share standard error. */
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/cli.h"
#include "varhold/log.h"

#define BAR_SECONDS 0.1
#define LINE_SECONDS 2.0
#define BAR_CELLS 20
#define BAR_STEP 5
#define ERASE_LINE "\r\033[K"

static struct {
    double next; /* 0 until the first question. */
    bool on_terminal, drawn;
    int cells_given_up;
    bool measuring;
    double first_time, first_done, total;
} progress;

static double now(void)
{
    return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}

static void schedule(void)
{
    progress.next = now() + (progress.on_terminal ? BAR_SECONDS : LINE_SECONDS);
}

bool cli_progress_due(void)
{
    if (progress.next == 0) {
        progress.on_terminal =
            isatty(STDERR_FILENO) && !vh_log_is_json() && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
        schedule();
    }
    /* The first call to cli_progress_show() only starts the measuring. */
    return !progress.measuring || now() >= progress.next;
}

static void append_time_left(GString *line, double done, double total)
{
    if (done <= progress.first_done || done >= total)
        return;
    double seconds = (total - done) * (now() - progress.first_time) / (done - progress.first_done);
    long left = (long)MIN(seconds + 0.5, 1e9);
    if (left >= 3600)
        g_string_append_printf(line, ", %ld:%02ld:%02ld left", left / 3600, left / 60 % 60,
                               left % 60);
    else
        g_string_append_printf(line, ", %ld:%02ld left", left / 60, left % 60);
}

static void draw_bar(const char *text, double fraction)
{
    /* A line that wraps cannot be drawn over. The bar gives way first, in steps, to keep still. */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    long columns = window.ws_col > 0 ? window.ws_col : 80;
    long room = columns - (long)sizeof "[] " - g_utf8_strlen(text, -1);
    while (progress.cells_given_up < BAR_CELLS - BAR_STEP &&
           BAR_CELLS - progress.cells_given_up > room)
        progress.cells_given_up += BAR_STEP;
    int cells = BAR_CELLS - progress.cells_given_up;
    g_autoptr(GString) line = g_string_new("[");
    for (int cell = 1; cell <= cells; cell++)
        g_string_append_c(line, cell <= fraction * cells ? '#' : '-');
    g_string_append_printf(line, "] %s", text);
    if (g_utf8_strlen(line->str, -1) >= columns)
        g_string_truncate(line, g_utf8_offset_to_pointer(line->str, columns - 1) - line->str);
    fprintf(stderr, "\r%s\033[K", line->str);
    progress.drawn = true;
}

void cli_progress_show(double done, double total, const char *format, ...)
{
    if (!progress.measuring || total != progress.total || done < progress.first_done) {
        progress.measuring = true;
        progress.first_time = now();
        progress.first_done = done;
        progress.total = total;
    }
    if (!cli_progress_due())
        return;
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    g_autofree char *printable = cli_printable(text);
    g_autoptr(GString) line = g_string_new(printable);
    append_time_left(line, done, total);
    if (progress.on_terminal && vh_log_shows(VH_LOG_NOTICE))
        draw_bar(line->str, total > 0 ? done / total : 0);
    else
        cli_notice("%s", line->str);
    schedule();
}

void cli_progress_end(void)
{
    if (progress.drawn)
        fputs(ERASE_LINE, stderr);
    progress.drawn = false;
}

void cli_notice(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    g_autofree char *printable = cli_printable(text);
    cli_progress_end();
    if (vh_log_is_json())
        vh_log(VH_LOG_NOTICE, NULL, "%s", text);
    else if (vh_log_shows(VH_LOG_NOTICE))
        fprintf(stderr, "%s\n", printable);
}
