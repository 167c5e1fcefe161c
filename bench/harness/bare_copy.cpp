#include "bare_copy.hpp"

#include <fmt/format.h>

namespace bench {

std::vector<CopyShape> copy_shapes(bool gpu) {
  if (gpu) return {{2, 1, 256}, {4, 1, 128}, {4, 1, 256}};
  return {{1, 1, 256}, {16, 1, 256}, {16, 1024, 1}};
}

std::string copy_source(CopyShape shape) {
  return fmt::format(R"(
    kernel void run(global const {0}* restrict from, global {0}* restrict to) {{
      const size_t first = get_global_id(0) * {1};
      for (int i = 0; i < {1}; ++i) to[first + i] = from[first + i];
    }})",
                     shape.width == 1 ? "float" : fmt::format("float{}", shape.width), shape.loads);
}

}  // namespace bench
