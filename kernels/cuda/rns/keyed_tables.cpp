#include "kernels/cuda/rns/keyed_tables.h"

#include <stdexcept>

namespace og::cuda {
namespace {

using Row = std::vector<u32>;

// Channel `index` of A and B taken as one base.
class KeyedChannel {
  public:
    KeyedChannel(const RnsBasis &basis, unsigned index)
        : basis_(basis), index_(index), in_a_(index < basis.a.size()),
          own_(index % basis.size.channels), m_(in_a_ ? basis.a[own_] : basis.b[own_])
    {
        const u32 cofactor = in_a_ ? m_.times(basis.a_cofactors[own_], base_product(basis.b, m_))
                                   : m_.times(basis.b_cofactors[own_], base_product(basis.a, m_));
        const u32 square = m_.times(m_.radix(), m_.inverse(cofactor));
        // The modulus is 3 mod 4, so this is a root of the number or else of its negative.
        scale_ = m_.power(square, m_.modulus() / 4 + 1);
        sign_ = m_.times(scale_, scale_) == square ? 1 : ~0U;
    }

    KeyedSlot slot(const KeyedShape &shape) const
    {
        const u32 product = base_product(basis_.b, m_);
        const u32 entering = in_a_ ? scale_ : m_.times(scale_, basis_.b_cofactors[own_]);
        return {m_.modulus(),
                sign_,
                in_a_ ? own_ : shape.first_input_of_b() + own_,
                product,
                m_.negative(m_.times(m_.times(scale_, 1U << 16), product)),
                index_,
                m_.times(m_.radix(), entering),
                m_.times(m_.radix(), m_.inverse(entering))};
    }

    // The engine divides a sum by 2^48. KeyedMatrix divides a factor by R for each product it
    // makes.
    Row row(const KeyedShape &shape) const
    {
        const u32 weight = m_.times(scale_, u64{1} << 48);
        Row entries;
        for (const PrimeField &a : basis_.a)
            entries.push_back(
                m_.times(weight, a.modulus() == m_.modulus()
                                     ? m_.radix()
                                     : m_.times(m_.radix(2), m_.inverse(a.modulus()))));
        entries.resize(shape.first_input_of_b());
        for (const u32 cofactor : base_cofactors(basis_.b, m_))
            entries.push_back(m_.times(weight, cofactor));
        return entries;
    }

  private:
    const RnsBasis &basis_;
    unsigned index_;
    bool in_a_;
    unsigned own_;
    PrimeField m_;
    u32 scale_, sign_;
};

Row alpha_row(const RnsBasis &basis, const KeyedShape &shape)
{
    Row weights;
    for (const Base *base : {&basis.a, &basis.b}) {
        weights.resize(base == &basis.a ? 0 : shape.first_input_of_b());
        for (const PrimeField &m : *base)
            weights.push_back(rounded_quotient(u64{1} << kKeyedWeightShift, m.modulus()));
    }
    return weights;
}

// Appends the slots of one base's groups.
void list_slots(KeyedTables &tables, const RnsBasis &basis, const KeyedShape &shape, bool in_a)
{
    const unsigned end = (in_a ? 1 : 2) * shape.channels;
    unsigned next = end - shape.channels;

    for (unsigned warp = 0; warp < shape.warps; warp++) {
        const unsigned count = kGroupSlots * (in_a ? shape.roles[warp].a : shape.roles[warp].b);
        for (unsigned i = 0; i < count; i++) {
            const bool gives_alpha = in_a && i + 1 == kGroupSlots;
            if (!gives_alpha && next < end) {
                const KeyedChannel channel(basis, next++);
                tables.slots.push_back(channel.slot(shape));
                tables.rows.push_back(channel.row(shape));
                continue;
            }
            // Its digit goes to banks that the channels before it leave free.
            KeyedSlot spare = {};
            spare.input = (shape.rows_for_a() + warp) * kRowInputs +
                          (tables.slots.back().input + (tables.slots.back().modulus != 0 ? 4 : 1)) %
                              kRowInputs;
            spare.residue = 2 * shape.channels;
            tables.slots.push_back(spare);
            tables.rows.push_back(gives_alpha ? alpha_row(basis, shape) : Row());
        }
    }
    if (next != end)
        throw std::logic_error("the warps' roles leave a channel out");
}

Fragment lay_out(const KeyedTables &tables, const KeyedShape &shape, size_t group, size_t row)
{
    Fragment fragment = {};
    for (size_t lane = 0; lane < kWarp; lane++) {
        const size_t slot = group * kGroupSlots + lane / 4;
        size_t first = row * kRowInputs + lane % 4 * 4;
        const bool of_a = first < shape.first_input_of_b();
        if (!of_a && group >= shape.groups().a)
            first += (group - shape.groups().a) * kGroupSlots;

        const Row &entries = tables.rows[slot];
        Words4 words = {};
        for (size_t i = 0; i < 4 && first + i < entries.size(); i++)
            words.word[i] = entries[first + i];
        if (!of_a || tables.slots[slot].modulus == 0)
            words = transposed(words);
        for (size_t i = 0; i < 4; i++)
            fragment.operands[i / 2][lane].word[i % 2] = words.word[i];
    }
    return fragment;
}

} // namespace

KeyedTables::KeyedTables(const RnsBasis &basis, const KeyedShape &shape)
{
    list_slots(*this, basis, shape, true);
    list_slots(*this, basis, shape, false);
    for (size_t group = 0; group < slots.size() / kGroupSlots; group++) {
        const size_t count = group < shape.groups().a ? shape.rows_for_a() : shape.rows_for_b();
        for (size_t row = 0; row < count; row++)
            matrix.push_back(lay_out(*this, shape, group, row));
    }
}

} // namespace og::cuda
