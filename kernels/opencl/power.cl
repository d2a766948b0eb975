/* Exponentiation, on either form of the arithmetic. */

/* value = value * R, for any value that fits. */
static void times_radix(const struct ring *ring, number value, number temporary)
{
    unpack(ring, temporary, ring->radix_squared, ring->limbs);
    multiply(ring, value, value, temporary);
}

/*
 * Montgomery form in and out. The exponent is at least 1, and the result is not the base. `steps`
 * has every bit that any exponent in the work-group has, so that all its teams keep step.
 */
static void power_public(const struct ring *ring, number result, number base, ulong exponent,
                         ulong steps)
{
    copy(ring, result, base);
    for (int bit = 62 - (int)clz(steps); bit >= 0; bit--) {
        const bool started = exponent >> bit > 1;
        multiply_if(ring, started, result, result, result);
        if (steps >> bit & 1)
            multiply_if(ring, started & exponent >> bit, result, result, base);
    }
}

static number table_entry(const struct ring *ring, number table, uint index)
{
    return &AT(table, index * OWN_LIMBS(ring));
}

/* Reads the whole table, because the index is secret. */
static void look_up(const struct ring *ring, number result, number table, limb index)
{
    limb masks[OG_CL_TABLE_ENTRIES];
#pragma unroll
    for (uint entry = 0; entry < OG_CL_TABLE_ENTRIES; entry++)
        masks[entry] = mask_if_zero(index ^ entry);

    for (uint i = 0; i < OWN_LIMBS(ring); i++) {
        limb chosen = 0;
#pragma unroll
        for (uint entry = 0; entry < OG_CL_TABLE_ENTRIES; entry++)
            chosen |= masks[entry] & AT(table_entry(ring, table, entry), i);
        AT(result, i) = chosen;
    }
}

/* value = value^exponent in Montgomery form, by fixed windows over the exponent's full width. */
static void power_secret(const struct ring *ring, number value, packed_number exponent,
                         number table, number temporary)
{
    set_one(ring, table);
    times_radix(ring, table, temporary);
    for (uint entry = 1; entry < OG_CL_TABLE_ENTRIES; entry++)
        multiply(ring, table_entry(ring, table, entry), table_entry(ring, table, entry - 1), value);

    copy(ring, value, table);
    for (uint bit = TEAM_LIMBS(ring) * LIMB_BITS; bit > 0;) {
        bit -= OG_CL_WINDOW_BITS;
        for (uint i = 0; i < OG_CL_WINDOW_BITS; i++)
            multiply(ring, value, value, value);
        const limb digits = bit / LIMB_BITS < ring->limbs ? exponent[bit / LIMB_BITS] : 0;
        look_up(ring, temporary, table, digits >> bit % LIMB_BITS & (OG_CL_TABLE_ENTRIES - 1));
        multiply(ring, value, value, temporary);
    }
}
