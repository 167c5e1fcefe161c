#include "verify.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace bench::sweep {
namespace {

using namespace kiln;

constexpr double nudge = 1e-9;

bool rounds(DType dtype) { return is_float(dtype) || is_complex(dtype); }
DType widened(DType dtype) { return is_float(dtype) ? f64 : is_complex(dtype) ? complex128 : dtype; }

Program in_f64(Program program) {
  for (Step& step : program.steps) step.parameters.dtype = widened(step.parameters.dtype);
  program.arithmetic.tf32 = false;
  return program;
}

/// Three units in the last place of 16 bits. Wider dtypes get more, since long sums are rounded in those.
double tolerance_of(DType dtype) {
  if (!rounds(dtype)) return 0;
  return finfo(dtype).bits == 16 ? 3 * finfo(dtype).eps : finfo(dtype).bits == 32 ? 1e-4 : 1e-11;
}

/// That of the coarsest value on the way.
double tolerance_of(const Program& program, const Arrays& inputs) {
  double tolerance = program.arithmetic.tf32 ? tolerance_of(f16) : 0;
  run(program, inputs, [&](const Array& x) {
    tolerance = std::max(tolerance, tolerance_of(x.dtype()));
    return x;
  });
  return tolerance;
}

/// Moves each element and its cotangent as rounding would, but far less. Equal ones stay equal, and none passes
/// another.
Array nudged(const Array& x, double pace) {
  return rounds(x.dtype()) ? x * stop_gradient(1 + nudge * sin(x.real() * pace + 1)) : x;
}

/// As evaluated vectors, and floats in f64, so that all programs share the kernels that compare them.
Arrays flattened(Arrays arrays) {
  for (Array& x : arrays) {
    x = reshape(is_complex(x.dtype()) ? stack({x.real(), x.imag()}, -1) : x, {-1});
    x = stored(astype(x, is_float(x.dtype()) ? f64 : i64));
  }
  return arrays;
}

Arrays run_unfused(const Program& program, const Arrays& inputs, const std::function<Array(const Array&)>& after = {}) {
  const Fusion off(false);
  const Arrays results = run(program, inputs, after);
  eval(results);
  return results;
}

/// The size of each element, or the typical size if that is more.
Array scale_of(const Array& x) {
  return maximum(abs(x), std::sqrt(sum(square(x)).item<double>() / static_cast<double>(x.size())));
}

/// `errors` are in units of what is allowed. Gives the largest.
double require_close(std::string_view what, const Array& found, const Array& expected, const Array& errors,
                     double strays) {
  const Array far = !(errors <= 1), count = count_nonzero(far), largest = max(errors);
  eval(count, largest);
  if (count.item<double>() <= strays * static_cast<double>(found.size())) return largest.item<double>();
  const auto at = argmax(errors).item<int64_t>();
  throw std::runtime_error(fmt::format("{}: {} of {} elements differ; element {} is {:.9g}, not {:.9g}", what,
                                       count.item<int64_t>(), found.size(), at, found(at).item<double>(),
                                       expected(at).item<double>()));
}

void require_equal(std::string_view what, const Array& found, const Array& expected) {
  require_close(what, found, expected, astype(found != expected, f64) * 2, 0);
}

}  // namespace

double verify(const Program& program, const Arrays& inputs, const Arrays& results) {
  const Program wide = in_f64(program);
  Arrays wide_inputs;
  for (const Array& x : inputs) wide_inputs.push_back(stored(astype(x, widened(x.dtype()))));
  const Arrays fused = flattened(results), unfused = flattened(run_unfused(program, inputs));
  const Arrays exact = flattened(run_unfused(wide, wide_inputs));

  // A result may be small because large terms cancel. Two runs with every value nudged show how far rounding moves it.
  const double tolerance = tolerance_of(program, inputs);
  const auto run_nudged = [&](double pace) {
    return flattened(run_unfused(wide, wide_inputs, [pace](const Array& x) { return nudged(x, pace); }));
  };
  const Arrays first = tolerance > 0 ? run_nudged(1e6) : exact, second = tolerance > 0 ? run_nudged(1.7e6) : exact;

  double largest = 0;
  for (size_t k = 0; k < results.size(); ++k) {
    const auto what = [k](const char* pair) { return fmt::format("wrong result {}, {}", k, pair); };
    const DType dtype = results[k].dtype();
    if (program.same_bits || !rounds(dtype)) require_equal(what("fused against unfused"), fused[k], unfused[k]);
    if (!rounds(dtype)) {
      require_equal(what("fused and unfused against f64"), fused[k], exact[k]);
      continue;
    }
    const Array moved = stored(maximum(abs(first[k] - exact[k]), abs(second[k] - exact[k])) / nudge);
    const double underflow = dtype == f16 ? finfo(f16).smallest_normal : finfo(f32).smallest_normal;
    const Array allowed = stored(tolerance * (scale_of(exact[k]) + scale_of(moved) + underflow));
    const auto compare = [&](const char* pair, const Array& found, const Array& expected, double times, double strays) {
      return require_close(what(pair), found, expected, abs(found - expected) / allowed / times, strays);
    };
    largest = std::max(largest, compare("fused against f64", fused[k], exact[k], 1, program.strays));
    compare("unfused against f64", unfused[k], exact[k], 1, program.strays);
    compare("fused against unfused", fused[k], unfused[k], 2, 0);
  }
  return largest;
}

}  // namespace bench::sweep
