// Imitates a lesser device, by narrowing the limits that the compiler is given.
#pragma once

#include <string_view>

#include "../../compiler/base/linkage.hpp"
#include "../../compiler/base/target.hpp"

namespace kiln::detail {

/// Applies a list such as "shapes=gpu,f64=0,group=64,local=16K,arguments=1024,ptx=0,wgmma=0,units=8".
/// No limit is ever raised. Throws Error for what makes no sense.
KILN_INLINE Target narrowed(Target target, std::string_view narrowing);

}  // namespace kiln::detail
