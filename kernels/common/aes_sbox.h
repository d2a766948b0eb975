/*
 * The AES S-box as a circuit of 115 gates, from Boyar and Peralta, "A new combinational logic
 * minimization technique with applications to cryptology" (2010), under the paper's wire names.
 * It has no table and no branch. This file is C, CUDA C++ and OpenCL C.
 */
#ifndef OG_KERNELS_AES_SBOX_H
#define OG_KERNELS_AES_SBOX_H

#if defined(__OPENCL_VERSION__) || defined(__OPENCL_C_VERSION__)
/* A CPU runs one work-item to a group, so it needs vectors to fill its registers. */
#if LANES == 1
typedef uint8 og_aes_slice;
#else
typedef uint og_aes_slice;
#endif
#else
#include <stdint.h>
typedef uint32_t og_aes_slice;
#endif

#ifdef __CUDACC__
#define OG_AES_INLINE __device__ __forceinline__
#else
#define OG_AES_INLINE static inline
#endif

/* bits[i] holds bit i of as many bytes as a slice has bits. */
OG_AES_INLINE void og_aes_sbox(og_aes_slice bits[8])
{
    typedef const og_aes_slice wire;
    /* NOLINTBEGIN(readability-isolate-declaration) */
    wire x0 = bits[7], x1 = bits[6], x2 = bits[5], x3 = bits[4];
    wire x4 = bits[3], x5 = bits[2], x6 = bits[1], x7 = bits[0];

    /* Into a tower of fields. */
    wire y14 = x3 ^ x5, y13 = x0 ^ x6, y9 = x0 ^ x3, y8 = x0 ^ x5, t0 = x1 ^ x2, y1 = t0 ^ x7;
    wire y4 = y1 ^ x3, y12 = y13 ^ y14, y2 = y1 ^ x0, y5 = y1 ^ x6, y3 = y5 ^ y8, t1 = x4 ^ y12;
    wire y15 = t1 ^ x5, y20 = t1 ^ x1, y6 = y15 ^ x7, y10 = y15 ^ t0, y11 = y20 ^ y9;
    wire y7 = x7 ^ y11, y17 = y10 ^ y11, y19 = y10 ^ y8, y16 = t0 ^ y11, y21 = y13 ^ y16;
    wire y18 = x0 ^ y16;

    /* The norm, in GF(16). */
    wire t2 = y12 & y15, t3 = y3 & y6, t4 = t3 ^ t2, t5 = y4 & x7, t6 = t5 ^ t2, t7 = y13 & y16;
    wire t8 = y5 & y1, t9 = t8 ^ t7, t10 = y2 & y7, t11 = t10 ^ t7, t12 = y9 & y11;
    wire t13 = y14 & y17, t14 = t13 ^ t12, t15 = y8 & y10, t16 = t15 ^ t12, t17 = t4 ^ t14;
    wire t18 = t6 ^ t16, t19 = t9 ^ t14, t20 = t11 ^ t16, t21 = t17 ^ y20, t22 = t18 ^ y19;
    wire t23 = t19 ^ y21, t24 = t20 ^ y18;

    /* Its inverse. */
    wire t25 = t21 ^ t22, t26 = t21 & t23, t27 = t24 ^ t26, t28 = t25 & t27, t29 = t28 ^ t22;
    wire t30 = t23 ^ t24, t31 = t22 ^ t26, t32 = t31 & t30, t33 = t32 ^ t24, t34 = t23 ^ t33;
    wire t35 = t27 ^ t33, t36 = t24 & t35, t37 = t36 ^ t34, t38 = t27 ^ t36, t39 = t29 & t38;
    wire t40 = t25 ^ t39;

    /* The inverse in GF(256). */
    wire t41 = t40 ^ t37, t42 = t29 ^ t33, t43 = t29 ^ t40, t44 = t33 ^ t37, t45 = t42 ^ t41;
    wire z0 = t44 & y15, z1 = t37 & y6, z2 = t33 & x7, z3 = t43 & y16, z4 = t40 & y1;
    wire z5 = t29 & y7, z6 = t42 & y11, z7 = t45 & y17, z8 = t41 & y10, z9 = t44 & y12;
    wire z10 = t37 & y3, z11 = t33 & y4, z12 = t43 & y13, z13 = t40 & y5, z14 = t29 & y2;
    wire z15 = t42 & y9, z16 = t45 & y14, z17 = t41 & y8;

    /* Out of the tower, and the affine map. */
    wire t46 = z15 ^ z16, t47 = z10 ^ z11, t48 = z5 ^ z13, t49 = z9 ^ z10, t50 = z2 ^ z12;
    wire t51 = z2 ^ z5, t52 = z7 ^ z8, t53 = z0 ^ z3, t54 = z6 ^ z7, t55 = z16 ^ z17;
    wire t56 = z12 ^ t48, t57 = t50 ^ t53, t58 = z4 ^ t46, t59 = z3 ^ t54, t60 = t46 ^ t57;
    wire t61 = z14 ^ t57, t62 = t52 ^ t58, t63 = t49 ^ t58, t64 = z4 ^ t59, t65 = t61 ^ t62;
    wire t66 = z1 ^ t63, t67 = t64 ^ t65;
    /* NOLINTEND(readability-isolate-declaration) */
    bits[7] = t59 ^ t63;
    bits[4] = t53 ^ t66;
    bits[6] = ~(t64 ^ bits[4]);
    bits[5] = ~(t55 ^ t67);
    bits[3] = t51 ^ t66;
    bits[2] = t47 ^ t65;
    bits[1] = ~(t56 ^ t62);
    bits[0] = ~(t48 ^ t60);
}

/* Substitutes each byte of a word. */
OG_AES_INLINE og_aes_slice og_aes_substitute(og_aes_slice word)
{
    og_aes_slice bits[8];
    og_aes_slice result = 0;

    for (unsigned i = 0; i < 8; i++)
        bits[i] = word >> i;
    og_aes_sbox(bits);
    for (unsigned i = 0; i < 8; i++)
        result |= (bits[i] & 0x01010101U) << i;
    return result;
}

#endif
