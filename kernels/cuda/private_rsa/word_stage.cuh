// The parts of a private operation that work on words in shared memory, whatever the engine: taking
// the operand in, drawing blinding values, recombining the halves and letting the result out.
// The whole block calls each function. Only the size class and n steer addresses and loops.
#ifndef OG_CUDA_PRIVATE_RSA_WORD_STAGE_CUH
#define OG_CUDA_PRIVATE_RSA_WORD_STAGE_CUH

#include "kernels/backend.h"
#include "kernels/cuda/private_rsa/chacha.cuh"
#include "kernels/cuda/private_rsa/columns.cuh"
#include "kernels/cuda/rns/channel.cuh"

namespace og::cuda {

template <unsigned kClass, unsigned kOperations, unsigned kThreads, unsigned kBlocksPerOperation>
class WordStage {
  public:
    static constexpr SizeClass kSize = kSizeClasses[kClass];
    static constexpr KeyLayout kKey{kSize};
    static constexpr unsigned kWords = kSize.prime_words;
    static constexpr unsigned kChannels = kSize.channels;

    // One operation's secrets. Its size in words is odd, to spread operations over the banks.
    struct OperandScratch {
        u32 operand[2 * kWords];
        u32 result[2 * kWords + 1];
        u32 half[2][kWords + 1];
        u32 digits[2][kChannels];
        Column columns[2][kWords + 2];
    };
    static_assert(sizeof(OperandScratch) / sizeof(u32) % 2 == 1);

    // This outlives the places, whose memory the exponentiation borrows.
    struct BlockState {
        const u32 *keys[kOperations];
        u32 key_serials[kOperations];
        u32 failed[kOperations];
        u32 nonzero[kOperations]; // a secret mask
    };

    OG_DEVICE WordStage(const PrivateBatch &batch, u8 *block_state, u8 *places)
        : batch_(batch), block_state_(*reinterpret_cast<BlockState *>(block_state)),
          places_(reinterpret_cast<OperandScratch *>(places))
    {
    }

    OG_DEVICE OperandScratch &place(unsigned operation) const { return places_[operation]; }
    OG_DEVICE const u32 *key(unsigned operation) const
    {
        return in_global_memory(block_state_.keys[operation]);
    }
    OG_DEVICE const u32 *key_half(unsigned operation, unsigned half) const
    {
        return key(operation) + (kKey.halves + half * kKey.half_words);
    }
    // Spare places repeat the batch's last operation, and their results are dropped.
    OG_DEVICE bool is_real(unsigned operation) const
    {
        return operation < batch_.block_operations && position(operation) < batch_.count;
    }
    // Whether a real operation failed is public. A spare place may have skipped its exponentiation,
    // and then passes only where the operand is a multiple of the prime, so it must not branch.
    OG_DEVICE void fail_if(u32 fault, unsigned operation) const
    {
        if (opaque(fault & mask_of_bit(is_real(operation) ? 1 : 0)) != 0)
            atomic_or(&block_state_.failed[operation], 1);
    }

    OG_DEVICE void read_keys() const
    {
        for_each<1, kLastWarp>([&](unsigned operation, unsigned /*item*/) {
            // Both readings cross the bus together.
            const u32 serial = batch_.key_serials[source(operation)];
            block_state_.keys[operation] = batch_.keys[source(operation)];
            block_state_.key_serials[operation] = serial;
            block_state_.failed[operation] = 0;
        });
    }

    // Draws the public tables and a lone operation's key into the cache, which spares it a chain of
    // misses later. Follows the barrier after read_keys.
    OG_DEVICE void warm_cache() const
    {
        if constexpr (kOperations == 1) {
            constexpr unsigned kLineWords = 32;
            for_each<kKey.words / kLineWords + 1>([&](unsigned /*operation*/, unsigned line) {
                prefetch(key(0) + size_t{line} * kLineWords);
            });
            for_each<kChannels *(kWords + 2) / kLineWords + 1>(
                [&](unsigned /*operation*/, unsigned line) {
                    prefetch(batch_.tables.cofactor_words + size_t{line} * kLineWords);
                });
        }
    }

    OG_DEVICE void read_operands() const
    {
        for_each<2 * kWords>([&](unsigned operation, unsigned i) {
            keep_operand_word(operation, i, operand_word(operation, i));
        });
    }

    // The same around other work, which hides the bus's delay where a thread has just one word.
    template <class Work>
    OG_DEVICE void read_operands_during(Work work) const
    {
        if constexpr (kOperations * 2 * kWords <= kThreads) {
            u32 word = 0;
            for_each<2 * kWords>(
                [&](unsigned operation, unsigned i) { word = operand_word(operation, i); });
            work();
            for_each<2 * kWords>(
                [&](unsigned operation, unsigned i) { keep_operand_word(operation, i, word); });
        } else {
            read_operands();
            work();
        }
    }

