#include "tools/pmkrsa/pipeline.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/cores.h"
#include "tools/pmkrsa/complain.h"
#include "tools/pmkrsa/progress.h"

enum {
    /* A workspace takes up to 6.2 MiB. */
    MOST_HELPERS = 47,
    MEGABYTE = 1000000,
};

struct pipeline {
    struct og_file *file;
    bool encrypts;
    struct og_input *input;
    struct og_output *output;
    struct og_progress progress;
    _Atomic bool failed; /* set under `writing` */

    pthread_mutex_t reading;
    uint64_t segments_read;
    bool has_last;
    size_t helper_count, helper_limit;
    pthread_t helpers[MOST_HELPERS];

    pthread_mutex_t writing;
    pthread_cond_t turns[MOST_HELPERS + 1]; /* by segment; no more are under way at once */
    uint64_t segments_written, bytes_done;
};

static bool refuse_file(void)
{
    return og_complain("cannot decrypt: the key set is wrong, or the input is changed, incomplete "
                       "or not a version 1 pmkrsa file");
}

static void *help(void *pipeline);

/* False when there is nothing more to do. A failed read still takes its turn, with `*good` false.
 */
static bool read_segment(struct pipeline *pipeline, struct og_workspace *space, uint64_t *number,
                         size_t *length, bool *good)
{
    const struct og_file *file = pipeline->file;
    const size_t capacity = pipeline->encrypts
                                ? OG_SEGMENT_CHUNKS * file->chunk_bytes
                                : OG_SEGMENT_CHUNKS * file->pair_bytes + OG_TAG_BYTES;
    /* A short last chunk still fills a segment, and then an empty one follows. */
    const size_t least_if_full = pipeline->encrypts ? capacity - file->chunk_bytes + 1 : capacity;

    pthread_mutex_lock(&pipeline->reading);
    const bool has_more = !pipeline->has_last && !pipeline->failed;
    if (has_more) {
        *number = pipeline->segments_read++;
        *good = og_input_read(pipeline->input, pipeline->encrypts ? space->plain : space->cipher,
                              capacity, length);
        pipeline->has_last = !*good || *length < least_if_full;
    }
    if (has_more && !pipeline->has_last && pipeline->helper_count < pipeline->helper_limit &&
        pthread_create(&pipeline->helpers[pipeline->helper_count], NULL, help, pipeline) == 0)
        pipeline->helper_count++;
    pthread_mutex_unlock(&pipeline->reading);
    return has_more;
}

static void fail(struct pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->writing);
    pipeline->failed = true;
    for (size_t i = 0; i <= MOST_HELPERS; i++)
        pthread_cond_signal(&pipeline->turns[i]);
    pthread_mutex_unlock(&pipeline->writing);
    og_input_interrupt(pipeline->input);
}

static bool await_turn(struct pipeline *pipeline, uint64_t number)
{
    pthread_mutex_lock(&pipeline->writing);
    while (pipeline->segments_written != number && !pipeline->failed)
        pthread_cond_wait(&pipeline->turns[number % (MOST_HELPERS + 1)], &pipeline->writing);
    pthread_mutex_unlock(&pipeline->writing);
    return !pipeline->failed;
}

static void pass_turn(struct pipeline *pipeline, size_t bytes_read)
{
    pthread_mutex_lock(&pipeline->writing);
    pipeline->bytes_done += bytes_read;
    og_progress_show(&pipeline->progress, pipeline->bytes_done);
    pthread_cond_signal(&pipeline->turns[++pipeline->segments_written % (MOST_HELPERS + 1)]);
    pthread_mutex_unlock(&pipeline->writing);
}

static void work(struct pipeline *pipeline, struct og_workspace *space)
{
    uint64_t number = 0;
    size_t bytes_read = 0;
    bool good = false;

    while (read_segment(pipeline, space, &number, &bytes_read, &good)) {
        size_t length = bytes_read;
        good = good && (pipeline->encrypts ? og_segment_seal(space, number, &length)
                                           : og_segment_open(space, number, &length));
        if (!await_turn(pipeline, number))
            return;
        if (!good && !pipeline->encrypts)
            refuse_file();
        if (!good || !og_output_write(pipeline->output,
                                      pipeline->encrypts ? space->cipher : space->plain, length)) {
            fail(pipeline);
            return;
        }
        pass_turn(pipeline, bytes_read);
    }
}

static void *help(void *pipeline)
{
    struct og_workspace space;

    if (og_workspace_init(&space, ((struct pipeline *)pipeline)->file))
        work(pipeline, &space);
    else
        fail(pipeline);
    og_workspace_clear(&space);
    return NULL;
}

static bool pass_preamble(struct pipeline *pipeline, struct og_workspace *space)
{
    struct og_file *file = pipeline->file;
    uint8_t preamble[sizeof(file->preamble)];
    size_t length;

    if (pipeline->encrypts)
        return og_preamble_seal(space, file) &&
               og_output_write(pipeline->output, file->preamble, file->preamble_bytes);
    return og_input_read(pipeline->input, preamble, file->preamble_bytes, &length) &&
           ((length == file->preamble_bytes && og_preamble_open(space, file, preamble)) ||
            refuse_file());
}

bool og_pipeline_run(struct og_file *file, bool encrypts, struct og_input *input,
                     struct og_output *output)
{
    struct og_workspace space;
    struct pipeline pipeline = {
        .file = file,
        .encrypts = encrypts,
        .input = input,
        .output = output,
        .reading = PTHREAD_MUTEX_INITIALIZER,
        .writing = PTHREAD_MUTEX_INITIALIZER,
        /* More threads than cores, since some are always waiting for the device or their turn. */
        .helper_limit = og_min(og_core_count() * 3 / 2, MOST_HELPERS),
    };

    for (size_t i = 0; i <= MOST_HELPERS; i++)
        pthread_cond_init(&pipeline.turns[i], NULL);
    pipeline.failed = !og_workspace_init(&space, file) || !pass_preamble(&pipeline, &space);
    /* The line would be mixed up with text that is typed or shown. */
    if (!isatty(input->fd) && !isatty(output->fd))
        og_progress_begin(&pipeline.progress, encrypts ? "encrypting" : "decrypting",
                          (uint64_t)input->place.size, MEGABYTE, "MB");
    work(&pipeline, &space);
    /* Helpers start under this lock, and none does once the last segment is read or one failed. */
    pthread_mutex_lock(&pipeline.reading);
    pthread_mutex_unlock(&pipeline.reading);
    for (size_t i = 0; i < pipeline.helper_count; i++)
        pthread_join(pipeline.helpers[i], NULL);
    og_progress_end(&pipeline.progress);
    og_workspace_clear(&space);
    return !pipeline.failed;
}
