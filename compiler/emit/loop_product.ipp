#pragma once

#include <algorithm>
#include <bit>
#include <functional>

#include "../base/convert.hpp"
#include "../base/format.hpp"
#include "loop_product.hpp"
#include "scope.hpp"

namespace kiln::detail {

namespace loop_products {

class ProductWriter {
 public:
  ProductWriter(Writer& out, const Schedule& schedule, const Section& phase)
      : out_(out),
        phase_(phase),
        tile_(schedule.tiles.at(phase.hero)),
        depth_(tile_.weights.depth),
        columns_(tile_.weights.columns),
        row_{"row", schedule.rows},
        team_(schedule.team),
        sum_dtype_(register_dtype(tile_.weights.dtype)) {}

  void hold() {
    if (tile_.in_registers + tile_.in_local == 0) return;
    const std::string type = out_.type(sum_dtype_, tile_.width);
    if (tile_.in_registers > 0) out_.write("{} held{}[{}];", type, phase_.hero, tile_.in_registers);
    if (tile_.in_local > 0) out_.local_array(type, formatted("near{}", phase_.hero), {tile_.in_local * team_});
    out_.open("");
    locate("me");
    for (const bool held : {true, false}) {
      if ((held ? tile_.in_registers : tile_.in_local) == 0) continue;
      out_.write("#pragma unroll");
      out_.open("for (int j = {}; j < {}; ++j)", held ? 0 : tile_.in_registers,
                tile_.in_registers + (held ? 0 : tile_.in_local));
      const std::string k = out_.position("k", formatted("min(first + j, {})", depth_ - 1));
      const std::string value = weights(k, "column", tile_.width);
      out_.write("{} = {};", held ? in_registers("j") : in_local("j"), value);
      out_.close();
    }
    out_.close();
  }

  /// A work-item on its own takes vectors along the weights' rows, so it copies those that lie another way.
  void hold_alone() {
    if (!lies_across()) return;
    out_.write("private {} held{}[{}];", out_.type(sum_dtype_), phase_.hero, depth_ * columns_);
    out_.open("for (int column = 0; column < {}; ++column)", columns_);
    out_.open("for (int k = 0; k < {}; ++k)", depth_);
    const std::string value = weights("k", "column", 1);
    out_.write("held{}[k * {} + column] = {};", phase_.hero, columns_, value);
    out_.close();
    out_.close();
  }

  void write_shared() {
    const int64_t items = tile_.across() * tile_.parts;
    if (items <= team_) {
      out_.open("if (me < {})", items);
    } else {
      out_.open("for (int item = me; item < {}; item += {})", items, team_);
    }
    locate(items <= team_ ? "me" : "item");
    out_.write("{0} sum = ({0})0;", out_.type(sum_dtype_, tile_.width));
    const int64_t kept = tile_.in_registers + tile_.in_local;
    add_terms(0, tile_.in_registers, "", [&](int lane) { return in_registers(formatted("j + {}", lane)); });
    add_terms(tile_.in_registers, kept, "", [&](int lane) { return in_local(formatted("j + {}", lane)); });
    add_terms(kept, tile_.terms, " 2", [&](int lane) {
      return weights(out_.position("k", formatted("term + {}", lane)), "column", tile_.width);
    });
    consume({{row_, {"part", tile_.parts}, {"column", columns_}}, tile_.width}, "sum");
    out_.close();
  }

