#include "yardsticks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "../harness/timing.hpp"

namespace bench::sweep {
namespace {

using namespace kiln;

constexpr int chains = 12, turns = 4096;

/// Independent multiply-adds in registers, enough of them to hide their latency.
std::string multiply_add_source(const char* scalar, size_t lanes) {
  std::string start, turn, total;
  for (int k = 0; k < chains; ++k) {
    start += fmt::format("T s{0} = (T)((S)(get_global_id(0) + {0})) + from[{0}]; ", k);
    turn += fmt::format("s{0} = s{0} * a + b; ", k);
    total += fmt::format(" + s{}", k);
  }
  return fmt::format(R"(
    #ifdef cl_khr_fp64
    #pragma OPENCL EXTENSION cl_khr_fp64 : enable
    #endif
    #pragma OPENCL FP_CONTRACT ON
    typedef {0} S;
    typedef {0}{1} T;
    kernel void run(global const T* from, global T* to) {{
      const T a = from[0], b = from[1];
      {2}
      for (int i = 0; i < {3}; ++i) {{ {4}}}
      to[get_global_id(0)] = a{5};
    }})",
                     scalar, lanes == 1 ? "" : std::to_string(lanes), start, turns, turn, total);
}

/// Enough for most programs, and far more than a cache holds. A larger copy takes longer in proportion.
size_t longest_copy(const Device& device, int64_t most_elements) {
  const int64_t most = std::min<int64_t>(device.info().largest_allocation_bytes / 16, 1 << 27);
  return std::bit_floor(static_cast<size_t>(std::min(std::max<int64_t>(8 * most_elements, 1 << 22), most)));
}

}  // namespace

Yardsticks::Yardsticks(int64_t most_elements)
    : length_(longest_copy(device_, most_elements)),
      from_(bare_.buffer(length_, 1)),
      to_(bare_.buffer(length_, 0)),
      launch_(time(bare_.kernel(copy_source(least_copy), from_.get(), to_.get()).get(), least_copy.group,
                   least_copy.group)) {
  for (const CopyShape shape : copy_shapes(device_.is_gpu())) {
    copies_.push_back({shape, bare_.kernel(copy_source(shape), from_.get(), to_.get())});
  }
}

double Yardsticks::time(cl_kernel kernel, size_t items, size_t group) const {
  return time_briefly([&] { bare_.launch(kernel, items, group); }, [&] { bare_.finish(); });
}

double Yardsticks::moving(int64_t bytes) const {
  const size_t wanted = static_cast<size_t>(bytes) / (2 * sizeof(float)) + 1, length = std::min(wanted, length_);
  double fastest = std::numeric_limits<double>::infinity();
  for (const auto& [shape, kernel] : copies_) {
    const size_t groups = (length - 1) / (shape.width * shape.loads * shape.group) + 1;
    fastest = std::min(fastest, time(kernel.get(), groups * shape.group, shape.group));
  }
  return std::max(fastest * static_cast<double>(wanted) / static_cast<double>(length) - launch_, 0.0);
}

double Yardsticks::bare_peak(DType dtype) const {
  const char* scalar = dtype == f64 ? "double" : is_float(dtype) ? "float" : "uint";
  const size_t bytes = dtype == f64 ? 8 : 4, group = device_.is_gpu() ? 256 : 1;
  const size_t items = group * std::min<size_t>(16 * device_.features().compute_units, length_ / group / 16);
  double peak = 0;
  for (const size_t lanes : device_.is_gpu() ? std::vector<size_t>{1} : std::vector{32 / bytes, 64 / bytes}) {
    const Owned<cl_kernel> kernel = bare_.kernel(multiply_add_source(scalar, lanes), from_.get(), to_.get());
    peak = std::max(peak, 2.0 * chains * turns * static_cast<double>(items * lanes) / time(kernel.get(), items, group));
  }
  return peak;
}

// OpenCL C cannot reach tensor cores, so for those Kiln's own best case has to stand in.
double Yardsticks::product_peak(const Arithmetic& arithmetic) const {
  constexpr int side = 4096;
  const Array x = stored(random::uniform({side, side}, -1, 1, arithmetic.dtype));
  set_matmul_precision(arithmetic.tf32 ? Precision::tf32 : Precision::f32);
  return 2 * std::pow(side, 3) / time_briefly([&] { eval(matmul(x, transpose(x))); }, kiln::sync);
}

double Yardsticks::computing(const Arithmetic& arithmetic) {
  if (arithmetic.flops == 0) return 0;
  for (const Arithmetic& peak : peaks_) {
    if (peak.dtype == arithmetic.dtype && peak.product == arithmetic.product && peak.tf32 == arithmetic.tf32) {
      return arithmetic.flops / peak.flops;
    }
  }
  Arithmetic peak = arithmetic;
  peak.flops = bare_peak(peak.dtype);
  if (peak.product && is_float(peak.dtype) && device_.is_gpu()) peak.flops = std::max(peak.flops, product_peak(peak));
  peaks_.push_back(peak);
  return arithmetic.flops / peak.flops;
}

}  // namespace bench::sweep
