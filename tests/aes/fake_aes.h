/* Gives the fake device a cipher that misbehaves on request, and has it pass for a GPU. */
#ifndef OG_TESTS_FAKE_AES_H
#define OG_TESTS_FAKE_AES_H

#include "tests/service/rig.h"

enum og_aes_fault {
    OG_AES_SOUND,
    OG_AES_WRONG_COUNTER,
    OG_AES_WRITES_NOTHING,
    OG_AES_ZEROES_A_BLOCK, /* of each job, which a spot check will hardly find */
    OG_AES_FAILS_ONCE,
    OG_AES_HOLDS,
    OG_AES_CANNOT_ATTACH,
    OG_AES_DETACHES_SLOWLY_ONCE, /* for longer than a client waits for any answer */
};

extern struct og_fake_aes {
    _Atomic int fault; /* enum og_aes_fault */
    _Atomic int memories, batches;
    _Atomic int dirty_detaches;   /* of memory that was not all zeros */
    uint8_t *_Atomic last_memory; /* the service's mapping of what was attached last */
} og_fake_aes;

/* In place of og_rig_prepare. */
void og_fake_aes_prepare(void);
/* In place of og_rig_stop. Also whether every batch was released and every memory detached. */
bool og_fake_aes_stop(void);

bool og_is_all_zeros(const uint8_t *bytes, size_t length);

#endif
