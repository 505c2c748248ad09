// The likelihood's sums over all pairs of a row and the other side. The twin, which explains them, is
// polargpu/numerics/sweep.py. A row's sums stay in registers, and all threads of a warp read the same other.
#ifndef SIZE
#define SIZE 4  // of a row; set at each launch
#endif

// Adds others[first] up to others[last] to a row's gradient and the lower half of its Hessian. Returns their loss.
template <bool with_loss>
__device__ double add_run(const double (&row)[SIZE], const double* __restrict__ others, long long first,
                          long long last, double (&gradient)[SIZE], double (&hessian)[SIZE][SIZE]) {
    double loss = 0.0;
    for (long long j = first; j < last; ++j) {
        double d[SIZE];
        d[0] = 1.0;
        double log_odds = row[0] + others[j * SIZE];
        for (int a = 1; a < SIZE; ++a) {
            d[a] = others[j * SIZE + a];
            log_odds += row[a] * d[a];
        }
        const double small = exp(-fabs(log_odds));
        const double likelier = 1.0 / (1.0 + small);
        const double p = log_odds > 0.0 ? likelier : small * likelier;
        const double variance = small * likelier * likelier;
        if (with_loss) loss += fmax(log_odds, 0.0) + log1p(small);
        for (int a = 0; a < SIZE; ++a) {
            gradient[a] += p * d[a];
            for (int b = 0; b <= a; ++b) hessian[a][b] += variance * d[a] * d[b];
        }
    }
    return loss;
}

// One thread per row and run of others. The caller adds up the runs, so no atomics are needed.
extern "C" __global__ void sweep(const double* __restrict__ rows, long long count, const double* __restrict__ others,
                                 long long other_count, long long runs, double* __restrict__ losses,
                                 double* __restrict__ gradients, double* __restrict__ hessians) {
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= runs * count) return;
    const long long run = thread / count;
    double row[SIZE], gradient[SIZE] = {}, hessian[SIZE][SIZE] = {};
    for (int a = 0; a < SIZE; ++a) row[a] = rows[thread % count * SIZE + a];
    losses[thread] =
        add_run<true>(row, others, other_count * run / runs, other_count * (run + 1) / runs, gradient, hessian);
    for (int a = 0; a < SIZE; ++a) {
        gradients[thread * SIZE + a] = gradient[a];
        for (int b = 0; b <= a; ++b) hessians[(thread * SIZE + a) * SIZE + b] = hessian[a][b];
    }
}

// One thread per row, which takes Newton steps until one is shorter than the tolerance.
extern "C" __global__ void newton(double* __restrict__ rows, long long count, const double* __restrict__ others,
                                  long long other_count, const double* __restrict__ followed,
                                  const double* __restrict__ precisions, double level_precision, double tolerance,
                                  int most_steps, double* __restrict__ hessians) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    double row[SIZE], step[SIZE], hessian[SIZE][SIZE];
    for (int a = 0; a < SIZE; ++a) row[a] = rows[i * SIZE + a];
    for (int attempt = 0; attempt < most_steps; ++attempt) {
        double level = row[0];
        for (int a = 1; a < SIZE; ++a) level += row[a] * row[a] / 2.0;
        for (int a = 0; a < SIZE; ++a) {
            const double slope = a ? row[a] : 1.0;
            step[a] = level_precision * level * slope - followed[i * SIZE + a] + (a ? precisions[i] * row[a] : 0.0);
            for (int b = 0; b <= a; ++b) hessian[a][b] = level_precision * slope * (b ? row[b] : 1.0);
            if (a) hessian[a][a] += precisions[i];
        }
        add_run<false>(row, others, 0, other_count, step, hessian);
        for (int a = 0; a < SIZE; ++a) {
            for (int b = a + 1; b < SIZE; ++b) hessian[a][b] = hessian[b][a];
            for (int b = 0; b < SIZE; ++b) hessians[(i * SIZE + a) * SIZE + b] = hessian[a][b];
        }
        // The prior's own curvature, as far as it is safe, makes the steps converge quadratically.
        for (int a = 1; a < SIZE; ++a) hessian[a][a] += fmax(level_precision * level, -precisions[i] / 2.0);

        // Gauss-Jordan elimination turns the gradient into the step. The Hessian is positive definite.
        for (int a = 0; a < SIZE; ++a) {
            for (int other = 0; other < SIZE; ++other) {
                if (other == a) continue;
                const double factor = hessian[other][a] / hessian[a][a];
                step[other] -= factor * step[a];
                for (int b = 0; b < SIZE; ++b) hessian[other][b] -= factor * hessian[a][b];
            }
        }
        double length = 0.0;
        for (int a = 0; a < SIZE; ++a) {
            step[a] /= hessian[a][a];
            length += step[a] * step[a];
        }
        length = sqrt(length);
        for (int a = 0; a < SIZE; ++a) row[a] -= step[a] / fmax(length * (1 + attempt / 10), 1.0);
        if (length < tolerance) break;
    }
    for (int a = 0; a < SIZE; ++a) rows[i * SIZE + a] = row[a];
}