  /// A tile of sums stays in registers. The last vector of a row is moved back to end with it, and repeats some work.
  void write_alone() {
    const int width = static_cast<int>(
        std::bit_floor(static_cast<uint64_t>(std::min<int64_t>(columns_, out_.target.vector_bytes / 4))));
    const auto rows = static_cast<int>(out_.graph[phase_.hero].contraction().a[0] / row_.extent);
    const int64_t all = ceil_div(columns_, width);
    const auto vectors = static_cast<int>(ceil_div(all, ceil_div(all, rows > 2 ? 4 : 8)));
    const std::string type = out_.type(sum_dtype_, width);
    const auto column = [&](const auto& vector) {
      return formatted("min(left + {} * {}, {})", vector, width, columns_ - width);
    };

    out_.open("for (int left = 0; left < {}; left += {})", columns_, vectors * width);
    out_.write("{} {};", type, listed(rows * vectors, [&](int k) { return formatted("sum{} = ({})0", k, type); }));
    out_.open("for (int k = 0; k < {}; ++k)", depth_);
    std::vector<std::string> loaded(vectors);
    for (int v = 0; v < vectors; ++v) {
      const std::string at = out_.position("column", column(v));
      loaded[v] =
          named(width, lies_across() ? formatted("vload{}(0, held{} + k * {} + {})", width, phase_.hero, columns_, at)
                                     : weights("k", at, width));
    }
    for (int r = 0; r < rows; ++r) {
      const std::string factor = named(1, operand(0, {{row_, {std::to_string(r), rows}, {"k", depth_}}}));
      for (int v = 0; v < vectors; ++v) multiply_add(formatted("sum{}", r * vectors + v), factor, loaded[v], width);
    }
    out_.close();
    out_.write("const {} sums[] = {{{}}};", type, listed(rows * vectors, [](int k) { return formatted("sum{}", k); }));
    out_.open("for (int k = 0; k < {}; ++k)", rows * vectors);
    const std::string line = out_.position("line", formatted("k / {}", vectors));
    consume({{row_, {line, rows}, {out_.position("column", column(formatted("k % {}", vectors))), columns_}}, width},
            "sums[k]");
    out_.close();
    out_.close();
  }

 private:
  bool lies_across() const { return columns_ > 1 && phase_.reads[1].layout.innermost().stride != 1; }

  void locate(std::string_view item) {
    out_.write("const int part = {0} / {1}, first = part * {2}, column = {0} % {1} * {3};", item, tile_.across(),
               tile_.terms, tile_.width);
  }

  std::string in_registers(std::string_view term) const { return formatted("held{}[{}]", phase_.hero, term); }
  std::string in_local(std::string_view term) const {
    return formatted("near{}[({} - {}) * {} + me]", phase_.hero, term, tile_.in_registers, team_);
  }

  std::string operand(int which, const Lanes& lanes) {
    const Access& access = phase_.reads[which];
    const DType stored = out_.graph[access.value].dtype;
    Arithmetic arithmetic(out_, lanes.width);
    const std::string value = arithmetic.unpack_lanes({LaneMemory(out_, lanes).load(access), stored});
    return stored == tile_.weights.dtype ? value : arithmetic.cast({"(" + value + ")", stored}, tile_.weights.dtype);
  }

  std::string weights(const std::string& k, const std::string& column, int width) {
    return operand(1, {{{k, depth_}, {column, columns_}}, width});
  }

  std::string named(int width, const std::string& value) {
    return out_.let(out_.type(sum_dtype_, width), out_.fresh("f"), value);
  }

  void multiply_add(const std::string& sum, const std::string& factor, const std::string& vector, int width) {
    Arithmetic arithmetic(out_, width);
    const std::vector<Register> operands{
        {arithmetic.splat({factor, sum_dtype_}), sum_dtype_}, {vector, sum_dtype_}, {sum, sum_dtype_}};
    if (is_float(sum_dtype_) && !out_.target.fma) return out_.write("{} += {} * {};", sum, operands[0].name, vector);
    out_.write("{} = {};", sum, arithmetic.apply(Op::fma, sum_dtype_, operands));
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
    const std::string factors = named(tile_.stride, operand(0, {{row_, {"term", depth_}}, tile_.stride}));
    for (int lane = 0; lane < tile_.stride; ++lane)
      multiply_add("sum", lane_of(factors, lane, tile_.stride), weight(lane), tile_.width);
    if (ragged) out_.close();
    out_.close();
  }

  void consume(const Lanes& lanes, const std::string& sum) {
    Scope scope(out_, phase_, lanes);
    scope.bind_product(sum);
    scope.store_all();
  }

  Writer& out_;
  const Section& phase_;
  const LoopTile& tile_;
  int64_t depth_, columns_;
  Coordinate row_;
  int team_;
  DType sum_dtype_;
};

}  // namespace loop_products

KILN_INLINE void hold_weights(Writer& out, const Schedule& schedule, const Section& phase) {
  loop_products::ProductWriter writer(out, schedule, phase);
  return schedule.team > 1 ? writer.hold() : writer.hold_alone();
}

KILN_INLINE void write_loop_product(Writer& out, const Schedule& schedule, const Section& phase) {
  loop_products::ProductWriter writer(out, schedule, phase);
  return schedule.team > 1 ? writer.write_shared() : writer.write_alone();
}

}  // namespace kiln::detail
