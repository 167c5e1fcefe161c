#pragma once

#include <map>
#include <unordered_map>

#include "../fuse/operand.hpp"
#include "copy.hpp"
#include "split_products.hpp"
#include "split_reductions.hpp"

namespace kiln::detail {

namespace product_splitting {

/// The runs of f16 and bf16 are added as f32, and rounded once.
inline int add_in_parts(Builder& built, Value product, int64_t parts) {
  const DType dtype = product.dtype;
  const Size size = product.size;
  const int total = add_second_stage(built, in_parts(std::move(product), parts), Op::add, {1, parts, size});
  if (!is_half(dtype)) return total;
  return built.add_distinct({{.kind = Kind::map, .op = Op::cast, .dtype = dtype, .size = size}, {total}});
}

}  // namespace product_splitting

KILN_INLINE std::optional<Graph> split_products(const Graph& graph, const Target& target) {
  std::map<int, int64_t> parts;  // by narrow product
  std::unordered_map<Digest, int64_t, Digest::Hash> chosen;
  for (int id = 0; id < graph.size(); ++id) {
    if (graph[id].kind != Kind::product) continue;
    const Product product = describe_product(graph, graph[id]);
    int64_t& count = chosen[digest_of(product)];
    if (count == 0) count = product_parts(product, target);
    if (count > 1) parts[id] = count;
  }
  if (parts.empty()) return std::nullopt;
  Copy copy(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (parts.contains(id)) {
      copy.renamed[id] = product_splitting::add_in_parts(copy.built, copy.translated(id), parts[id]);
    } else {
      copy.keep(id);
    }
  }
  return copy.finish();
}

}  // namespace kiln::detail
