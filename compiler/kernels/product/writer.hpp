// Collects a product's kernel: named constants, size arguments, and text with slots in it.
#pragma once

#include <array>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "../../base/format.hpp"
#include "../../base/source_text.hpp"
#include "tiles.hpp"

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

class Writer {
 public:
  Writer(const Product& product, const Geometry& geometry, const Tiling& tiling, const Target& target)
      : product(product), geometry(geometry), tiling(tiling), tile(tiling.tile), target(target) {}

  const Product& product;
  const Geometry& geometry;
  const Tiling& tiling;
  const Tile& tile;
  const Target& target;
  ProductKernel kernel;
  std::string for_tile;

  std::array<Factor, 2> factors() const {
    const bool swap = &row_operand(product) == &product.b;
    return {{{'a', swap ? "b" : "a", "m", row_operand(product), geometry.a, tile.rows, tile.unit_rows},
             {'b', swap ? "a" : "b", "n", column_operand(product), geometry.b, tile.columns, tile.unit_columns}}};
  }

  /// Defines a macro until the end of the body. `head` may have parameters.
  template <class Value>
  void define(std::string_view head, const Value& value) {
    kernel.body += formatted("#define {} {}\n", head, value);
    undefine_ += formatted("#undef {}\n", head.substr(0, head.find('(')));
  }

  /// Declares constants, in one line.
  void constants(std::initializer_list<std::pair<std::string, int64_t>> values) {
    std::string list;
    for (const auto& [name, value] : values) list += formatted("{}{} = {}", list.empty() ? "" : ", ", name, value);
    write(formatted("enum {{ {} }};\n", list));
  }

  /// Adds a size argument, and gives its name.
  std::string size(std::string name, Size value) {
    kernel.sizes.push_back({name, value});
    return name;
  }

  void note(std::string_view property, std::string_view value) {
    kernel.signature += formatted("{}: {}\n", property, value);
  }

  void write(std::string_view text) { kernel.body += text; }

  /// Statements that depend on which tile it is. A work-group that takes tile after tile has them in its loop.
  void write_for_tile(std::string_view text) { (tile.kernel == TileKernel::bulk ? for_tile : kernel.body) += text; }

  ProductKernel finish() && {
    kernel.body += undefine_;
    return std::move(kernel);
  }

 private:
  std::string undefine_;
};

}  // namespace kiln::detail::product_text
