// Counts of users, and of every label's users, per cell. The NumPy twins are in
// polargpu/numerics/binning.py. The 50^3 counters do not fit in shared memory.

// Each user's cell in row-major order, or -1 outside the box, the users per cell, and each user's distance
// from the first axis, which is not finite if a coordinate is not.
extern "C" __global__ void bin_users(const double* __restrict__ positions, long long users, int axes,
                                     double limit, int bins, int* __restrict__ cells, int* totals,
                                     double* __restrict__ distances) {
    const long long user = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (user >= users) return;
    const double scale = bins / (2.0 * limit);
    double squares = 0.0;
    int cell = 0;
    for (int axis = 0; axis < axes; ++axis) {
        const double x = positions[user * axes + axis];
        squares += axis ? x * x : 0.0 * x;
        if (cell >= 0 && x >= -limit && x <= limit) {
            const int bin = (int)((x + limit) * scale);
            cell = cell * bins + (bin < bins ? bin : bins - 1);
        } else {
            cell = -1;
        }
    }
    cells[user] = cell;
    distances[user] = sqrt(squares);
    if (cell >= 0) atomicAdd(&totals[cell], 1);
}

// One thread per use of a label. Label k's users are users[starts[k]] up to users[starts[k + 1]].
// `slots` gives each cell's column in the labels x width table of counts, or `width` for none.
extern "C" __global__ void bin_labels(const int* __restrict__ users, const long long* __restrict__ starts,
                                      int labels, const int* __restrict__ cells, const int* __restrict__ slots,
                                      int width, int* counts) {
    const long long use = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (use >= starts[labels]) return;
    const int cell = cells[users[use]];
    const int slot = cell < 0 ? width : slots[cell];
    if (slot == width) return;
    int low = 0, high = labels;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        if (starts[middle] <= use) low = middle;
        else high = middle;
    }
    atomicAdd(&counts[(long long)low * width + slot], 1);
}
