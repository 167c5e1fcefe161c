// What the kernels that slide a window over a source share: a GPU's in sliding.ipp, and a CPU's in planes.ipp.
#pragma once

#include <algorithm>
#include <string>

#include "../../base/format.hpp"
#include "places.hpp"

namespace kiln::detail::sliding {

using Form = ProductSpec::Form;
using product_text::filled;

/// Along one axis, pixel p meets the source at (p * up + origin + tap * step) / down, if that is whole.
struct Axis {
  int64_t window, up, down, origin, step;
  int64_t taps = 1;  // that are held at once: all or one
  int64_t unit = 1;  // pixels
  int64_t run = 1;   // elements of a load

  int64_t reach() const { return (taps - 1) * step; }
  /// Whether the compiler knows which taps meet the source.
  bool in_phase() const { return down == 1 || (taps == window && unit % down == 0); }

  /// Where the reading for a unit starts: at a whole run, at or before its lowest tap.
  int64_t start() const {
    const int64_t grain = in_phase() ? down * run : 1, lowest = origin + std::min<int64_t>(reach(), 0);
    return lowest - (lowest % grain + grain) % grain;
  }

  /// The elements that are read.
  int64_t span() const {
    const int64_t last = origin - start() + std::max<int64_t>(reach(), 0) + (unit - 1) * up;
    return ceil_div(last / down + 1, run) * run;
  }
};

inline Axis axis_of(const Product& product, int side, int64_t room) {
  const ProductSpec& spec = product.spec;
  const int64_t window = filters_of(product)[2 + side];
  const int64_t stride = spec.stride[side], padding = spec.padding[side], dilation = spec.dilation[side];
  Axis axis = spec.form == Form::input_grad ? Axis{window, 1, stride, padding, -dilation}
                                            : Axis{window, stride, 1, -padding, dilation};
  if (window <= room && (window - 1) * dilation < 32 && axis.down <= 4) axis.taps = window;
  return axis;
}

/// Names a size. One of 1 is a constant, which spares its loop, its division or its multiplication.
inline void write_size(product_text::Writer& out, const std::string& name, Size size) {
  size == 1 ? out.constants({{name, 1}}) : void(out.size(name, size));
}

inline void write_divisor(product_text::Writer& out, const std::string& name, Size size) {
  out.size(name, size);
  out.size(name + "_reciprocal", formula_of(product_text::reciprocal, size));
}

inline void write_strides(product_text::Writer& out, std::string_view array, const Sizes& strides) {
  for (int axis = 0; const char* name : {"image", "channel", "y", "x"})
    write_size(out, formatted("{}_{}", array, name), strides[axis++]);
}

struct Count {
  const char* name;
  Size size;
};

/// The statements that take `number` apart into `digits`, the fastest first, and the `slowest`.
inline std::string digits_of(product_text::Writer& out, std::string number, std::initializer_list<Count> digits,
                             std::string_view slowest) {
  std::string text;
  for (const auto& [name, size] : digits) {
    write_divisor(out, formatted("{}_count", name), size);
    text +=
        formatted("const index past_{0} = QUOTIENT({1}, {0}_count), {0} = {1} - past_{0} * {0}_count;\n", name, number);
    number = formatted("past_{}", name);
  }
  return text + formatted("const index {} = {};\n", slowest, number);
}

}  // namespace kiln::detail::sliding
