// Runs CUDA kernels on the CPU, one block at a time, with a fiber for each thread.
// A warp runs until it reaches a block barrier before the next one starts, so a missing barrier shows.
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __shared__ static

struct Index { unsigned x; };
static Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
enum State { RUNNABLE, AT_WARP, AT_BLOCK, DONE };
struct Fiber { ucontext_t context; State state; unsigned exchanges; char stack[1 << 15]; };
static Fiber fibers[1024];
static ucontext_t scheduler;
static std::function<void()> body;
static unsigned long long posted[2][1024];  // two, since a fast lane posts again before a slow one reads

static void pause(State state) {
    fibers[threadIdx.x].state = state;
    swapcontext(&fibers[threadIdx.x].context, &scheduler);
}

// Posts a value, waits for the warp, and returns what its 32 lanes posted.
template <class T> const unsigned long long* exchange(T value) {
    unsigned long long* board = posted[fibers[threadIdx.x].exchanges++ % 2];
    board[threadIdx.x] = 0;
    std::memcpy(&board[threadIdx.x], &value, sizeof value);
    pause(AT_WARP);
    return board + threadIdx.x / 32 * 32;
}

template <class T> T shuffle(T value, int offset) {
    const unsigned long long* lanes = exchange(value);
    const int lane = (int)(threadIdx.x % 32) + offset;
    if (lane >= 0 && lane < 32) std::memcpy(&value, &lanes[lane], sizeof value);
    return value;
}

static void run_warp(unsigned first) {
    for (int waiting = 32; waiting;) {
        waiting = 0;
        for (unsigned thread = first; thread < first + 32; ++thread) {
            threadIdx.x = thread;
            if (fibers[thread].state != DONE) swapcontext(&scheduler, &fibers[thread].context);
            waiting += fibers[thread].state == AT_WARP;
        }
        if (waiting % 32) std::fputs("only part of a warp reached a warp operation\n", stderr), std::abort();
    }
}

static void run_block() {
    for (unsigned thread = 0; thread < blockDim.x; ++thread) {
        Fiber& fiber = fibers[thread];
        getcontext(&fiber.context);
        fiber.context.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
        fiber.state = RUNNABLE, fiber.exchanges = 0;
        makecontext(&fiber.context, [] { body(), pause(DONE); }, 0);
    }
    for (bool unfinished = true; unfinished;) {
        for (unsigned first = 0; first < blockDim.x; first += 32) run_warp(first);
        unfinished = false;
        for (unsigned thread = 0; thread < blockDim.x; ++thread) unfinished |= fibers[thread].state != DONE;
    }
}

template <class... A> void launch(void (*kernel)(A...), unsigned blocks, unsigned threads, void** arguments) {
    body = [=] {
        [=]<std::size_t... I>(std::index_sequence<I...>) { kernel(*(A*)arguments[I]...); }(std::index_sequence_for<A...>{});
    };
    gridDim.x = blocks, blockDim.x = threads;
    for (blockIdx.x = blocks; blockIdx.x--;) run_block();  // backwards: no order of blocks is promised
}

// The size of each parameter, then 0.
template <class... A> const int* sizes(void (*)(A...)) {
    static const int list[] = {sizeof(A)..., 0};
    return list;
}
}  // namespace emulator

static void __syncthreads() { emulator::pause(emulator::AT_BLOCK); }
template <class T> T __shfl_down_sync(unsigned, T value, int step) { return emulator::shuffle(value, step); }
template <class T> T __shfl_up_sync(unsigned, T value, int step) { return emulator::shuffle(value, -step); }
static int __ffs(int bits) { return __builtin_ffs(bits); }
template <class T> T atomicAdd(T* address, std::type_identity_t<T> value) { return std::exchange(*address, *address + value); }

static unsigned __ballot_sync(unsigned, bool vote) {
    const unsigned long long* lanes = emulator::exchange(vote);
    unsigned votes = 0;
    for (int lane = 0; lane < 32; ++lane) votes |= (unsigned)lanes[lane] << lane;
    return votes;
}
