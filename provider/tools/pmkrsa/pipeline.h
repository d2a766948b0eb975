/* Encrypts or decrypts a stream: many segments at once, read and written in order. */
#ifndef OG_PMKRSA_PIPELINE_H
#define OG_PMKRSA_PIPELINE_H

#include "tools/pmkrsa/files.h"
#include "tools/pmkrsa/segment.h"

/* Complains on failure. Writes nothing that has not passed every check. */
bool og_pipeline_run(struct og_file *file, bool encrypts, struct og_input *input,
                     struct og_output *output);

#endif
