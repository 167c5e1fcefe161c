// Signatures: all that the compiler looks at, as words, and their hash.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "../base/linkage.hpp"
#include "operation.hpp"

namespace kiln::detail {

/// 128 bits, which is enough to stand for the signature itself.
struct Digest {
  uint64_t low = 0, high = 0;
  bool operator==(const Digest&) const = default;

  struct Hash {
    size_t operator()(const Digest& digest) const { return digest.low; }
  };
};

class Signature {
 public:
  template <class... Words>
  void add(Words... words) {
    if (size_ + sizeof...(words) > words_.size()) words_.resize(2 * size_ + 64);
    uint64_t* next = words_.data() + std::exchange(size_, size_ + sizeof...(words));
    ((*next++ = static_cast<uint64_t>(words)), ...);
  }
  /// Until clear(), sizes go to `numbers` instead, and what is left is the structure.
  void set_numbers_apart(std::vector<int64_t>* numbers) { numbers_ = numbers; }
  void add_size(Size size) {
    if (numbers_ != nullptr) return numbers_->push_back(size);
    add(size.varies() ? key_of(size) : size.word());
  }

  KILN_INLINE void add_bytes(const void* data, size_t size);
  KILN_INLINE void add_layout(const Layout& layout);

  /// All but a scalar's `number`, which in a Graph is an accident of order.
  KILN_INLINE void add_operation(const Operation& operation);

  /// Short for all of a buffer, read in order. No operation starts with such a word: their fourth byte is 0.
  void add_plain_buffer(int buffer, DType dtype, Size size) {
    add(static_cast<uint64_t>(buffer) << 32 | 1U << 24 | static_cast<uint64_t>(dtype));
    add_size(size);
  }

  /// All but its length, and the digest that it holds.
  KILN_INLINE void add_loop(const Loop& loop);

  KILN_INLINE Digest digest() const;
  void clear() { size_ = 0, numbers_ = nullptr; }

 private:
  std::vector<uint64_t> words_;  // with room to spare, since push_back() costs a call for each word
  size_t size_ = 0;
  std::vector<int64_t>* numbers_ = nullptr;
};

KILN_INLINE Digest digest_of(const Loop& loop);

}  // namespace kiln::detail
