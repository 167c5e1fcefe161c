// The kernels of one transform, from VkFFT.
#pragma once

#include <array>
#include <clocale>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "../../compiler/base/format.hpp"
#include "../../compiler/base/kernel_source.hpp"
#include "../../compiler/base/source_text.hpp"
#include "../../runtime/device/context_state.hpp"
#include "vkfft.hpp"

namespace kiln::detail::fourier {

/// Along the middle of [outer, length, inner]. The inverse is divided by the length.
struct Transform {
  int64_t outer, length, inner;
  DType dtype;  // complex
  bool inverse;
  bool real;  // between reals and the first length / 2 + 1 frequencies; `inner` is 1

  std::string_view name() const { return real ? (inverse ? "irfft" : "rfft") : inverse ? "ifft" : "fft"; }

  int64_t spectrum_bytes() const { return outer * (real ? length / 2 + 1 : length) * inner * size_of(dtype); }

  /// Whether positions need 64 bits. A prime length is padded to up to four times as much.
  bool wide() const { return outer * length * inner > int64_t{1} << 29; }
};

/// VkFFT writes its constants with sprintf.
class DecimalPoints {
 public:
  DecimalPoints() {
    std::array<char, 16> half{};
    std::snprintf(half.data(), half.size(), "%.1f", 0.5);
    if (half[1] == '.') return;
    before_ = std::setlocale(LC_NUMERIC, nullptr);
    std::setlocale(LC_NUMERIC, "C");
  }
  DecimalPoints(const DecimalPoints&) = delete;
  DecimalPoints& operator=(const DecimalPoints&) = delete;
  ~DecimalPoints() {
    if (!before_.empty()) std::setlocale(LC_NUMERIC, before_.c_str());
  }

 private:
  std::string before_;
};

inline kiln_vkfft::VkFFTConfiguration configuration_of(const Transform& transform, cl_uint vendor) {
  constexpr cl_uint nvidia = 0x10DE, amd = 0x1002;
  kiln_vkfft::VkFFTConfiguration configuration{};
  const bool strided = transform.inner > 1;
  configuration.FFTdim = strided ? 2 : 1;
  configuration.size[0] = transform.inner;
  configuration.size[strided ? 1 : 0] = transform.length;
  configuration.omitDimension[0] = strided;
  configuration.numberBatches = transform.outer;
  configuration.doublePrecision = transform.dtype == complex128;
  configuration.useUint64 = transform.wide();
  configuration.useLUT = vendor != nvidia && vendor != amd;  // only their native sines are known to be good enough
  configuration.makeForwardPlanOnly = !transform.inverse;
  configuration.makeInversePlanOnly = configuration.normalize = transform.inverse;
  configuration.isInputFormatted = 1;  // out of place
  if (!transform.real) return configuration;
  configuration.performR2C = 1;
  configuration.inputBufferStride[0] = transform.length;
  configuration.inverseReturnToInputBuffer = 1;
  configuration.disableMergeSequencesR2C = 1;  // a row would get its neighbour's NaN, and its rounding errors
  return configuration;
}

/// Gives VkFFT's status, which is 0 if `recording` is complete.
inline int record(const Transform& transform, const Context& context, kiln_vkfft::Recording& recording) {
  recording.vendor = query<cl_uint>(clGetDeviceInfo, context.state().queue.device, CL_DEVICE_VENDOR_ID);
  recording.max_group_size = context.target().max_group_size;
  recording.local_bytes = context.target().local_bytes;
  kiln_vkfft::Memory from{recording.add(transform.spectrum_bytes())}, to{recording.add(transform.spectrum_bytes())};
  kiln_vkfft::cl_mem source = &from, target = &to;
  kiln_vkfft::Recording* device = &recording;

  kiln_vkfft::VkFFTConfiguration configuration = configuration_of(transform, recording.vendor);
  configuration.device = configuration.context = &device;
  kiln_vkfft::VkFFTLaunchParams launch{};
  launch.commandQueue = &device;
  const bool returns = transform.real && transform.inverse;  // to VkFFT the reals are always the input
  launch.inputBuffer = returns ? &target : &source;
  launch.buffer = returns ? &source : &target;

  const DecimalPoints points;
  const auto application = std::make_unique<kiln_vkfft::VkFFTApplication>();
  if (const int status = initializeVkFFT(application.get(), configuration); status != 0) return status;
  const int status = VkFFTAppend(application.get(), transform.inverse ? 1 : -1, &launch);
  deleteVkFFT(application.get());
  return status;
}

/// One of the three coordinates for which the number `flat` stands.
inline std::string coordinate(std::string_view flat, const std::array<size_t, 3>& extents, size_t axis) {
  size_t below = 1, above = 1;
  for (size_t other = 0; other < extents.size(); ++other) {
    if (other != axis) (other < axis ? below : above) *= extents[other];
  }
  if (extents[axis] == 1) return "0u";
  return formatted("({}{}{})", flat, below == 1 ? "" : formatted(" / {}u", below),
                   above == 1 ? "" : formatted(" % {}u", extents[axis]));
}

/// VkFFT's grids have three dimensions, and Kiln's one.
inline KernelSource source_of(const kiln_vkfft::Launch& launch, const Transform& transform) {
  const auto [x, y, z] = launch.group_size;
  KernelSource source;
  source.name = formatted("{}_{}_{}", transform.name(), transform.length, transform.dtype);
  source.kind = "custom";  // its names are not Kiln's to rename, so it is built alone
  source.expression = formatted("y = {}(x)", transform.name());
  source.signature = formatted("length: {}\ngenerator: VkFFT {}\n", transform.length, kiln_vkfft::VkFFTGetVersion());
  source.group_size = static_cast<int>(x * y * z);
  source.needs_f64 = transform.dtype == complex128;

  source.text = formatted(R"(// {0}
#pragma OPENCL FP_CONTRACT ON
#ifdef __clang__
#pragma clang diagnostic ignored "-Weverything"
#endif
#define ITEM ({1})get_local_id(0)
#define GROUP ({1})get_group_id(0)
)",
                          source.expression, transform.wide() ? "ulong" : "uint");
  std::string body = replaced(replaced(launch.text, "VkFFT_main_R2C", source.name), "VkFFT_main", source.name);
  body = replaced(body, formatted("reqd_work_group_size({}, {}, {})", x, y, z),
                  formatted("reqd_work_group_size({}, 1, 1)", source.group_size));
  for (size_t axis = 0; axis < 3; ++axis) {
    const auto define = [&](std::string_view function, std::string_view macro, const std::string& value) {
      source.text += formatted("#define {}_{} {}\n", macro, axis, value);
      body = replaced(body, formatted("{}({})", function, axis), formatted("{}_{}", macro, axis));
    };
    define("get_local_size", "SIZE", formatted("{}u", launch.group_size[axis]));
    define("get_local_id", "ITEM", coordinate("ITEM", launch.group_size, axis));
    define("get_group_id", "GROUP", coordinate("GROUP", launch.groups, axis));
    define("get_global_id", "GLOBAL", formatted("(GROUP_{0} * SIZE_{0} + ITEM_{0})", axis));
  }
  source.text += body;
  return source;
}

}  // namespace kiln::detail::fourier
