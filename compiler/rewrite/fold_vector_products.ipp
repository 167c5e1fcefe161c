#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "../base/hardware.hpp"
#include "../fuse/operand.hpp"
#include "feeding.hpp"
#include "fold_vector_products.hpp"
#include "unroll_folds.hpp"

namespace kiln::detail {

namespace feeding {

/// How many values read each one, an output counting as a reader.
inline std::vector<int> count_readers(const Graph& graph) {
  std::vector<int> readers(graph.values.size());
  for (const int output : graph.outputs) ++readers[output];
  for (const Value& value : graph.values) {
    for (const int input : value.inputs) ++readers[input];
  }
  return readers;
}

/// Whether an operand is a matrix which is stored only to be multiplied by a vector.
inline bool is_lone_matrix(const Graph& graph, const Value& product, int operand, const std::vector<int>& readers) {
  const int stored = strided_operand(graph, product, operand).value;
  int value = product.inputs[operand];
  while (readers[value] == 1 && value != stored && graph[value].kind == Kind::view) value = graph[value].inputs[0];
  if (value != stored || readers[value] != 1 || graph[value].kind != Kind::map) return false;
  return product.contraction().result[operand == 0 ? -1 : -2] == 1 &&
         graph[value].size == graph[product.inputs[operand]].size;
}

/// Whether the value `matrix` lies, or is computed, column by column.
inline bool is_transposed(const Graph& graph, int matrix, const Sizes& shape) {
  const Reading reading = through_views(graph, matrix, Layout::identity(shape.elements()));
  const std::optional<Sizes> strides = strides_along(reading.layout, shape);
  return strides && (*strides)[-2] == 1 && (*strides)[-1] > 1;
}

enum class Way : uint8_t { tiles, sum, map };

/// For a product with many results, each of so few terms, rows or columns that a tile would be nearly empty. The limits
/// are where the ways crossed on an H200, and on a CPU with AVX2, whose tile needs only one long side.
inline Way way_of_many(const Graph& graph, const Value& product, const Target& target) {
  const Contraction& what = product.contraction();
  const Size rows = what.result[-2], columns = what.result[-1], terms = what.a[-1], narrow = lesser(rows, columns);
  // Each limit has a margin, and only the least of those is compared. So a family has one guard for each way.
  const Size many = product.size - hardware::filling(target);
  const Size few = target.gpu ? greater(lesser(4 - terms, 64 - narrow), 16 - greater(terms, narrow))
                              : lesser(terms - 2, 8 - greater(terms, greater(rows, columns)));
  if (lesser(many, few) >= 0) return narrow > 1 ? Way::map : Way::sum;
  const bool thin = target.gpu && lesser(many, lesser(128 - terms, 4 - columns)) >= 0;
  return thin && !is_transposed(graph, product.inputs[0], what.a) ? Way::sum : Way::tiles;
}

inline Way way_of(const Graph& graph, const Value& product, const std::vector<int>& readers, const Target& target) {
  if (!is_matmul(product) || !is_float(product.dtype)) return Way::tiles;
  const Contraction& what = product.contraction();
  if (target.gpu && what.a[-1] > 1 &&
      (is_lone_matrix(graph, product, 0, readers) || is_lone_matrix(graph, product, 1, readers)))
    return Way::sum;
  if (what.spec.tiles != 0) return Way::tiles;
  const Size rows = what.result[-2], columns = what.result[-1];
  const auto is_batch_of_vectors = [&] {
    return what.result.size() > 2 && (rows == 1 || columns == 1) &&
           what.result.elements() / (rows * columns) >= target.compute_units;
  };
  return target.gpu && (what.a[-1] == 1 || is_batch_of_vectors()) ? Way::sum : way_of_many(graph, product, target);
}

/// `product` has inputs of the new graph. The sum runs over the matrix in the order in which that lies.
inline int add_as_sum(Builder& built, const Value& product) {
  const Contraction& what = product.contraction();
  const Size m = what.a[-2], k = what.a[-1], n = what.b[-1], batches = what.result.elements() / (m * n);
  const bool along_terms = n == 1 || (m > 1 && k > 1) ? !is_transposed(built.graph, product.inputs[0], what.a)
                                                      : is_transposed(built.graph, product.inputs[1], what.b);
  const Space space = along_terms ? Space{batches * m * n, k, 1} : Space{batches, k, m * n};
  const DType wide = is_half(product.dtype) ? f32 : product.dtype;
  const auto spread = [&](int operand, Size batch, Size row, Size column, Size term) {
    const Layout layout = along_terms ? layout_of({batches, m, n, k}, {batch, row, column, term})
                                      : layout_of({batches, k, m, n}, {batch, term, row, column});
    return cast(built, built.view(product.inputs[operand], layout), wide);
  };
  const int each = built.intern({{.kind = Kind::map, .op = Op::multiply, .dtype = wide, .size = space.elements()},
                                 {spread(0, m * k, k, 0, 1), spread(1, k * n, 0, 1, n)}});
  const Operation sum{.kind = Kind::reduce, .op = Op::add, .dtype = wide, .size = space.results(), .detail = space};
  return cast(built, k == 1 ? each : built.intern({sum, {each}}), product.dtype);
}

/// The same as a map, with a multiplication for each term.
inline int add_as_map(Builder& built, const Value& product) {
  const Contraction& what = product.contraction();
  const Size m = what.a[-2], k = what.a[-1], n = what.b[-1], batches = product.size / (m * n);
  const DType wide = is_half(product.dtype) ? f32 : product.dtype;
  const auto factor = [&](int operand, const Sizes& strides, Size offset) {
    Layout layout = layout_of({batches, m, n}, strides);
    layout.offset = offset;
    return cast(built, built.view(product.inputs[operand], layout), wide);
  };
  const auto apply = [&](Op op, int a, int b) {
    return built.add({{.kind = Kind::map, .op = op, .dtype = wide, .size = product.size}, {a, b}});
  };
  int total = zeros_of(built, wide, product.size);
  for (int64_t term = 0; term < k; ++term)
    total =
        apply(Op::add, total, apply(Op::multiply, factor(0, {m * k, k, 0}, term), factor(1, {k * n, 0, 1}, term * n)));
  return cast(built, total, product.dtype);
}

}  // namespace feeding

KILN_INLINE std::optional<Graph> fold_vector_products(const Graph& graph, const Target& target) {
  using feeding::Way;
  if (std::ranges::none_of(graph.values, feeding::is_matmul)) return std::nullopt;
  const std::vector<int> readers = feeding::count_readers(graph);
  std::vector<Way> ways(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) ways[id] = feeding::way_of(graph, graph[id], readers, target);
  if (std::ranges::count(ways, Way::tiles) == graph.size()) return std::nullopt;
  Copy copy(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (ways[id] == Way::tiles) {
      copy.keep(id);
    } else {
      copy.renamed[id] =
          (ways[id] == Way::map ? feeding::add_as_map : feeding::add_as_sum)(copy.built, copy.translated(id));
    }
  }
  return copy.finish();
}

}  // namespace kiln::detail
