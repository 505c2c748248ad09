// Gaussian kernel density, for all directions at once. The NumPy twins are in
// polargpu/numerics/density.py. Sums are in fixed point, because integer atomics repeat exactly.

constexpr int THREADS = 256;
constexpr int MAX_REACH = 512;
constexpr unsigned long long UNIT = 1ULL << 32;  // one point's mass

// Adds each value of a rows x n array to its cell, in a window of `width` cells around its row's centre. A
// cell holds its count above bit `shift`, and below that the sum of its values' places in it, in `bits` bits
// each. Values outside the window are flagged and not added.
extern "C" __global__ void merge(const double* __restrict__ values, long long rows, long long n,
                                 const double* __restrict__ centres, const double* __restrict__ factors,
                                 const double* __restrict__ fineness, int width, int bits, int shift,
                                 unsigned long long* cells, unsigned char* __restrict__ outside) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= rows * n) return;
    const long long row = i / n;
    const double fine = (values[i] - centres[row]) * factors[row] * fineness[row];
    const long long half = (long long)(width / 2) << bits;
    if (!(fine > (double)-half && fine < (double)half)) {
        outside[i] = 1;
        return;
    }
    const long long place = (long long)fine + half;
    atomicAdd(&cells[row * width + (place >> bits)], (1ULL << shift) + (place & ((1LL << bits) - 1)));
}

// Splits each point's whole-number weight between the two grid nodes around it.
extern "C" __global__ void deposit(const double* __restrict__ places, const double* __restrict__ weights,
                                   long long count, unsigned long long* masses) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count || weights[i] == 0.0) return;
    const long long node = (long long)places[i];
    const unsigned long long weight = (unsigned long long)weights[i];
    const unsigned long long upper = (unsigned long long)((places[i] - (double)node) * (double)UNIT + 0.5);
    atomicAdd(&masses[node], weight * (UNIT - upper));
    atomicAdd(&masses[node + 1], weight * upper);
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
