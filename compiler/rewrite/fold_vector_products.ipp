#pragma once

#include <algorithm>
#include <map>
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

/// The operand, 0 or 1, that is a matrix which is stored only to be multiplied by a vector; or -1.
inline int lone_matrix(const Graph& graph, const Value& product, const std::vector<int>& readers) {
  const Contraction& what = product.contraction();
  for (const int operand : {0, 1}) {
    const int stored = strided_operand(graph, product, operand).value;
    int value = product.inputs[operand];
    while (readers[value] == 1 && value != stored && graph[value].kind == Kind::view) value = graph[value].inputs[0];
    if (value != stored || readers[value] != 1 || graph[value].kind != Kind::map) continue;
    const bool with_vector = what.result[operand == 0 ? -1 : -2] == 1;
    if (with_vector && what.a[-1] > 1 && graph[value].size == graph[product.inputs[operand]].size) return operand;
  }
  return -1;
}

/// `product` has inputs of the new graph. The sum runs over the matrix in the order in which that is computed.
inline int add_as_sum(Builder& built, const Value& product, int operand) {
  const Contraction& what = product.contraction();
  const Sizes& shape = operand == 0 ? what.a : what.b;
  const Size terms = what.a[-1], lines = shape[operand == 0 ? -2 : -1], batches = shape.elements() / (terms * lines);
  int matrix = product.inputs[operand];
  const Reading reading = through_views(built.graph, matrix, Layout::identity(shape.elements()));
  const std::optional<Sizes> strides = strides_along(reading.layout, shape);
  const bool transposed = strides && (*strides)[-2] == 1 && (*strides)[-1] > 1;
  if (transposed)
    matrix = built.view(matrix, layout_of(last_two_swapped(shape), last_two_swapped(dense_strides_of(shape))));

  const bool along_terms = (operand == 0) != transposed;
  const Layout spread = along_terms ? layout_of({batches, lines, terms}, {terms, 0, 1})
                                    : layout_of({batches, terms, lines}, {terms, 1, 0});
  const Space space = along_terms ? Space{batches * lines, terms, 1} : Space{batches, terms, lines};
  const DType wide = is_half(product.dtype) ? f32 : product.dtype;
  const int vector = built.view(product.inputs[1 - operand], spread);
  const int each = built.intern({{.kind = Kind::map, .op = Op::multiply, .dtype = wide, .size = space.elements()},
                                 {cast(built, matrix, wide), cast(built, vector, wide)}});
  const Operation sum{.kind = Kind::reduce, .op = Op::add, .dtype = wide, .size = space.results(), .detail = space};
  return cast(built, built.intern({sum, {each}}), product.dtype);
}

}  // namespace feeding

KILN_INLINE std::optional<Graph> fold_vector_products(const Graph& graph, const Target& target) {
  if (!target.gpu || std::ranges::none_of(graph.values, feeding::is_matmul)) return std::nullopt;
  const std::vector<int> readers = feeding::count_readers(graph);
  std::map<int, int64_t> matrices;  // by product
  for (int id = 0; id < graph.size(); ++id) {
    if (!feeding::is_matmul(graph[id]) || !is_float(graph[id].dtype)) continue;
    if (const int operand = feeding::lone_matrix(graph, graph[id], readers); operand >= 0) matrices[id] = operand;
  }
  if (matrices.empty()) return std::nullopt;
  Copy copy(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (matrices.contains(id)) {
      copy.renamed[id] = feeding::add_as_sum(copy.built, copy.translated(id), static_cast<int>(matrices[id]));
    } else {
      copy.keep(id);
    }
  }
  return copy.finish();
}

}  // namespace kiln::detail
