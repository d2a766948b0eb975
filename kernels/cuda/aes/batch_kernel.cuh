// The service's AES kernel: many streams in host memory, each computed twice.
//
// The work is cut into shares, and each share has two seats. The block in the first writes the
// result. The block in the second, always on another multiprocessor, only computes the keystream.
// Each reports a digest of its keystream, and the result is good if the two agree. The bus is what
// limits AES, so the second moves no data.
#ifndef OG_CUDA_AES_BATCH_KERNEL_CUH
#define OG_CUDA_AES_BATCH_KERNEL_CUH

#include <cstring>
#include <utility>

#include "kernels/cuda/aes/kernels.cuh"

namespace og::cuda::aes {

struct Piece {
    u32 key[8];
    Span span;
};

struct Report {
    u64 digest; // secret
    u32 multiprocessor;
    u32 is_done; // written last
};

struct ShareReports {
    Report writer, checker;
};

enum class Progress {
    running,
    // Every share is written, but not yet checked. If the kernel ends like this, its blocks all ran
    // on one multiprocessor: launch it again as it is.
    unchecked,
    agreed,
    disagreed,
};

class BatchKernel {
    struct Shared {
        Piece piece;
        u32 seat;
        u64 digests[kThreads];
    };

  public:
    static constexpr unsigned kSharedBytes = kTableBytes + sizeof(Shared);
    static constexpr unsigned kMostShares = kWarp;
    static_assert(kSharedBytes <= kPortableSharedBytes);

    static constexpr unsigned kSeatWords = 2 * kMostShares;

    // `seats` is device memory that starts as zeros, and stays with this object. `reports` is host
    // memory for kMostShares, and is zeros before each batch. Launches run one after another.
    BatchKernel(u32 *seats, ShareReports *reports)
        : seats_(seats), next_seats_(seats + kMostShares), reports_(reports)
    {
    }

    // Begins a batch. Cuts `count` streams into at most count + most_shares pieces, so that shares
    // have equal numbers of sweeps.
    void divide(Piece *cut, const Piece *streams, size_t count, unsigned most_shares)
    {
        u64 sweeps = 0;
        for (size_t i = 0; i < count; i++)
            sweeps += divide_up(streams[i].span.length, kSweepBytes);
        const u64 share = divide_up(sweeps, most_shares) * kSweepBytes;

        u16 used = 0;
        u64 room = 0;
        shares_ = 0;
        for (size_t i = 0; i < count; i++) {
            for (u64 offset = 0; offset < streams[i].span.length;) {
                if (room == 0) {
                    starts_[shares_++] = used;
                    room = share;
                }
                Piece &piece = cut[used++];
                memcpy(piece.key, streams[i].key, sizeof(piece.key));
                piece.span = streams[i].span.part(offset, room);
                offset += piece.span.length;
                room -= divide_up(piece.span.length, kSweepBytes) * kSweepBytes;
            }
        }
        starts_[shares_] = used;
        pieces_ = cut;
        std::swap(seats_, next_seats_);
    }

    unsigned blocks() const { return 2 * shares_; }

    Progress progress() const
    {
        bool all_checked = true, all_agree = true;
        for (const ShareReports *share = reports_; share < reports_ + shares_; share++) {
            if (!has_arrived(share->writer))
                return Progress::running;
            if (has_arrived(share->checker))
                all_agree &= share->checker.digest == share->writer.digest &&
                             share->checker.multiprocessor != share->writer.multiprocessor;
            else
                all_checked = false;
        }
        if (!all_checked)
            return Progress::unchecked;
        return all_agree ? Progress::agreed : Progress::disagreed;
    }

    // A block ends only when every share is full or was written on its own multiprocessor. So once
    // blocks have ended on two multiprocessors, every share is full. No block waits for another.
    OG_DEVICE void run() const
    {
        if (block_index() == 0 && thread_index() < kMostShares)
            next_seats_[thread_index()] = kEmpty;
        fill_tables();
        for (;;) {
            const unsigned multiprocessor = multiprocessor_index();
            if (thread_index() < kWarp)
                take_seat(multiprocessor);
            sync_block();
            const u32 seat = shared().seat;
            if (seat == kNoSeat)
                return;

            const bool writes = seat % 2 == 0;
            ShareReports &reports = reports_[seat / 2];
            shared().digests[thread_index()] = compute(seat / 2, writes);
            sync_block();
            if (thread_index() == 0)
                report(writes ? reports.writer : reports.checker, multiprocessor);
        }
    }

