/* The public RSA calls: their arguments and their errors. */
#include <openssl/err.h>

#include "client/host/lock.h"
#include "kernels/common/constant_time.h"
#include "library/context.h"
#include "library/rsa/team.h"

static const char *explain(ossl_gpu_status status)
{
    switch (status) {
    case OSSL_GPU_BAD_KEY:
        return "its key is missing, is not an exportable RSA key, lacks its private half or "
               "forbids this padding";
    case OSSL_GPU_BAD_ARGUMENT:
        return "its input does not fit the key and padding, or its output is shorter than the key";
    case OSSL_GPU_REJECTED:
        return "its signature or ciphertext is wrong";
    default:
        return "OpenSSL could not compute with its key";
    }
}

static ossl_gpu_status sum_up(const struct og_rsa_call *call)
{
    const ossl_gpu_rsa_message *messages = call->messages;
    size_t first = 0;

    /* Whether v1.5 padding was good must not show in the time, so this is said in any case. */
    if (call->scheme.action == OG_DECRYPT && call->scheme.mode == RSA_PKCS1_PADDING) {
        og_library_fail(OSSL_GPU_SOME_FAILED, "see each message's status");
        return og_ct_select(og_ct_mask_if_zero(call->failed), OSSL_GPU_OK, OSSL_GPU_SOME_FAILED);
    }
    if (call->failed == 0)
        return OSSL_GPU_OK;
    while (messages[first].status == OSSL_GPU_OK)
        first++;
    return og_library_fail(OSSL_GPU_SOME_FAILED, "message %zu is the first that failed: %s", first,
                           explain(messages[first].status));
}

static ossl_gpu_status perform(enum og_action action, ossl_gpu *gpu, EVP_PKEY *key,
                               const ossl_gpu_rsa_padding *padding, ossl_gpu_rsa_message *messages,
                               size_t count)
{
    struct og_rsa_call call = {.key = key, .messages = messages, .count = count};
    ossl_gpu_status status = OSSL_GPU_BAD_ARGUMENT;

    /* Helpers work on this thread's stack. */
    int cancel_state = og_hold_cancellation();
    if (gpu == NULL || padding == NULL || (messages == NULL && count > 0)) {
        og_library_fail(status, "the context, the padding or the messages are NULL");
    } else {
        call.state = gpu->rsa;
        ERR_set_mark();
        status = og_scheme_init(&call.scheme, gpu->rsa, action, padding);
        ERR_pop_to_mark();
    }
    if (status == OSSL_GPU_OK && count > 0)
        og_rsa_call_perform(&call);
    for (size_t i = 0; status != OSSL_GPU_OK && messages != NULL && i < count; i++)
        messages[i].status = status;
    og_scheme_clear(&call.scheme);
    og_restore_cancellation(cancel_state);
    return status == OSSL_GPU_OK && messages != NULL ? sum_up(&call) : status;
}

ossl_gpu_status ossl_gpu_rsa_sign(ossl_gpu *gpu, EVP_PKEY *key, const ossl_gpu_rsa_padding *padding,
                                  ossl_gpu_rsa_message *messages, size_t count)
{
    return perform(OG_SIGN, gpu, key, padding, messages, count);
}

ossl_gpu_status ossl_gpu_rsa_verify(ossl_gpu *gpu, EVP_PKEY *key,
                                    const ossl_gpu_rsa_padding *padding,
                                    ossl_gpu_rsa_message *messages, size_t count)
{
    return perform(OG_VERIFY, gpu, key, padding, messages, count);
}

ossl_gpu_status ossl_gpu_rsa_encrypt(ossl_gpu *gpu, EVP_PKEY *key,
                                     const ossl_gpu_rsa_padding *padding,
                                     ossl_gpu_rsa_message *messages, size_t count)
{
    return perform(OG_ENCRYPT, gpu, key, padding, messages, count);
}

ossl_gpu_status ossl_gpu_rsa_decrypt(ossl_gpu *gpu, EVP_PKEY *key,
                                     const ossl_gpu_rsa_padding *padding,
                                     ossl_gpu_rsa_message *messages, size_t count)
{
    return perform(OG_DECRYPT, gpu, key, padding, messages, count);
}

void ossl_gpu_rsa_forget(ossl_gpu *gpu, const EVP_PKEY *key)
{
    if (gpu != NULL)
        og_batch_key_forget(gpu->rsa, key);
}
