#include "tests/cuda/simt.h"

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <ucontext.h>

namespace og::simt {
namespace {

using cuda::kWarp;
using cuda::u8;

constexpr size_t kStackBytes = size_t{256} * 1024;

struct Fibre {
    std::unique_ptr<u8[]> stack{new u8[kStackBytes]};
    ucontext_t context{};
    jmp_buf resume{};
    bool started = false;
    bool finished = false;
    const unsigned *gate = nullptr; // the fibre may run once *gate differs from gate_was
    unsigned gate_was = 0;
};

struct Meeting {
    unsigned arrived = 0;
    unsigned round = 0;
    void *operands[kWarp] = {};
};

struct alignas(128) SharedLine {
    u8 bytes[128];
};

struct Block {
    const std::function<void()> *kernel = nullptr;
    unsigned index = 0;
    unsigned running = 0;
    std::vector<Fibre> fibres;
    std::vector<Meeting> warps;
    Meeting barrier, first_threads;
    std::vector<SharedLine> shared;
    jmp_buf resume{};
};

thread_local Block *block = nullptr;
thread_local size_t atomics = 0;

// swapcontext makes a system call each time, and both the fortified longjmp and AddressSanitizer's
// take a jump for the unwinding of one stack. The C library's own only changes registers.
const auto jump = reinterpret_cast<void (*)(jmp_buf, int)>(
    dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), "_longjmp"));

// NOLINTBEGIN(cert-err52-cpp): no destructor is skipped, since every stack is resumed.
void yield()
{
    Fibre &fibre = block->fibres[block->running];
    if (_setjmp(fibre.resume) == 0)
        jump(block->resume, 1);
}

void fibre_main()
{
    (*block->kernel)();
    block->fibres[block->running].finished = true;
    yield();
}

void enter(Fibre &fibre)
{
    if (_setjmp(block->resume) != 0)
        return;
    if (fibre.started)
        jump(fibre.resume, 1);
    fibre.started = true;
    getcontext(&fibre.context);
    fibre.context.uc_stack = {fibre.stack.get(), 0, kStackBytes};
    makecontext(&fibre.context, fibre_main, 0);
    setcontext(&fibre.context);
}
// NOLINTEND(cert-err52-cpp)

void wait_for_round(const Meeting &meeting)
{
    Fibre &fibre = block->fibres[block->running];
    fibre.gate = &meeting.round;
    fibre.gate_was = meeting.round;
    yield();
}

void meet(Meeting &meeting, size_t threads)
{
    if (++meeting.arrived < threads) {
        wait_for_round(meeting);
        return;
    }
    meeting.arrived = 0;
    meeting.round++;
}

// Runs one warp as far as it can go alone, so that a missing barrier gives a wrong answer.
bool run_warp(unsigned first_thread)
{
    bool progressed = false;
    for (bool again = true; again;) {
        again = false;
        for (unsigned thread = first_thread; thread < first_thread + kWarp; thread++) {
            Fibre &fibre = block->fibres[thread];
            if (fibre.finished || (fibre.gate != nullptr && *fibre.gate == fibre.gate_was))
                continue;
            block->running = thread;
            enter(fibre);
            progressed = again = true;
        }
    }
    return progressed;
}

void run_block()
{
    for (bool progressed = true; progressed;) {
        progressed = false;
        for (unsigned first = 0; first < block->fibres.size(); first += kWarp)
            progressed |= run_warp(first);
    }
    for (const Fibre &fibre : block->fibres) {
        if (!fibre.finished) {
            fputs("simt: some threads never reached a barrier or a warp-wide operation\n", stderr);
            abort();
        }
    }
}

} // namespace

bool launch(unsigned blocks, unsigned threads, size_t shared_bytes,
            const std::function<void()> &kernel)
{
    bool wiped = true;
    for (unsigned index = 0; index < blocks; index++) {
        Block current;
        current.kernel = &kernel;
        current.index = index;
        current.fibres.resize(threads);
        current.warps.resize(threads / kWarp);
        current.shared.resize(shared_bytes / sizeof(SharedLine) + 1);
        block = &current;
        u8 *shared = cuda::shared_memory();
        std::fill_n(shared, shared_bytes, 0xa5);
        run_block();
        wiped &= std::all_of(shared, shared + shared_bytes, [](u8 byte) { return byte == 0; });
        block = nullptr;
    }
    return wiped;
}

size_t atomics_made()
{
    return atomics;
}

void across_warp(void *operands, void (*operation)(void *const lanes[kWarp]))
{
    Meeting &meeting = block->warps[block->running / kWarp];
    meeting.operands[block->running % kWarp] = operands;
    if (++meeting.arrived < kWarp) {
        wait_for_round(meeting);
        return;
    }
    operation(meeting.operands);
    meeting.arrived = 0;
    meeting.round++;
}

} // namespace og::simt

namespace og::cuda {

using simt::block;

unsigned thread_index()
{
    return block->running;
}

unsigned block_index()
{
    return block->index;
}

u8 *shared_memory()
{
    return reinterpret_cast<u8 *>(block->shared.data());
}

void sync_block()
{
    simt::meet(block->barrier, block->fibres.size());
}

void sync_first(unsigned threads)
{
    simt::meet(block->first_threads, threads);
}

void sync_warp()
{
    simt::across_warp(nullptr, [](void *const *) {});
}

void fence_host() {}

u32 shuffle(u32 value, unsigned source_lane)
{
    struct Lane {
        u32 value, source, result;
    } mine = {value, source_lane % kWarp, 0};

    simt::across_warp(&mine, [](void *const *lanes) {
        for (unsigned i = 0; i < kWarp; i++) {
            auto *lane = static_cast<Lane *>(lanes[i]);
            lane->result = static_cast<Lane *>(lanes[lane->source])->value;
        }
    });
    return mine.result;
}

u32 ballot(bool vote)
{
    u32 mine = vote ? 1 : 0;
    simt::across_warp(&mine, [](void *const *lanes) {
        u32 votes = 0;
        for (unsigned i = 0; i < kWarp; i++)
            votes |= *static_cast<u32 *>(lanes[i]) << i;
        for (unsigned i = 0; i < kWarp; i++)
            *static_cast<u32 *>(lanes[i]) = votes;
    });
    return mine;
}

void atomic_or(u32 *word, u32 bits)
{
    simt::atomics++;
    *word |= bits;
}

} // namespace og::cuda
