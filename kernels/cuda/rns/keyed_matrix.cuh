// Makes one prime's matrix for the keyed engine, from the public factors and the key's seeds. The
// seeds and the matrix are secret, and no address or branch depends on them.
#ifndef OG_CUDA_RNS_KEYED_MATRIX_CUH
#define OG_CUDA_RNS_KEYED_MATRIX_CUH

#include "kernels/cuda/rns/channel.cuh"
#include "kernels/cuda/rns/keyed_layout.cuh"

namespace og::cuda {

template <class Plan, unsigned kThreads>
class KeyedMatrix {
    static constexpr SeedLayout kSeeds{kSizeClasses[Plan::kClass]};
    static constexpr unsigned kRowsForA = Plan::kShape.rows_for_a();
    static constexpr unsigned kRowsForB = Plan::kShape.rows_for_b();
    static constexpr unsigned kFirstInputOfB = Plan::kShape.first_input_of_b();
    static constexpr unsigned kGroupsInA = Plan::kShape.groups().a;
    static constexpr unsigned kGroups = kGroupsInA + Plan::kShape.groups().b;

  public:
    static OG_DEVICE unsigned first_fragment(unsigned group)
    {
        return group * kRowsForB +
               (group < kGroupsInA ? group : kGroupsInA) * (kRowsForA - kRowsForB);
    }

    // The whole block calls this.
    static OG_DEVICE void make(Fragment *matrix, const Tables &tables, const u32 *seeds)
    {
        const unsigned lane = thread_index() % kWarp;
        Words4 multiples[kRowsForB];

        OG_UNROLL
        for (unsigned i = 0; i < 4 * kRowsForB; i++)
            multiples[i / 4].word[i % 4] = seeds[kSeeds.multiples + first_input(i / 4) + i % 4];
        OG_NO_UNROLL
        for (unsigned group = thread_index() / kWarp; group < kGroups; group += kThreads / kWarp) {
            const unsigned first = first_fragment(group);
            const KeyedSlot slot = tables.keyed_slots[group * kGroupSlots + lane / 4];
            Words4 entries[kRowsForA];
            OG_UNROLL
            for (unsigned row = 0; row < kRowsForA; row++)
                entries[row] = read(tables.keyed_matrix[first + (has_row(group, row) ? row : 0)]);

            const u32 prime = seeds[kSeeds.prime + slot.residue];
            const u32 diagonal = seeds[kSeeds.diagonal + slot.residue % Plan::kShape.channels];
            OG_UNROLL
            for (unsigned row = 0; row < kRowsForB; row++) {
                Words4 made;
                OG_UNROLL
                for (unsigned i = 0; i < 4; i++) {
                    const u32 m = slot.modulus;
                    const u32 sum =
                        reduce(multiply_add(multiples[row].word[i], prime, slot.product), m);
                    const u32 secret = first_input(row) + i == slot.input ? diagonal : sum;
                    made.word[i] = trim(reduce_product(secret, entries[row].word[i], m), m);
                }
                if (slot.modulus != 0 && first_input(row) < kFirstInputOfB)
                    entries[row] = transposed(made);
            }
            OG_UNROLL
            for (unsigned row = 0; row < kRowsForA; row++)
                if (has_row(group, row))
                    write(matrix[first + row], entries[row]);
        }
    }

  private:
    static OG_DEVICE unsigned first_input(unsigned row)
    {
        return row * kRowInputs + thread_index() % 4 * 4;
    }
    static OG_DEVICE bool has_row(unsigned group, unsigned row)
    {
        return row < kRowsForB || group < kGroupsInA;
    }

    static OG_DEVICE Words4 read(const Fragment &fragment)
    {
        const unsigned lane = thread_index() % kWarp;
        return joined(fragment.operands[0][lane], fragment.operands[1][lane]);
    }
    static OG_DEVICE void write(Fragment &fragment, const Words4 &words)
    {
        const unsigned lane = thread_index() % kWarp;
        fragment.operands[0][lane] = {{words.word[0], words.word[1]}};
        fragment.operands[1][lane] = {{words.word[2], words.word[3]}};
    }
};

} // namespace og::cuda

#endif
