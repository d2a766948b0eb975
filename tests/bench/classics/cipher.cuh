// After Koyanagawa and Yoshida: AES-256-CTR, one block to a thread at a time. Each variant adds to
// the last: a loop over rounds with its table in global memory, then unrolled, then with the table
// in shared memory.
#ifndef OG_BENCH_CLASSICS_CIPHER_CUH
#define OG_BENCH_CLASSICS_CIPHER_CUH

#include <cstring>

#include "kernels/common/aes.h"
#include "kernels/common/aes_sbox.h"
#include "tests/bench/classics/experiment.h"
#include "tests/kernels/aes_rig.h"

namespace og::classics {

constexpr unsigned kTableWords = 256;
constexpr unsigned kAesRounds = 14;

// Entry x is what S(x) in row 0 adds to its column: from the low byte, 2, 1, 1 and 3 times S(x).
struct FillTable {
    u32 *table;

    OG_DEVICE void operator()() const
    {
        const u32 once = og_aes_substitute(thread_index()) & 0xff;
        const u32 twice = once << 1 ^ (once >> 7) * 0x11b;
        table[thread_index()] = twice | once << 8 | once << 16 | (twice ^ once) << 24;
    }
};

struct CipherWork {
    const Words4 *source;
    Words4 *destination;
    unsigned length; // in blocks
    const u32 *table;
    u64 counter_high, counter_low;
    u32 round_keys[OG_AES_ROUND_KEY_WORDS];
    Grid grid;
};

template <bool kUnrolled, bool kSharedTable>
struct Cipher : CipherWork {
    OG_DEVICE void operator()() const
    {
        u32 *shared = reinterpret_cast<u32 *>(shared_memory());
        if (kSharedTable) {
            for (unsigned i = thread_index(); i < kTableWords; i += grid.threads)
                shared[i] = table[i];
            sync_block();
        }
        for (unsigned at = block_index() * grid.threads + thread_index(); at < length;
             at += grid.blocks * grid.threads) {
            Words4 block = source[at];
            const Words4 stream = keystream(kSharedTable ? shared : table, at);
            for (unsigned i = 0; i < 4; i++)
                block.word[i] ^= stream.word[i];
            destination[at] = block;
        }
    }

    OG_DEVICE Words4 keystream(const u32 *entries, unsigned at) const
    {
        const u64 low = counter_low + at;
        const u64 high = counter_high + (low < at);
        const u64 columns[] = {high >> 32, high, low >> 32, low};
        Words4 state;
        for (unsigned i = 0; i < 4; i++)
            state.word[i] = swap_bytes(static_cast<u32>(columns[i])) ^ round_keys[i];

        if constexpr (kUnrolled) { // NOLINT(bugprone-branch-clone): the pragmas differ
            OG_UNROLL
            for (unsigned number = 1; number < kAesRounds; number++)
                state = round<false>(entries, state, number);
        } else {
            OG_NO_UNROLL
            for (unsigned number = 1; number < kAesRounds; number++)
                state = round<false>(entries, state, number);
        }
        return round<true>(entries, state, kAesRounds);
    }

    template <bool kLast>
    OG_DEVICE Words4 round(const u32 *entries, const Words4 &state, unsigned number) const
    {
        Words4 next;
        OG_UNROLL
        for (unsigned column = 0; column < 4; column++) {
            next.word[column] = round_keys[4 * number + column];
            OG_UNROLL
            for (unsigned row = 0; row < 4; row++) {
                const u32 entry = entries[state.word[(column + row) % 4] >> 8 * row & 0xff];
                const u32 term = kLast ? entry >> 8 & 0xff : entry;
                next.word[column] ^= term << 8 * row | term >> (32 - 8 * row) % 32;
            }
        }
        return next;
    }
};

// One message on the device, and OpenSSL's encryption of it.
template <class Machine>
class CipherExperiment {
  public:
    CipherExperiment(Machine &machine, unsigned bytes)
        : machine_(machine), expected_(bytes), source_(machine.upload(prepare())),
          destination_(machine.template array<u8>(bytes))
    {
    }

    const og_aes_job &job() const { return job_; }

    // `run` takes the destination and the source, and returns seconds.
    template <class Run>
    Trial time(const char *name, Grid grid, Run run)
    {
        machine_.clear(destination_, job_.length);
        const double seconds =
            median_of_three([&] { return run(destination_.get(), source_.get()); });
        return {name, grid, seconds, machine_.download(destination_, job_.length) == expected_};
    }

    Trials variants(const std::vector<Grid> &grids)
    {
        const auto table = machine_.template array<u32>(kTableWords);
        machine_.run(FillTable{table.get()}, {1, kTableWords});

        CipherWork work = {};
        work.length = job_.length / sizeof(Words4);
        work.table = table.get();
        for (unsigned i = 0; i < 8; i++) {
            work.counter_high = work.counter_high << 8 | job_.counter[i];
            work.counter_low = work.counter_low << 8 | job_.counter[8 + i];
        }
        og_aes_expand_key(work.round_keys, job_.key);

        Trials trials;
        for (const Grid &grid : grids) {
            work.grid = {grid.blocks, grid.threads, kTableWords * sizeof(u32)};
            trials.push_back(time_kernel("plain", Cipher<false, false>{work}));
            trials.push_back(time_kernel("unrolled", Cipher<true, false>{work}));
            trials.push_back(time_kernel("shared tables", Cipher<true, true>{work}));
        }
        return trials;
    }

  private:
    using Bytes = decltype(std::declval<Machine>().template array<u8>(0));

    // Returns the message. After 256 blocks a carry runs through the whole counter.
    std::vector<u8> prepare()
    {
        std::vector<u8> message(expected_.size());
        job_.length = message.size();
        og_aes_expect(&job_, nullptr, message.data());

        u64 seed = 1;
        og_aes_draw_secrets(&seed, &job_);
        memset(job_.counter + 1, 0xff, sizeof(job_.counter) - 2);
        job_.counter[sizeof(job_.counter) - 1] = 0;
        og_aes_expect(&job_, message.data(), expected_.data());
        return message;
    }

    template <class Kernel>
    Trial time_kernel(const char *name, Kernel kernel)
    {
        return time(name, kernel.grid, [&](u8 *destination, const u8 *source) {
            kernel.source = reinterpret_cast<const Words4 *>(source);
            kernel.destination = reinterpret_cast<Words4 *>(destination);
            return machine_.run(kernel, kernel.grid);
        });
    }

    Machine &machine_;
    og_aes_job job_ = {};
    std::vector<u8> expected_;
    Bytes source_, destination_;
};

} // namespace og::classics

#endif