    // Blinding leaves zero as it is, and the chip runs measurably faster on zeros. So one takes its
    // place until recombine. The mask comes from this reading of the operand and the check from the
    // next, so that damage to either one fails the check.
    OG_DEVICE void replace_zero_operands() const
    {
        for_each<1>([&](unsigned operation, unsigned /*item*/) {
            u32 *operand = place(operation).operand;
            u32 any = 0;
            OG_UNROLL_BY_16
            for (unsigned i = 0; i < 2 * kWords; i++)
                any |= operand[i];
            const u32 nonzero = mask_of_bit((any | (0U - any)) >> 31);
            operand[0] |= ~nonzero & 1;
            block_state_.nonzero[operation] = nonzero;
        });
    }

    // Leaves kWords random words in each half.
    OG_DEVICE void draw_blinding() const
    {
        constexpr unsigned kBlocks = kWords / kChachaWords;
        for_each<2 * kBlocks, kLastWarp - 1>([&](unsigned operation, unsigned i) {
            u32 *out = &place(operation).half[i / kBlocks][size_t{i % kBlocks} * kChachaWords];
            const u32 counter = (block_index() * kOperations + operation) * 2 * kBlocks + i;
            chacha_block(out, batch_.seed, batch_.nonce, counter);
        });
    }

    // From each half's digits in base A to result = half[0] * q + half[1] * p mod n.
    OG_DEVICE void recombine() const
    {
        sync_block();
        for_each<2 * (kWords + 2)>([&](unsigned operation, unsigned i) {
            sum_cofactors(place(operation), i / (kWords + 2), i % (kWords + 2));
        });
        sync_block();
        for_each<2 * kCarryLanes>(
            [&](unsigned operation, unsigned i) { carry_half(operation, i / kCarryLanes); });
        sync_block();
        for_each<2 * kWords + 1>(
            [&](unsigned operation, unsigned i) { sum_products(operation, i); });
        sync_block();
        for_each<kCarryLanes, kLastWarp>(
            [&](unsigned operation, unsigned /*lane*/) { carry_and_reduce(operation); });
    }

    // Fails an operation unless each half's digits are one and the same number below `limit`, its
    // result is below n, and its key is the one that the host meant.
    OG_DEVICE void judge(u32 limit) const
    {
        sync_block();
        for_each<2 * kChannels>([&](unsigned operation, unsigned i) {
            const u32 *digits = place(operation).digits[i / kChannels];
            const u32 digit = digits[i % kChannels];
            fail_if((digit ^ digits[0]) | digit / limit, operation);
        });
        for_each<kCarryLanes, kLastWarp>([&](unsigned operation, unsigned /*lane*/) {
            const u32 other_key = key(operation)[kKey.serial] ^ block_state_.key_serials[operation];
            fail_if((below_modulus(operation) ^ 1) | other_key, operation);
        });
        sync_block();
    }

    template <unsigned kSharedBytes>
    static OG_DEVICE void wipe()
    {
        sync_block();
        for (unsigned i = thread_index(); i < kSharedBytes / sizeof(Words4); i += kThreads)
            reinterpret_cast<Words4 *>(shared_memory())[i] = {};
    }

    // Writes the results, wipes all shared memory, and tells the host. The wipe's barrier puts
    // every result before the verdicts. Other warps may still be wiping when those arrive.
    template <unsigned kSharedBytes>
    OG_DEVICE void release() const
    {
        static_assert(kOperations <= kThreads);
        for_each<2 * kWords>([&](unsigned operation, unsigned i) {
            const u32 word = swap_bytes(place(operation).result[2 * kWords - 1 - i]);
            if (is_real(operation))
                batch_.output[position(operation) * 2 * kWords + i] =
                    block_state_.failed[operation] != 0 ? 0 : word;
        });
        const unsigned mine = thread_index();
        const bool reports = mine < kOperations && is_real(mine);
        // Read here, since the wipe clears it.
        const bool failed = opaque(block_state_.failed[mine % kOperations]) != 0;

        wipe<kSharedBytes>();
        if (reports) {
            fence_host();
            batch_.verdicts[position(mine)] = failed ? OG_VERDICT_CHECK_FAILED : OG_VERDICT_GOOD;
        }
    }

  private:
    static constexpr unsigned kLastWarp = kThreads / kWarp - 1;
    // A lone operation would keep the whole block waiting for one thread's carries.
    static constexpr unsigned kCarryLanes = kOperations == 1 ? kWarp : 1;
    using HalfCarrier = Carrier<kWords + 1, kCarryLanes>;
    using ResultCarrier = Carrier<2 * kWords + 1, kCarryLanes>;

