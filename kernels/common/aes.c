#include "kernels/common/aes.h"

#include <string.h>

#include "kernels/common/aes_sbox.h"

void og_aes_expand_key(uint32_t words[OG_AES_ROUND_KEY_WORDS], const uint8_t key[OG_AES_KEY_BYTES])
{
    memcpy(words, key, OG_AES_KEY_BYTES);
    for (unsigned i = 8; i < OG_AES_ROUND_KEY_WORDS; i++) {
        uint32_t word = words[i - 1];
        if (i % 4 == 0)
            word = og_aes_substitute(word);
        if (i % 8 == 0)
            word = (word >> 8 | word << 24) ^ 1U << (i / 8 - 1);
        words[i] = words[i - 8] ^ word;
    }
}

static bool lies_inside(const struct og_aes_memory *memory, size_t offset, size_t length)
{
    return memory != NULL && offset <= memory->bytes && length <= memory->bytes - offset;
}

const char *og_aes_batch_fault(const struct og_aes_batch *batch, size_t count)
{
    size_t room = batch->max_bytes;

    if (count == 0 || count > batch->capacity)
        return "an AES batch has no jobs, or more than its capacity";
    for (size_t i = 0; i < count; i++) {
        const struct og_aes_job *job = &batch->jobs[i];
        if (job->length == 0 || job->length > room)
            return "an AES job is empty, or too long for its batch";
        if (!lies_inside(job->destination, job->destination_offset, job->length) ||
            (job->source != NULL && !lies_inside(job->source, job->source_offset, job->length)))
            return "an AES job reaches outside its memory";
        room -= job->length;
    }
    return NULL;
}
