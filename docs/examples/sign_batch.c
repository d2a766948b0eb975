/* Signs 1,000 digests in one call, and verifies them in another. */
#include <stdio.h>

#include <osslgpu.h>

static unsigned char digests[1000][32], signatures[1000][256];
static ossl_gpu_rsa_message messages[1000];

int main(void)
{
    const ossl_gpu_rsa_padding padding = {.mode = RSA_PKCS1_PADDING, .digest = "SHA256"};
    EVP_PKEY *key = EVP_RSA_gen(2048);
    ossl_gpu *gpu = NULL;

    for (int i = 0; i < 1000; i++) {
        EVP_Digest(&i, sizeof(i), digests[i], NULL, EVP_sha256(), NULL);
        messages[i].input = digests[i];
        messages[i].input_length = sizeof(digests[i]);
        messages[i].output = signatures[i];
        messages[i].output_length = sizeof(signatures[i]);
    }
    int failed = ossl_gpu_open(NULL, &gpu) != OSSL_GPU_OK ||
                 ossl_gpu_rsa_sign(gpu, key, &padding, messages, 1000) != OSSL_GPU_OK ||
                 ossl_gpu_rsa_verify(gpu, key, &padding, messages, 1000) != OSSL_GPU_OK;
    puts(failed ? ossl_gpu_last_error() : "1000 signatures made and verified");
    ossl_gpu_close(gpu);
    EVP_PKEY_free(key);
    return failed;
}
