#pragma once

#ifndef XXH_INLINE_ALL
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

#include "graph.hpp"
#include "signature.hpp"

namespace kiln::detail {

KILN_INLINE void Signature::add_layout(const Layout& layout) {
  add(layout.axes().size(), layout.offset);
  for (const Layout::Axis axis : layout.axes()) add(axis.size, axis.stride);
}

KILN_INLINE void Signature::add_bytes(const void* data, size_t size) {
  const XXH128_hash_t hash = XXH3_128bits(data, size);
  add(hash.low64, hash.high64);
}

KILN_INLINE void Signature::add_operation(const Operation& operation) {
  const auto byte = [](auto field, int place) { return static_cast<uint64_t>(field) << (8 * place); };
  add(byte(operation.kind, 0) | byte(operation.op, 1) | byte(operation.dtype, 2), operation.size);
  switch (operation.kind) {
    case Kind::scalar:
    case Kind::iota:
    case Kind::check:
    case Kind::gather: break;
    case Kind::map:
      if (operation.op == Op::custom) add_bytes(operation.snippet().body.data(), operation.snippet().body.size());
      break;
    case Kind::parameter:
    case Kind::result: add(operation.number); break;
    case Kind::buffer: {
      const Window& window = operation.window();
      add(window.buffer, window.whole, window.aligned, window.whole ? 0 : operation.number);
      break;
    }
    case Kind::view: add_layout(operation.layout()); break;
    case Kind::place:
      add(operation.placement().has_base, operation.placement().pieces.size());
      for (const Layout& piece : operation.placement().pieces) add_layout(piece);
      break;
    case Kind::reduce: add(operation.space().length, operation.space().inner, operation.space().parts); break;
    case Kind::product: {
      const Contraction& contraction = operation.contraction();
      static_assert(std::has_unique_object_representations_v<ProductSpec>);
      add_bytes(&contraction.spec, sizeof(ProductSpec));
      for (const Shape* shape : {&contraction.a, &contraction.b, &contraction.result}) add_shape(*shape);
      break;
    }
    case Kind::routine: {
      const std::string key = operation.call().routine->key();
      add_bytes(key.data(), key.size());
      for (const auto* types : {&operation.call().inputs, &operation.call().results}) {
        add(types->size());
        for (const ArrayType& type : *types) {
          add(type.dtype);
          add_shape(type.shape);
        }
      }
      break;
    }
    case Kind::scan: add(operation.loop().digest.low, operation.loop().digest.high); break;
  }
}

KILN_INLINE Digest Signature::digest() const {
  const XXH128_hash_t hash = XXH3_128bits(words_.data(), size_ * sizeof(uint64_t));
  return {hash.low64, hash.high64};
}

KILN_INLINE Digest digest_of(const Loop& loop) {
  Signature signature;
  signature.add(loop.length, loop.reverse, loop.carries, loop.sequences, loop.body.size());
  for (const Value& value : loop.body.values) {
    signature.add_operation(value);
    signature.add(value.inputs.size());
    for (const int input : value.inputs) signature.add(input);
  }
  for (const int output : loop.body.outputs) signature.add(output);
  return signature.digest();
}

}  // namespace kiln::detail
