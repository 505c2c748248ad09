// Runs CUDA kernels on the CPU, one block at a time, with a fiber for each thread.
// A thread runs until it reaches a barrier before the next one starts, so a missing barrier shows.
#include <math.h>
#include <ucontext.h>

#include <functional>
#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __shared__ static

struct Index { unsigned x; };
static Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
struct Fiber { ucontext_t context; bool done; char stack[1 << 15]; };
static Fiber fibers[1024];
static ucontext_t scheduler;
static std::function<void()> body;

static void pause(bool done) {
    fibers[threadIdx.x].done = done;
    swapcontext(&fibers[threadIdx.x].context, &scheduler);
}

static void run_block() {
    for (unsigned thread = 0; thread < blockDim.x; ++thread) {
        Fiber& fiber = fibers[thread];
        getcontext(&fiber.context);
        fiber.context.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
        fiber.done = false;
        makecontext(&fiber.context, [] { body(), pause(true); }, 0);
    }
    for (bool unfinished = true; std::exchange(unfinished, false);) {
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
            if (!fibers[threadIdx.x].done) swapcontext(&scheduler, &fibers[threadIdx.x].context);
            unfinished |= !fibers[threadIdx.x].done;
        }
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

static void __syncthreads() { emulator::pause(false); }
template <class T> T atomicAdd(T* address, std::type_identity_t<T> value) { return std::exchange(*address, *address + value); }
