// Stands in for cuFFT and hipFFT. It transforms in long double, on the "advanced data layout" that cuFFT's manual
// describes. So if a plan is set up wrongly, its answer is wrong.
#include <complex>
#include <map>

#include "core.h"

using namespace emulator;

#define FFT(name) VENDOR(cufft##name, hipfft##name)

namespace {

using Complex = std::complex<long double>;
using Index = long long;

enum Status { ok = 0, invalid_plan = 1, alloc_failed = 2, bad_value = 4, exec_failed = 6, invalid_size = 8 };
enum Type { c2c = 0x29, r2c = 0x2a, c2r = 0x2c, is_double = 0x40 };

struct Layout {
    std::vector<Index> embed;
    Index stride, distance;
    // Whether its elements are real, and whether it holds only the lower half of the last axis.
    bool is_real, is_half;
};

struct Plan {
    int type;
    std::vector<Index> lengths;
    Index batch;
    Layout in, out;
};

std::map<intptr_t, Plan> plans;
using Handle = VENDOR(int, intptr_t);

// Mixed-radix Cooley-Tukey. `roots` holds the powers of a root of unity whose order is a multiple of `length`.
void transform(const Complex *in, Index stride, Complex *out, Index length, const std::vector<Complex> &roots) {
    if (length == 1) {
        *out = *in;
        return;
    }
    Index radix = 2;
    while (length % radix) radix++;
    const Index part = length / radix, step = roots.size() / length;
    for (Index r = 0; r < radix; r++) transform(in + r * stride, stride * radix, out + r * part, part, roots);
    const std::vector<Complex> parts(out, out + length);
    for (Index k = 0; k < length; k++) {
        out[k] = 0;
        for (Index r = 0; r < radix; r++) out[k] += parts[r * part + k % part] * roots[r * k % length * step];
    }
}

// Transforms packed arrays that lie one after another.
void transform_all(std::vector<Complex> &values, const std::vector<Index> &lengths, int sign) {
    Index inner = 1;
    for (auto length = lengths.rbegin(); length != lengths.rend(); inner *= *length++) {
        std::vector<Complex> roots(*length), line(*length);
        for (Index k = 0; k < *length; k++) roots[k] = std::polar(1.0l, sign * 2 * M_PIl * k / *length);
        for (Index i = 0; i < (Index)values.size() / *length; i++) {
            Complex *start = &values[i / inner * inner * *length + i % inner];
            transform(start, inner, line.data(), *length, roots);
            for (Index k = 0; k < *length; k++) start[k * inner] = line[k];
        }
    }
}

// The offset in real numbers of a packed array's element, or of that at the negated indices if `sign` is -1.
Index offset(const Plan &plan, const Layout &layout, Index element, int sign) {
    Index sum = 0, step = layout.stride;
    for (int axis = plan.lengths.size() - 1; axis >= 0; axis--) {
        const Index length = plan.lengths[axis];
        sum += (length + sign * (element % length)) % length * step;
        step *= layout.embed[axis], element /= length;
    }
    return (sum + element * layout.distance) * (layout.is_real ? 1 : 2);
}

template <class Real>
void run(const Plan &plan, Real *in, Real *out, int sign) {
    Index count = plan.batch;
    for (Index length : plan.lengths) count *= length;
    const auto is_omitted = [&](const Layout &layout, Index element) {
        return layout.is_half && element % plan.lengths.back() > plan.lengths.back() / 2;
    };
    const auto is_legal = [](const Layout &layout, Real *at) {
        if (is_allocated(at, sizeof(Real) * (layout.is_real ? 1 : 2))) return true;
        fault(illegal_address, "error: an illegal memory access by the FFT library");
        return false;
    };
    std::vector<Complex> values(count);
    for (Index i = 0; i < count; i++) {
        const int mirror = is_omitted(plan.in, i) ? -1 : 1;
        Real *at = in + offset(plan, plan.in, i, mirror);
        if (!is_legal(plan.in, at)) return;
        values[i] = Complex(at[0], plan.in.is_real ? 0 : mirror * at[1]);
    }
    // The manual warns that a complex-to-real transform overwrites its input.
    if (plan.out.is_real) *in = NAN;
    transform_all(values, plan.lengths, sign);
    for (Index i = 0; i < count; i++) {
        if (is_omitted(plan.out, i)) continue;
        Real *at = out + offset(plan, plan.out, i, 1);
        if (!is_legal(plan.out, at)) return;
        at[0] = values[i].real();
        if (!plan.out.is_real) at[1] = values[i].imag();
    }
}

template <class Real>
int execute(const char *call, Handle handle, int type, Real *in, Real *out, int sign) {
    if (const int error = intercept(call)) return error;
    if (!plans.count(handle) || plans[handle].type != (type | (sizeof(Real) == 8 ? is_double : 0))) return invalid_plan;
    // Even real arrays must be aligned as complex ones.
    if (((uintptr_t)in | (uintptr_t)out) % (2 * sizeof(Real)) || abs(sign) != 1) return bad_value;
    if (sticky_error) return exec_failed;
    enqueue_kernel([=, plan = plans[handle]] { run(plan, in, out, sign); });
    return ok;
}

}  // namespace

