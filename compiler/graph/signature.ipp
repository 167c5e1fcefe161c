#pragma once

#ifndef XXH_INLINE_ALL
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

#include "each_size.hpp"
#include "graph.hpp"
#include "signature.hpp"

namespace kiln::detail {

KILN_INLINE void Signature::add_layout(const Layout& layout) {
  add(layout.axes().size());
  Layout::each_size(layout, [&](Size size) { add_size(size); });
}

KILN_INLINE void Signature::add_bytes(const void* data, size_t size) {
  const XXH128_hash_t hash = XXH3_128bits(data, size);
  add(hash.low64, hash.high64);
}

KILN_INLINE void Signature::add_operation(const Operation& operation) {
  const auto byte = [](auto field, int place) { return static_cast<uint64_t>(field) << (8 * place); };
  add(byte(operation.kind, 0) | byte(operation.op, 1) | byte(operation.dtype, 2));
  each_size(operation, [&](Size size) { add_size(size); });
  switch (operation.kind) {
    case Kind::scalar:
    case Kind::iota:
    case Kind::check:
    case Kind::reduce:
    case Kind::chain:  // never taken for another
    case Kind::gather: break;
    case Kind::map:
      if (operation.op == Op::custom) add_bytes(operation.snippet().body.data(), operation.snippet().body.size());
      break;
    case Kind::parameter:
    case Kind::result: add(operation.number); break;
    case Kind::buffer: {
      const Window& window = operation.window();
      add(window.buffer, window.whole, window.whole ? 0 : operation.number);
      break;
    }
    case Kind::view: add(operation.layout().axes().size()); break;
    case Kind::place:
      add(operation.placement().has_base, operation.placement().pieces.size());
      for (const Layout& piece : operation.placement().pieces) add(piece.axes().size());
      break;
    case Kind::product: {
      const Contraction& contraction = operation.contraction();
      static_assert(std::has_unique_object_representations_v<ProductSpec>);
      add_bytes(&contraction.spec, sizeof(ProductSpec));
      add(contraction.a.size());  // the others have the same rank
      break;
    }
    case Kind::routine: {
      const std::string key = operation.call().routine->key();
      add_bytes(key.data(), key.size());
      for (const auto* types : {&operation.call().inputs, &operation.call().results}) {
        add(types->size());
        for (const ArrayType& type : *types) add(type.dtype, type.shape.size());
      }
      break;
    }
    case Kind::scan:
      if (numbers_ != nullptr) return add_loop(operation.loop());
      add(operation.loop().digest.low, operation.loop().digest.high);
      break;
  }
}

KILN_INLINE Digest Signature::digest() const {
  const XXH128_hash_t hash = XXH3_128bits(words_.data(), size_ * sizeof(uint64_t));
  return {hash.low64, hash.high64};
}

KILN_INLINE void Signature::add_loop(const Loop& loop) {
  add(loop.reverse, loop.carries, loop.sequences, loop.body.size());
  for (const Value& value : loop.body.values) {
    add_operation(value);
    add(value.inputs.size());
    for (const int input : value.inputs) add(input);
  }
  for (const int output : loop.body.outputs) add(output);
}

KILN_INLINE Digest digest_of(const Loop& loop) {
  Signature signature;
  signature.add_loop(loop);
  return signature.digest();
}

}  // namespace kiln::detail