    // Short loops that start at different warps run side by side.
    template <unsigned kItems, unsigned kFirstWarp = 0, class Body>
    static OG_DEVICE void for_each(Body body)
    {
        const unsigned first =
            (thread_index() + kThreads - kFirstWarp * kWarp % kThreads) % kThreads;
        for (unsigned i = first; i < kOperations * kItems; i += kThreads)
            body(i / kItems, i % kItems);
    }

    OG_DEVICE unsigned position(unsigned operation) const
    {
        return block_index() / kBlocksPerOperation * batch_.block_operations + operation;
    }

    OG_DEVICE unsigned source(unsigned operation) const
    {
        return is_real(operation) ? position(operation) : batch_.count - 1;
    }

    OG_DEVICE u32 operand_word(unsigned operation, unsigned i) const
    {
        return batch_.input[source(operation) * 2 * kWords + i];
    }
    OG_DEVICE void keep_operand_word(unsigned operation, unsigned i, u32 word) const
    {
        place(operation).operand[2 * kWords - 1 - i] = swap_bytes(word);
    }

    OG_DEVICE void sum_cofactors(OperandScratch &at, unsigned half, unsigned column) const
    {
        const u32 *words = in_global_memory(batch_.tables.cofactor_words) + column;
        Column sum = {};
        OG_UNROLL_BY_16
        for (size_t i = 0; i < kChannels; i++)
            sum = sum.plus(product(at.digits[half][i], words[i * (kWords + 2)]));
        at.columns[half][column] = sum;
    }

    // The last column is the sum of digit / a in units of 2^-62: how many times MA to take off.
    OG_DEVICE void carry_half(unsigned operation, unsigned half) const
    {
        OperandScratch &at = place(operation);
        const u32 *minus_product =
            in_global_memory(batch_.tables.cofactor_words) + size_t{kChannels} * (kWords + 2);
        const Column fraction = at.columns[half][kWords + 1];
        const auto alpha =
            static_cast<u32>(((u64{fraction.high} << 32 | fraction.middle) + (1U << 29)) >> 30);
        const u32 kept = block_state_.nonzero[operation];
        HalfCarrier::carry(
            [&](unsigned i) { return at.columns[half][i].plus(product(alpha, minus_product[i])); },
            [&](unsigned i, u32 word) { at.half[half][i] = kept & word; });
    }

    static OG_DEVICE Column &result_column(OperandScratch &at, unsigned column)
    {
        return at.columns[column % 2][column / 2];
    }

    OG_DEVICE void sum_products(unsigned operation, unsigned column) const
    {
        OperandScratch &at = place(operation);
        const u32 *q = key_half(operation, 0) + kKey.other_prime;
        const u32 *p = key_half(operation, 1) + kKey.other_prime;
        Column sum = {};
        // Every column takes the same turns, since a warp would wait for each length of loop.
        OG_UNROLL_BY_16
        for (unsigned i = 0; i < kWords; i++) {
            const unsigned j = column - i;
            sum = sum.plus(product(j <= kWords ? at.half[0][j] : 0, q[i]));
            sum = sum.plus(product(j <= kWords ? at.half[1][j] : 0, p[i]));
        }
        result_column(at, column) = sum;
    }

    // The sum is below 2^10 * n, so its top bits give its quotient by n, or one less.
    OG_DEVICE void carry_and_reduce(unsigned operation) const
    {
        OperandScratch &at = place(operation);
        ResultCarrier::carry([&](unsigned i) { return result_column(at, i); },
                             [&](unsigned i, u32 word) { at.result[i] = word; });

        const u32 shift = key(operation)[kKey.top_shift];
        const u64 top = u64{at.result[shift / 32 + 1]} << 32 | at.result[shift / 32];
        const u64 scaled =
            product(static_cast<u32>(top >> shift % 32), key(operation)[kKey.reciprocal]);
        subtract_modulus(operation, static_cast<u32>(scaled >> (kQuotientBits + 31)));
        subtract_modulus(operation, below_modulus(operation) ^ 1);
    }

    // Passes on the words of result - times * n, as -n is ~n + 1, and returns their carry.
    template <class Words>
    OG_DEVICE u32 less_modulus(unsigned operation, u32 times, Words put) const
    {
        const u32 *result = place(operation).result;
        const u32 *n = key(operation) + kKey.modulus;
        return ResultCarrier::carry(
            [&](unsigned i) { return Column{}.plus(multiply_add(times, ~n[i], result[i])); }, put,
            times);
    }

    OG_DEVICE void subtract_modulus(unsigned operation, u32 times) const
    {
        less_modulus(operation, times,
                     [&](unsigned i, u32 word) { place(operation).result[i] = word; });
    }

    OG_DEVICE u32 below_modulus(unsigned operation) const
    {
        return opaque(less_modulus(operation, 1, [](unsigned /*i*/, u32 /*word*/) {}) ^ 1);
    }

    const PrivateBatch &batch_;
    BlockState &block_state_;
    OperandScratch *places_;
};

} // namespace og::cuda

#endif
