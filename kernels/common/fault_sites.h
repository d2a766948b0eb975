/*
 * Places where a test build of the kernels damages a word, to prove the checks. The tag is a public
 * value of the work, by which a test chooses the damage: the RSA public exponent, or the low half
 * of an AES block's counter. In the product the macro is nothing. This file is also OpenCL C.
 */
#ifndef OG_KERNELS_FAULT_SITES_H
#define OG_KERNELS_FAULT_SITES_H

enum og_fault_site {
    OG_SITE_RSA_PRODUCT,
    OG_SITE_RSA_OUTPUT,
    OG_SITE_AES_ROUND,
    OG_SITE_AES_OUTPUT,
};

#ifndef OG_FAULT_SITE
#define OG_FAULT_SITE(site, tag, word) ((void)0)
#endif

#endif
