// Other people's devices, imitated on the one at hand, and settings that last for a scope.
#pragma once

#include <kiln/kiln.hpp>
#include <map>
#include <string>

namespace kiln::test {

inline constexpr const char* as_it_is = "";

// With one compute unit, the paths for arrays that fill a device start at a few thousand elements.
inline constexpr const char* cpu_shapes = "shapes=cpu,units=1";
inline constexpr const char* gpu_shapes = "shapes=gpu,units=1,group=256,local=32K";
inline constexpr const char* least_gpu = "shapes=gpu,ptx=0,f64=0,group=64,local=16K,arguments=1024";

/// The default device, narrowed as by KILN_TARGET. On it a warning fails a kernel's build. A GPU keeps its own shapes:
/// it would set aside the large private arrays of a CPU's for each of its threads, which takes tens of gigabytes.
inline Device narrowed_device(const std::string& narrowing) {
  static const Device whole = current_device();
  static std::map<std::string, Device> opened;
  if (!opened.contains(narrowing)) {
    detail::set_strict_builds(true);
    opened.emplace(narrowing,
                   detail::open_narrowed(whole, whole.is_gpu() && narrowing == cpu_shapes ? "units=8" : narrowing));
  }
  return opened.at(narrowing);
}

/// A family or a tile, and a precision.
struct ForcedProducts {
  explicit ForcedProducts(std::string_view family, Precision precision = Precision::f32) {
    set_product_family(family);
    set_matmul_precision(precision);
  }
  ForcedProducts(const ForcedProducts&) = delete;
  ForcedProducts& operator=(const ForcedProducts&) = delete;
  ~ForcedProducts() {
    set_product_family(ProductFamily::automatic);
    set_matmul_precision(Precision::f32);
  }
};

struct Unfused {
  Unfused() { set_fusion(false); }
  ~Unfused() { set_fusion(before); }
  bool before = fusion_enabled();
};

}  // namespace kiln::test