  private:
    static constexpr unsigned kPieceWords = sizeof(Piece) / sizeof(u32);
    static_assert(kPieceWords <= kWarp);
    static constexpr u32 kNoSeat = ~0U;
    // A share's word in seats_. In between these, it is the writer's multiprocessor plus 1.
    static constexpr u32 kEmpty = 0, kFull = ~0U;

    // Acquire: pairs with the fence in report().
    static bool has_arrived(const Report &report)
    {
        return __atomic_load_n(&report.is_done, __ATOMIC_ACQUIRE) != 0;
    }

    OG_DEVICE static Shared &shared()
    {
        return *reinterpret_cast<Shared *>(shared_memory() + kTableBytes);
    }

    // One warp calls this, and each lane watches a share. Blocks start at different ones.
    OG_DEVICE void take_seat(unsigned multiprocessor) const
    {
        const unsigned share = thread_index();
        const u32 written_here = multiprocessor + 1;

        for (;;) {
            u32 seen = kFull;
            if (share < shares_)
                seen = *static_cast<volatile u32 *>(&seats_[share]);
            const u32 open = ballot(seen != kFull && seen != written_here);
            const u32 from_own = open & ~0U << block_index() % shares_;
            const u32 choices = from_own != 0 ? from_own : open;
            const u32 seat = (choices & (0U - choices)) == 1U << share
                                 ? try_seats(share, written_here)
                                 : kNoSeat;
            if (seat != kNoSeat || (open == 0 && share == 0))
                shared().seat = seat;
            if (open == 0 || ballot(seat != kNoSeat) != 0)
                return;
        }
    }

    OG_DEVICE u32 try_seats(unsigned share, u32 written_here) const
    {
        const u32 held = compare_and_swap(&seats_[share], kEmpty, written_here);
        if (held == kEmpty)
            return 2 * share;
        const bool checks = held != kFull && held != written_here &&
                            compare_and_swap(&seats_[share], held, kFull) == held;
        return checks ? 2 * share + 1 : kNoSeat;
    }

    // Returns this thread's digest. A piece crosses the bus into shared memory while the previous
    // one is worked on. Both seats fetch their own copy, so a damaged key or address shows too.
    OG_DEVICE u64 compute(unsigned share, bool writes) const
    {
        const unsigned end = starts_[share + 1];
        unsigned index = starts_[share];
        u32 word = fetch(index, end);
        u64 digest = thread_index();

        for (;;) {
            if (thread_index() < kPieceWords)
                memcpy(reinterpret_cast<u8 *>(&shared().piece) + sizeof(word) * thread_index(),
                       &word, sizeof(word));
            if (index == end)
                return digest;
            sync_block();
            word = fetch(++index, end);
            Span span = shared().piece.span;
            digest = absorb(digest, reinterpret_cast<uintptr_t>(span.source));
            digest = absorb(digest, reinterpret_cast<uintptr_t>(span.destination));
            digest = absorb(digest, span.length);
            if (!writes)
                span = {span.counter, nullptr, nullptr, span.length};
            digest = Cipher(shared().piece.key).apply(span, digest);
            sync_block();
        }
    }

    // Zero past the end, which wipes the last key from shared memory.
    OG_DEVICE u32 fetch(unsigned index, unsigned end) const
    {
        const bool wanted = index < end && thread_index() < kPieceWords;
        const auto *words = reinterpret_cast<const volatile u32 *>(&pieces_[index]);
        return wanted ? words[thread_index()] : 0;
    }

    // Wipes the threads' digests.
    OG_DEVICE static void report(volatile Report &to, unsigned multiprocessor)
    {
        u64 sum = 0;
        OG_UNROLL_BY_16
        for (u64 &digest : shared().digests) {
            sum += digest;
            digest = 0;
        }
        to.digest = sum;
        to.multiprocessor = multiprocessor;
        fence_host();
        to.is_done = 1;
    }

    u32 *seats_, *next_seats_; // each batch empties those of the next
    ShareReports *reports_;
    const Piece *pieces_ = nullptr;
    unsigned shares_ = 0;
    u16 starts_[kMostShares + 1] = {};
};

// The entry point of BatchKernel, for host code that nvcc does not compile.
const void *batch_entry();

} // namespace og::cuda::aes

#endif