extern "C" {

int FFT(GetVersion)(int *version) {
    *version = VERSION;
    return ok;
}

int FFT(Create)(Handle *handle) {
    static Handle last;
    plans[*handle = ++last] = {};
    return ok;
}

int FFT(Destroy)(Handle handle) { return plans.erase(handle) ? ok : invalid_plan; }

int FFT(GetSizeMany64)(Handle handle, int, Index *, Index *, Index, Index, Index *, Index, Index, int, Index,
                       size_t *work) {
    *work = setting("FFT_WORK", 0);
    return plans.count(handle) ? ok : invalid_plan;
}

// Both `inembed` and `onembed` must be given.
int FFT(MakePlanMany64)(Handle handle, int rank, Index *n, Index *inembed, Index istride, Index idist, Index *onembed,
                        Index ostride, Index odist, int type, Index batch, size_t *work) {
    // Runner makes a plan of length 2 only to warm the library up, so the failures that tests ask for spare it.
    const bool is_warm_up = rank == 1 && n[0] == 2;
    if (const int error = intercept(is_warm_up ? "warm-up" : __func__)) return error;
    if (!plans.count(handle) || plans[handle].type) return invalid_plan;
    if (rank < 1 || rank > 3 || batch < 1 || istride < 1 || ostride < 1) return invalid_size;
    if (!inembed || !onembed) return bad_value;
    const bool from_real = (type & ~is_double) == r2c, to_real = (type & ~is_double) == c2r;
    const Layout in = {{inembed, inembed + rank}, istride, idist, from_real, to_real};
    const Layout out = {{onembed, onembed + rank}, ostride, odist, to_real, from_real};
    for (int axis = 0; axis < rank; axis++) {
        for (const Layout &layout : {in, out}) {
            const Index stored = layout.is_half && axis == rank - 1 ? n[axis] / 2 + 1 : n[axis];
            if (n[axis] < 1 || (axis > 0 && layout.embed[axis] < stored)) return invalid_size;
        }
    }
    if ((*work = is_warm_up ? 0 : setting("FFT_WORK", 0)) > free_memory()) return alloc_failed;
    plans[handle] = {type, {n, n + rank}, batch, in, out};
    return ok;
}

int FFT(ExecC2C)(Handle plan, float *in, float *out, int sign) { return execute(__func__, plan, c2c, in, out, sign); }
int FFT(ExecZ2Z)(Handle plan, double *in, double *out, int sign) { return execute(__func__, plan, c2c, in, out, sign); }
int FFT(ExecR2C)(Handle plan, float *in, float *out) { return execute(__func__, plan, r2c, in, out, -1); }
int FFT(ExecD2Z)(Handle plan, double *in, double *out) { return execute(__func__, plan, r2c, in, out, -1); }
int FFT(ExecC2R)(Handle plan, float *in, float *out) { return execute(__func__, plan, c2r, in, out, 1); }
int FFT(ExecZ2D)(Handle plan, double *in, double *out) { return execute(__func__, plan, c2r, in, out, 1); }
}
