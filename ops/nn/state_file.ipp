#pragma once

#include <mutex>
#include <set>
#include <unordered_map>

#include "../../compiler/base/sort_stably.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "../../runtime/host/user_file.hpp"
#include "../core/primitives.hpp"
#include "../elementwise/numbers.hpp"
#include "state_file.hpp"
#include "state_fit.hpp"

namespace kiln::detail {
namespace restoring {

/// The sizes of the buffers on `context` that nothing holds but these arrays.
inline std::multiset<int64_t> freed_with(const std::vector<Array*>& arrays, const Context& context) {
  std::unordered_map<const Node*, uint32_t> holds_on_node;
  std::unordered_map<const Buffer*, long> holds_on_buffer;
  std::multiset<int64_t> sizes;
  const std::lock_guard lock(graph_mutex());
  for (const Array* array : arrays) {
    const Node* node = array->detail_node().get();
    if (node == nullptr || node->context() != &context || ++holds_on_node[node] != node->references) continue;
    const BufferRef& buffer = node->buffer;
    if (buffer && !buffer->foreign && ++holds_on_buffer[buffer.get()] == buffer.use_count())
      sizes.insert(buffer->bytes);
  }
  return sizes;
}

struct Replacement {
  std::string key;
  Array* field;
  DType dtype;
  int64_t bytes;
  Array loaded{};
};

}  // namespace restoring

KILN_INLINE ArrayTypes StateFile::types_under(const std::string& prefix) const {
  ArrayTypes types;
  for (const auto& [key, stored] : reader_.entries()) {
    if (key.starts_with(prefix)) types.emplace(key.substr(prefix.size()), ArrayType{stored.shape, stored.dtype});
  }
  return types;
}

KILN_INLINE void StateFile::require(std::string_view what, const std::string& prefix,
                                    const nn::StateDict& expected) const {
  try {
    check_fit(what, types_under(prefix), expected);
  } catch (const Error& misfit) {
    throw_file_error("load", path_, misfit.what());
  }
}

KILN_INLINE nn::LoadResult StateFile::plan(nn::Module& module, const nn::LoadOptions& options) {
  try {
    const StateMatch match(types_under(""), module, options);
    for (const auto& [key, field] : match.sources) plan(key, *field);
    return match.unmatched;
  } catch (const Error& misfit) {
    throw_file_error("load", path_, misfit.what());
  }
}

KILN_INLINE void StateFile::read_through(const std::string& key, DType dtype) {
  const DType stored = reader_.entries().at(key).dtype;
  try {
    reader_.read_pieces(key, [&](std::span<const std::byte> piece) {
      if (narrows(stored, dtype)) check_range(key, piece, stored, dtype);
    });
  } catch (const TypeError& misfit) {
    throw_file_error("load", path_, misfit.what());
  }
}

KILN_INLINE void StateFile::commit(Arrays* obsolete) {
  using restoring::Replacement;
  std::vector<Replacement> all;
  std::vector<Array*> old;
  for (const auto& [field, key] : planned_) {
    all.push_back({key, field, field->dtype(), field->size() * size_of(field->dtype())});
    old.push_back(field);
  }
  sort_stably(all, {}, &Replacement::key);  // as they lie in the file
  for (size_t i = 0; obsolete != nullptr && i < obsolete->size(); ++i) old.push_back(&(*obsolete)[i]);

  Context& context = current_context();
  std::multiset<int64_t> room = restoring::freed_with(old, context);
  for (Replacement& next : all) {
    const bool takes_over = !room.extract(next.bytes).empty();
    if (takes_over || narrows(reader_.entries().at(next.key).dtype, next.dtype)) read_through(next.key, next.dtype);
    if (!takes_over) next.loaded = reader_.load(next.key, next.dtype);
  }
  context.allocate(1);  // throws if the limit is now below what is in use, so that freed memory could not be had again

  for (Array* array : old) *array = Array();
  for (const Replacement& next : all) *next.field = next.loaded;
  for (const Replacement& next : all) {
    if (next.loaded.has_value()) continue;
    try {
      *next.field = reader_.load(next.key, next.dtype);
    } catch (const Error&) {  // there is no way back, so a refused call gets a second try
      *next.field = reader_.load(next.key, next.dtype);
    }
  }
}

}  // namespace kiln::detail
