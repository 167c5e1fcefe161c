// Arrays as pictures in a terminal.
#pragma once

#include <algorithm>
#include <cstdint>
#include <kiln/kiln.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace example {

/// Lines of text that show u8 [rows, columns, 3]. A character stands for `scale` pixels across and twice as many down.
/// In `colour` it is a half block, which shows two colours; otherwise it is the denser, the more red they have.
inline std::string preview(const kiln::Array& rgb, int64_t scale, bool colour) {
  using kiln::range;
  const int64_t lines = rgb.shape()[0] / (2 * scale), columns = rgb.shape()[1] / scale;
  const kiln::Array whole = rgb(range(0, 2 * lines * scale), range(0, columns * scale));
  const kiln::Array blocks = reshape(astype(whole, kiln::f32), {2 * lines, scale, columns, scale, 3});
  const std::vector<float> halves = mean(blocks, {1, 3}).to_vector<float>();

  // The 256 colours that terminals agree on hold a cube, whose levels are 0, 95, 135, 175, 215 and 255.
  const auto nearest = [](const float* pixel) {
    const auto level = [](float value) { return value < 48 ? 0 : std::max(static_cast<int>(value - 35) / 40, 1); };
    return 16 + 36 * level(pixel[0]) + 6 * level(pixel[1]) + level(pixel[2]);
  };
  constexpr std::string_view shades = " .:-=+*#%@";
  std::string text;
  for (int64_t line = 0; line < lines; ++line) {
    for (int64_t column = 0; column < columns; ++column) {
      const float *upper = &halves[3 * (2 * line * columns + column)], *lower = upper + 3 * columns;
      if (colour) {
        text += fmt::format("\033[38;5;{};48;5;{}m▀", nearest(upper), nearest(lower));
      } else {
        text += shades[static_cast<size_t>((upper[0] + lower[0]) / 512 * shades.size())];
      }
    }
    text += colour ? "\033[0m\n" : "\n";
  }
  return text;
}

}  // namespace example
