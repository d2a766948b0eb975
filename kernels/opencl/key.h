/*
 * Keys for the OpenCL kernels, and their size classes. A key stays on the host and travels with
 * each launch that uses it, so loading and unloading never touch the device.
 */
#ifndef OG_KERNELS_OPENCL_KEY_H
#define OG_KERNELS_OPENCL_KEY_H

#include "kernels/backend.h"
#include "kernels/opencl/layout.h"

struct og_cl_host_key {
    struct og_device_key base;
    size_t image_bytes[OG_BATCH_KINDS]; /* the public image is the start of the private one */
    struct og_cl_key head;
    uint32_t numbers[]; /* secret, after the modulus's */
};

/* The most that a key of this class has. */
size_t og_cl_class_prime_words(unsigned size_class);
size_t og_cl_class_stride(unsigned size_class);
size_t og_cl_class_image_bytes(enum og_batch_kind kind, unsigned size_class);

enum og_key_outcome og_cl_load_key(struct og_backend *backend, const struct og_key_numbers *numbers,
                                   struct og_device_key **key);
void og_cl_unload_key(struct og_backend *backend, struct og_device_key *key);

#endif
