#include "tools/pmkrsa/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/wait.h"

#define REDRAW_INTERVAL_NS (100 * OG_NS_PER_MS)

enum {
    LINE_WIDTH = 48,
};

void og_progress_begin(struct og_progress *progress, const char *activity, uint64_t total,
                       uint64_t unit, const char *unit_name)
{
    *progress = (struct og_progress){activity, unit_name, total, unit, isatty(STDERR_FILENO), 0};
    og_progress_show(progress, 0);
}

void og_progress_show(struct og_progress *progress, uint64_t done)
{
    char share[LINE_WIDTH] = "";

    if (!progress->visible || og_now_ns() < progress->next_ns)
        return;
    progress->next_ns = og_now_ns() + REDRAW_INTERVAL_NS;
    if (progress->total > 0)
        snprintf(share, sizeof(share), ", %" PRIu64 "%%",
                 og_min(done * 100 / progress->total, 100));
    fprintf(stderr, "\r%s: %" PRIu64 " %s%s", progress->activity, done / progress->unit,
            progress->unit_name, share);
}

void og_progress_end(struct og_progress *progress)
{
    if (progress->visible)
        fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
    progress->visible = false;
}
