// What a language model needs to write one token after another. None of it waits for the device.
#pragma once

#include <optional>

#include "../core/array.hpp"

namespace kiln::nn {

struct KeysAndValues {
  Array keys, values;
};

/// The keys and values of one attention layer, for the positions so far. The first append() takes the memory for all
/// positions, and each writes in place. A copy is independent.
class KVCache {
 public:
  KILN_INLINE explicit KVCache(int64_t capacity);

  /// Takes [..., length, features], and gives those of all positions. Throws ShapeError, and changes nothing, if they
  /// do not fit.
  KILN_INLINE KeysAndValues append(const Array& keys, const Array& values);

  /// Forgets the positions from `length` on.
  KILN_INLINE void truncate(int64_t length);

  int64_t length() const { return length_; }
  int64_t capacity() const { return capacity_; }

 private:
  KeysAndValues stored_;
  int64_t capacity_, length_ = 0;
};

struct SampleOptions {
  double temperature = 1;          // divides the logits; 0 takes the likeliest
  std::optional<int64_t> top_k{};  // then only so many of the likeliest remain
  double top_p = 1;                // and of those the fewest that have this share of their probability
};

/// For each row of logits along the last axis, the i64 position of one that is drawn.
KILN_INLINE Array sample(const Array& logits, const SampleOptions& options = {});

}  // namespace kiln::nn
