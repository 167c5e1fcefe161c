#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "../fuse/operand.hpp"
#include "feeding.hpp"
#include "fold_vector_products.hpp"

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

inline bool is_better_as_sum(const Graph& graph, const Value& product, const std::vector<int>& readers,
                             const Target& target) {
  const Contraction& what = product.contraction();
  if (what.a[-1] > 1 && (is_lone_matrix(graph, product, 0, readers) || is_lone_matrix(graph, product, 1, readers)))
    return true;
  if (what.spec.tiles != 0) return false;
  if (what.a[-1] == 1) return true;
  const Size rows = what.result[-2], columns = what.result[-1];
  return what.result.size() > 2 && (rows == 1 || columns == 1) &&
         what.result.elements() / (rows * columns) >= target.compute_units;
}

/// Whether the new value `matrix` lies, or is computed, column by column.
inline bool is_transposed(const Graph& graph, int matrix, const Sizes& shape) {
  const Reading reading = through_views(graph, matrix, Layout::identity(shape.elements()));
  const std::optional<Sizes> strides = strides_along(reading.layout, shape);
  return strides && (*strides)[-2] == 1 && (*strides)[-1] > 1;
}

/// `product` has inputs of the new graph. The sum runs over the matrix in the order in which that lies.
inline int add_as_sum(Builder& built, const Value& product) {
  const Contraction& what = product.contraction();
  const Size m = what.a[-2], k = what.a[-1], n = what.b[-1], batches = what.result.elements() / (m * n);
  const bool along_terms = n == 1 ? !is_transposed(built.graph, product.inputs[0], what.a)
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

}  // namespace feeding

KILN_INLINE std::optional<Graph> fold_vector_products(const Graph& graph, const Target& target) {
  if (!target.gpu || std::ranges::none_of(graph.values, feeding::is_matmul)) return std::nullopt;
  const std::vector<int> readers = feeding::count_readers(graph);
  std::vector<bool> folded(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) {
    folded[id] = feeding::is_matmul(graph[id]) && is_float(graph[id].dtype) &&
                 feeding::is_better_as_sum(graph, graph[id], readers, target);
  }
  if (std::ranges::count(folded, true) == 0) return std::nullopt;
  Copy copy(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (folded[id]) {
      copy.renamed[id] = feeding::add_as_sum(copy.built, copy.translated(id));
    } else {
      copy.keep(id);
    }
  }
  return copy.finish();
}

}  // namespace kiln::detail
