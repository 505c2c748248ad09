// Gaussian kernel density on a grid. The NumPy twin is in polargpu/numerics/density.py.
// All directions lie end to end on one grid, so each kernel runs once for all of them.

constexpr int THREADS = 256;
constexpr int MAX_REACH = 512;
constexpr unsigned FULL_WARP = 0xffffffffu;
// A point's unit of mass in fixed point: integer atomics give the same sum in any order.
constexpr unsigned long long UNIT = 1ULL << 32;

// Splits each point's mass between the two grid nodes around it.
extern "C" __global__ void deposit(const double* __restrict__ places, long long count,
                                   unsigned long long* masses) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    const int lane = threadIdx.x % 32;
    long long node = -1;
    unsigned long long upper = 0;
    if (i < count) {
        const double place = places[i];
        node = (long long)place;
        upper = (unsigned long long)((place - (double)node) * (double)UNIT + 0.5);
    }
    // Sorted neighbours mostly share a node, so a warp adds up each run before touching memory.
    const long long previous = __shfl_up_sync(FULL_WARP, node, 1);
    const bool leads = lane == 0 || previous != node;
    const unsigned later_leaders = __ballot_sync(FULL_WARP, leads) >> lane >> 1;
    const int run = later_leaders ? __ffs(later_leaders) : 32 - lane;  // lanes from here to the run's end
    for (int step = 1; step < 32; step *= 2) {
        const unsigned long long other = __shfl_down_sync(FULL_WARP, upper, step);
        if (step < run) upper += other;
    }
    if (leads && node >= 0) {
        atomicAdd(&masses[node], run * UNIT - upper);
        atomicAdd(&masses[node + 1], upper);
    }
}

// Convolves the masses with a symmetric window, given as its `reach` + 1 taps from the centre out.
extern "C" __global__ void smooth(const unsigned long long* __restrict__ masses, long long nodes,
                                  const double* __restrict__ taps, int reach,
                                  double* __restrict__ heights) {
    __shared__ double tile[THREADS + 2 * MAX_REACH];
    const long long first = (long long)blockIdx.x * THREADS;
    for (int slot = threadIdx.x; slot < THREADS + 2 * reach; slot += THREADS) {
        const long long node = first + slot - reach;
        tile[slot] = node >= 0 && node < nodes ? (double)masses[node] * (1.0 / UNIT) : 0.0;
    }
    __syncthreads();
    if (first + threadIdx.x >= nodes) return;
    const int centre = threadIdx.x + reach;
    double sum = taps[0] * tile[centre];
    for (int k = 1; k <= reach; ++k) sum += taps[k] * (tile[centre - k] + tile[centre + k]);
    heights[first + threadIdx.x] = sum;
}

// Reads the smoothed grid back at each point.
extern "C" __global__ void interpolate(const double* __restrict__ places, long long count,
                                       const double* __restrict__ heights, double* __restrict__ sums) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    const double place = places[i];
    const long long node = (long long)place;
    sums[i] = heights[node] + (place - (double)node) * (heights[node + 1] - heights[node]);
}
