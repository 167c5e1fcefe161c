// Imitates a lesser device, by narrowing the limits that the compiler is given.
#pragma once

#include <array>
#include <string_view>

#include "../../compiler/base/linkage.hpp"
#include "../../compiler/base/target.hpp"

namespace kiln::detail {

struct NamedTarget {
  std::string_view name, narrowing;
};

/// The limits that the drivers of real GPUs state; for Intel's, in cores.
inline constexpr std::array<NamedTarget, 6> named_targets{{
    {"radeon_vii", "units=60,group=256,local=64K,arguments=1024"},   // waves of 64
    {"radeon_6800", "units=36,group=256,local=64K,arguments=1024"},  // waves of 32
    {"iris_xe", "units=6,group=512,local=64K,arguments=2048,f64=0,sums=32"},
    {"arc_a770", "units=32,group=1024,local=64K,arguments=2048,f64=0,sums=32"},
    {"apple_m1", "units=8,group=256,local=32K,arguments=4096,f64=0"},
    {"mali_g610", "units=4,group=1024,local=32K,arguments=1024,f64=0"},
}};

/// Applies a list such as "shapes=gpu,f64=0,group=64,local=16K,arguments=1024,ptx=0,wgmma=0,units=8", in which a
/// named target may stand too. No limit is ever raised. Throws Error for what makes no sense.
KILN_INLINE Target narrowed(Target target, std::string_view narrowing);

}  // namespace kiln::detail
