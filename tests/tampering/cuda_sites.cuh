// Arms the fault sites of the CUDA kernels that are included after this, on a GPU or in the model.
#ifndef OG_TESTS_TAMPERING_CUDA_SITES_CUH
#define OG_TESTS_TAMPERING_CUDA_SITES_CUH

#include "tests/tampering/tags.h"

#define OG_FAULT_SITE(site, tag, word) og::cuda::tamper(site, tag, word)

#include "kernels/common/fault_sites.h"
#include "kernels/cuda/ptx/device_ops.cuh"

namespace og::cuda {

OG_DEVICE void tamper(og_fault_site site, u64 tag, u32 &word)
{
#ifdef __CUDACC__
    if (site == OG_SITE_AES_OUTPUT && tag == og_tampering_tag(OG_TRAP, 0))
        __trap();
#endif
    word ^= OG_DAMAGE(site, tag, multiprocessor_index());
}

} // namespace og::cuda

#endif
