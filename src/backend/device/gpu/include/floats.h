/* Stands in for <math.h> and <float.h> under NVRTC and hiprtc. The functions themselves are built into both. */
#ifndef RUNNER_FLOATS_H
#define RUNNER_FLOATS_H

namespace std {
using ::abs; using ::fabs; using ::fmin; using ::fmax; using ::fma; using ::fmod; using ::sqrt; using ::cbrt;
using ::hypot; using ::pow; using ::exp; using ::exp2; using ::expm1; using ::log; using ::log2; using ::log10;
using ::log1p; using ::sin; using ::cos; using ::tan; using ::asin; using ::acos; using ::atan; using ::atan2;
using ::sinh; using ::cosh; using ::tanh; using ::erf; using ::erfc; using ::floor; using ::ceil; using ::round;
using ::rint; using ::trunc; using ::copysign; using ::isnan; using ::isinf; using ::isfinite;
}

#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

/* Each compiler takes only its own form in a constant expression. */
#ifdef __CUDACC_RTC__
#define INFINITY (1.0F / 0.0F)
#define NAN (0.0F / 0.0F)
#else
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#endif
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)

#define FLT_MANT_DIG 24
#define FLT_EPSILON 1.1920929e-7F
#define FLT_MIN 1.17549435e-38F
#define FLT_MAX 3.40282346638528860e+38F
#define DBL_MANT_DIG 53
#define DBL_EPSILON 2.220446049250313e-16
#define DBL_MIN 2.2250738585072014e-308
#define DBL_MAX 1.7976931348623157e+308

#endif
