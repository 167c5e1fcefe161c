// What a unit is written with: the builder, the product with its tiling, and hand-written patterns with slots in them.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "../../base/format.hpp"
#include "../../base/source_text.hpp"
#include "../../form/builder.hpp"
#include "tiles.hpp"
#include "unit.hpp"

namespace kiln::detail::product_text {

/// `text` with `contents` in place of each line that holds only <slot>, indented as that was.
inline std::string filled(std::string_view text, std::string_view slot, std::string_view contents) {
  contents.remove_prefix(contents.starts_with('\n') ? 1 : 0);
  contents.remove_suffix(contents.ends_with('\n') ? 1 : 0);
  std::string result(text);
  const std::string mark = formatted("<{}>", slot);
  for (size_t at = result.find(mark); at != std::string::npos; at = result.find(mark)) {
    const size_t line = result.rfind('\n', at);
    if (contents.empty()) {
      result.erase(line, at - line + mark.size());
    } else {
      result.replace(at, mark.size(), replaced(contents, "\n", result.substr(line, at - line)));
    }
  }
  return result;
}

/// What the name of a product's kernel starts with.
inline std::string_view form_name(const Product& product) {
  return std::array{"matmul", "conv", "conv_input_grad", "conv_weight_grad"}[static_cast<size_t>(product.spec.form)];
}

/// One of the two factors. Text that serves both writes @_ for a_ or b_, and $_ for A_ or B_.
struct Factor {
  char letter;             // a gives the rows, and b the columns
  std::string_view hole;   // the emitter's name for it: a convolution's weights are its b, but give the rows
  std::string_view count;  // the size argument that counts its lines
  const ProductOperand& array;
  const Matrix& matrix;
  int lines;       // in a tile
  int unit_lines;  // in a unit of a tile

  int widest_run(bool along_terms, int limit) const { return detail::widest_run(array, matrix, along_terms, limit); }

  std::string own(std::string_view text) const {
    return replaced(replaced(text, "@_", letter == 'a' ? "a_" : "b_"), "$_", letter == 'a' ? "A_" : "B_");
  }
};

class Writer : public KernelBuilder {
 public:
  Writer(const Product& product, const Geometry& geometry, const Tiling& tiling, const Target& target)
      : product(product), geometry(geometry), tiling(tiling), tile(tiling.tile), target(target) {
    attach(kernel.form);
  }

  const Product& product;
  const Geometry& geometry;
  const Tiling& tiling;
  const Tile& tile;
  const Target& target;
  ProductUnit kernel;
  std::string for_tile;

  std::array<Factor, 2> factors() const {
    const bool swap = &row_operand(product) == &product.b;
    return {{{'a', swap ? "b" : "a", "m", row_operand(product), geometry.a, tile.rows, tile.unit_rows},
             {'b', swap ? "a" : "b", "n", column_operand(product), geometry.b, tile.columns, tile.unit_columns}}};
  }

  /// Adds a size argument, and gives its name.
  std::string size(std::string name, Size value) {
    const auto bytes = static_cast<uint8_t>(product.wide ? 8 : 4);
    return add_parameter(product.wide ? "long" : "int", std::move(name), {.size = bytes, .value = value});
  }

  /// A unit's text is full of braces, so it is not formatted.
  void write(std::string_view text) { lines(text); }

  /// Statements that depend on which tile it is. A work-group that takes tile after tile has them in its loop.
  void write_for_tile(std::string_view text) { tile.kernel == TileKernel::bulk ? void(for_tile += text) : lines(text); }
};

}  // namespace kiln::detail::product_text
