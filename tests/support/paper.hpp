// Devices on paper. Array code makes its nodes on one as on any other, and the compiler plans for it, but no driver is
// asked: nothing is built, allocated or launched, and to read a value throws DeviceError.
#pragma once

#include <array>
#include <deque>
#include <kiln/kiln.hpp>
#include <ops/core/primitives.hpp>
#include <runtime/opencl/discovery.hpp>

#include "forms.hpp"

namespace kiln::test {

namespace paper {

inline constexpr detail::Target cpu{
    .gpu = false, .own_math = true, .compute_units = 8, .vector_bytes = 64, .argument_bytes = 1024};
inline constexpr detail::Target gpu{};  // with no vendor's path
inline constexpr detail::Target least{.f64 = false,
                                      .compute_units = 8,
                                      .max_group_size = 64,
                                      .argument_bytes = 1024,
                                      .argument_slot = 8,
                                      .local_bytes = 16 << 10};
inline constexpr detail::Target v100{.ptx = 70, .early_mma = true, .compute_units = 80};
inline constexpr detail::Target t4{.ptx = 75, .early_mma = true, .compute_units = 40};
inline constexpr detail::Target a100{.ptx = 80, .compute_units = 108, .local_bytes = 96 << 10};
/// As the probes find it.
inline constexpr detail::Target h100{.ptx = 90, .wgmma = true, .bulk_copies = true, .local_bytes = 224 << 10};

inline constexpr std::array all{cpu, gpu, least, a100, h100};

/// The same for equal targets.
inline Device device(const detail::Target& target) {
  struct Sheet {
    explicit Sheet(const detail::Target& stated) : target(stated) {
      record.info.kind = target.gpu ? DeviceKind::discrete_gpu : DeviceKind::cpu;
      record.context = &context;
    }
    detail::DeviceRecord record{nullptr, {-1, {}, "paper", "paper", "none", INT64_MAX, INT64_MAX}};
    detail::Target target;
    detail::Context context{record, target, nullptr};
  };
  static auto* const sheets = new std::deque<Sheet>;  // a context is never destroyed
  for (Sheet& sheet : *sheets) {
    if (sheet.target == target) return Device(sheet.record);
  }
  return Device(sheets->emplace_back(target).record);
}

}  // namespace paper

/// New arrays are on paper until the end of the scope.
struct OnPaper : DeviceScope {
  explicit OnPaper(const detail::Target& target) : DeviceScope(paper::device(target)) {}
};

inline bool is_on_paper() { return current_device().record().id == nullptr; }

/// An array that counts as evaluated. On paper it has no memory, and so may have any size.
inline Array given(const Shape& shape, DType dtype = f32) {
  detail::Context& context = detail::current_context();
  return detail::from_buffer(context, context.allocate(shape.elements() * size_of(dtype)), shape, dtype);
}

}  // namespace kiln::test
