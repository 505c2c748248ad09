// Proves that a kernel compiles and runs: each thread counts itself.
extern "C" __global__ void probe(unsigned long long* count) {
    atomicAdd(count, 1ULL);
}
