// Counts of users, and of every label's users, per cell. The NumPy twins are in
// polargpu/numerics/binning.py. The 50^3 counters do not fit in shared memory.

// Each user's cell in row-major order, or -1 outside the box, and the users per cell.
extern "C" __global__ void bin_users(const double* __restrict__ positions, long long users, int axes,
                                     double limit, int bins, int* __restrict__ cells, int* totals) {
    const long long user = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (user >= users) return;
    const double scale = bins / (2.0 * limit);
    int cell = 0;
    for (int axis = 0; axis < axes; ++axis) {
        const double x = positions[user * axes + axis];
        if (!(x >= -limit && x <= limit)) {
            cells[user] = -1;
            return;
        }
        const int bin = (int)((x + limit) * scale);
        cell = cell * bins + (bin < bins ? bin : bins - 1);
    }
    cells[user] = cell;
    atomicAdd(&totals[cell], 1);
}

// One thread per use of a label. Label k's users are users[starts[k]] up to users[starts[k + 1]].
// `slots` gives each user's column in the labels x width table of counts, or -1 for none.
extern "C" __global__ void bin_labels(const int* __restrict__ users, const long long* __restrict__ starts,
                                      int labels, const int* __restrict__ slots, int width, int* counts) {
    const long long use = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (use >= starts[labels]) return;
    const int slot = slots[users[use]];
    if (slot < 0) return;
    int low = 0, high = labels;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        if (starts[middle] <= use) low = middle;
        else high = middle;
    }
    atomicAdd(&counts[(long long)low * width + slot], 1);
}
