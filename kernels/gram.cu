// Sparse rows as a dense tile, whose product with itself cuBLAS then takes. The twin is _fill_tile in
// polargpu/numerics/gram.py.

// One thread per row of the tile, which starts as zeros.
extern "C" __global__ void fill_tile(const int* __restrict__ indptr, const int* __restrict__ indices,
                                     const double* __restrict__ weights, const long long* __restrict__ rows,
                                     long long count, const double* __restrict__ scales, long long columns,
                                     double* __restrict__ tile) {
    const long long k = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (k >= count) return;
    for (int entry = indptr[rows[k]]; entry < indptr[rows[k] + 1]; ++entry) {
        tile[k * columns + indices[entry]] = scales[k] * weights[entry];
    }
}
