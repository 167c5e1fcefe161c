#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "../../base/convert.hpp"
#include "../../base/format.hpp"
#include "../../base/source_text.hpp"
#include "held.hpp"

namespace kiln::detail {

namespace holding {

class Unit {
 public:
  Unit(KernelBuilder& out, const HeldProduct& product, const Target& target)
      : out_(out),
        product_(product),
        target_(target),
        tile_(product.tile),
        depth_(tile_.weights.depth),
        columns_(tile_.weights.columns),
        sum_dtype_(register_dtype(tile_.weights.dtype)),
        held_(formatted("held{}", product.number)),
        near_(formatted("near{}", product.number)) {}

  void hold_shared() {
    if (tile_.in_registers + tile_.in_local == 0) return;
    if (tile_.in_registers > 0) out_.write("{} {}[{}];", type(tile_.width), held_, tile_.in_registers);
    if (tile_.in_local > 0) out_.local_array(type(tile_.width), near_, {tile_.in_local * product_.team});
    out_.open("");
    locate("me");
    for (const bool held : {true, false}) {
      if ((held ? tile_.in_registers : tile_.in_local) == 0) continue;
      out_.write("#pragma unroll");
      out_.open("for (int j = {}; j < {}; ++j)", held ? 0 : tile_.in_registers,
                tile_.in_registers + (held ? 0 : tile_.in_local));
      const std::string k = named("int", "k", formatted("min(first + j, {})", depth_ - 1));
      const std::string value = product_.load_b(k, "column", tile_.width);
      out_.write("{} = {};", held ? in_registers("j") : in_local("j"), value);
      out_.close();
    }
    out_.close();
  }

  /// A work-item on its own takes vectors along the weights' rows, so it copies those that lie another way.
  void hold_alone() {
    if (!product_.turned) return;
    out_.write("private {} {}[{}];", type(1), held_, depth_ * columns_);
    out_.open("for (int column = 0; column < {}; ++column)", columns_);
    out_.open("for (int k = 0; k < {}; ++k)", depth_);
    const std::string value = product_.load_b("k", "column", 1);
    out_.write("{}[k * {} + column] = {};", held_, columns_, value);
    out_.close();
    out_.close();
  }

  void multiply_shared() {
    const int64_t items = tile_.across() * tile_.parts;
    if (items <= product_.team) {
      out_.open("if (me < {})", items);
    } else {
      out_.open("for (int item = me; item < {}; item += {})", items, product_.team);
    }
    locate(items <= product_.team ? "me" : "item");
    out_.write("{0} sum = ({0})0;", type(tile_.width));
    const int64_t kept = tile_.in_registers + tile_.in_local;
    add_terms(0, tile_.in_registers, "", [&](int lane) { return in_registers(formatted("j + {}", lane)); });
    add_terms(tile_.in_registers, kept, "", [&](int lane) { return in_local(formatted("j + {}", lane)); });
    add_terms(kept, tile_.terms, " 2", [&](int lane) {
      return product_.load_b(named("int", "k", formatted("term + {}", lane)), "column", tile_.width);
    });
    product_.store("part", "column", tile_.width, "sum");
    out_.close();
  }

  /// A tile of sums stays in registers. The last vector of a row is moved back to end with it, and repeats some work.
  void multiply_alone() {
    const int width =
        static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::min<int64_t>(columns_, target_.vector_bytes / 4))));
    const int rows = product_.rows;
    const int64_t all = ceil_div(columns_, width);
    const auto vectors = static_cast<int>(ceil_div(all, ceil_div(all, rows > 2 ? 4 : 8)));
    const std::string sums = type(width);
    const auto column = [&](const auto& vector) {
      return named("int", "column", formatted("min(left + {} * {}, {})", vector, width, columns_ - width));
    };

    out_.open("for (int left = 0; left < {}; left += {})", columns_, vectors * width);
    out_.write("{} {};", sums, listed(rows * vectors, [&](int k) { return formatted("sum{} = ({})0", k, sums); }));
    out_.open("for (int k = 0; k < {}; ++k)", depth_);
    std::vector<std::string> loaded(vectors);
    for (int v = 0; v < vectors; ++v) {
      const std::string at = column(v);
      loaded[v] = named(sums, "f",
                        product_.turned ? formatted("vload{}(0, {} + k * {} + {})", width, held_, columns_, at)
                                        : product_.load_b("k", at, width));
    }
    for (int r = 0; r < rows; ++r) {
      const std::string factor = named(type(1), "f", product_.load_a(std::to_string(r), "k", 1));
      for (int v = 0; v < vectors; ++v) multiply_add(formatted("sum{}", r * vectors + v), factor, loaded[v], width);
    }
    out_.close();
    out_.write("const {} sums[] = {{{}}};", sums, listed(rows * vectors, [](int k) { return formatted("sum{}", k); }));
    out_.open("for (int k = 0; k < {}; ++k)", rows * vectors);
    const std::string line = named("int", "line", formatted("k / {}", vectors));
    product_.store(line, column(formatted("k % {}", vectors)), width, "sums[k]");
    out_.close();
    out_.close();
  }

 private:
  std::string type(int width) const { return vector_of(row_of(sum_dtype_).stored, width); }

  /// The ends' own names have no underscore before their number.
  std::string named(std::string type, std::string_view stem, std::string value) {
    return out_.let(std::move(type), formatted("{}_{}", stem, names_++), std::move(value));
  }

  void locate(std::string_view item) {
    out_.write("const int part = {0} / {1}, first = part * {2}, column = {0} % {1} * {3};", item, tile_.across(),
               tile_.terms, tile_.width);
  }

  std::string in_registers(std::string_view term) const { return formatted("{}[{}]", held_, term); }
  std::string in_local(std::string_view term) const {
    return formatted("{}[({} - {}) * {} + me]", near_, term, tile_.in_registers, product_.team);
  }

  /// Integers wrap.
  void multiply_add(const std::string& sum, const std::string& factor, const std::string& vector, int width) {
    const std::string factors = width == 1 ? factor : formatted("({})({})", type(width), factor);
    if (!is_float(sum_dtype_)) {
      const std::string word = vector_of(size_of(sum_dtype_) == 8 ? "ulong" : "uint", width);
      return out_.write("{0} = as_{1}(as_{2}({3}) * as_{2}({4}) + as_{2}({0}));", sum, type(width), word, factors,
                        vector);
    }
    if (!target_.fma) return out_.write("{} += {} * {};", sum, factors, vector);
    out_.write("{0} = fma({1}, {2}, {0});", sum, factors, vector);
  }

  /// Adds the work-item's terms from `begin` to `end`, whose weights `weight` gives for each lane of a stride.
  void add_terms(int64_t begin, int64_t end, std::string_view unrolling,
                 const std::function<std::string(int)>& weight) {
    if (begin == end) return;
    out_.write("#pragma unroll{}", unrolling);
    out_.open("for (int j = {}; j < {}; j += {})", begin, end, tile_.stride);
    out_.write("const int term = first + j;");
    const bool ragged = (tile_.parts - 1) * tile_.terms + end > depth_;
    if (ragged) out_.open("if (term < {})", depth_);
    const std::string factors = named(type(tile_.stride), "f", product_.load_a("0", "term", tile_.stride));
    for (int lane = 0; lane < tile_.stride; ++lane)
      multiply_add("sum", lane_of(factors, lane, tile_.stride), weight(lane), tile_.width);
    if (ragged) out_.close();
    out_.close();
  }

  KernelBuilder& out_;
  const HeldProduct& product_;
  const Target& target_;
  const LoopTile& tile_;
  int64_t depth_, columns_;
  DType sum_dtype_;
  std::string held_, near_;  // the arrays in registers and in local memory
  int names_ = 0;
};

}  // namespace holding

KILN_INLINE void hold_weights(KernelBuilder& out, const HeldProduct& product, const Target& target) {
  holding::Unit unit(out, product, target);
  return product.team > 1 ? unit.hold_shared() : unit.hold_alone();
}

KILN_INLINE void multiply_held(KernelBuilder& out, const HeldProduct& product, const Target& target) {
  holding::Unit unit(out, product, target);
  return product.team > 1 ? unit.multiply_shared() : unit.multiply_alone();
}

}  // namespace kiln::detail
