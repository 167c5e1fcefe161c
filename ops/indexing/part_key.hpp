// Finds the recipe of a slice, or of a write to one, that this thread has lately worked out.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "../../runtime/eval/roster.hpp"
#include "../core/array.hpp"

namespace kiln::detail::subscripts {

/// The type of the array, that of what is written or 0, a word for each index, and then zeros.
class PartKey {
 public:
  /// With no `whole`, or with indices that do not fit in it, it finds and remembers nothing.
  PartKey(const Node* whole, std::span<const Index> indices, const Node* written = nullptr) {
    if (whole == nullptr || Roster::own() == nullptr || indices.size() + 2 > key_.size()) return;
    for (size_t k = 0; k < indices.size(); ++k) {
      key_[k + 2] = word_of(indices[k]);
      if (key_[k + 2] == 0) return;
    }
    key_[0] = whole->recipe->type, key_[1] = written != nullptr ? written->recipe->type : 0;
  }

  Recipe* recipe() const { return key_[0] != 0 ? Roster::own()->parts().find(key_) : nullptr; }

  /// Of a node that this thread has just made.
  void remember(const Node& node) const {
    if (key_[0] != 0) Roster::own()->parts().add(key_, *node.recipe);
  }

 private:
  /// All that an index says, in a word that is not 0. But 0 for an array, and for numbers too large for that.
  static uint64_t word_of(const Index& index) {
    constexpr uint64_t far = 1 << 25, long_step = 1 << 6;
    const auto field = [](std::optional<int64_t> bound) { return bound ? static_cast<uint64_t>(*bound) + far : 0; };
    const uint64_t start = field(index.start), stop = field(index.stop);
    const uint64_t step = static_cast<uint64_t>(index.step) + long_step;
    if (index.kind == Index::Kind::array || (start | stop) >= 2 * far || step >= 2 * long_step) return 0;
    const uint64_t flags = (index.start ? 16U : 0U) | (index.stop ? 8U : 0U) | static_cast<uint64_t>(index.kind);
    return start << 38 | stop << 12 | step << 5 | flags;
  }

  KnownParts::Key key_{};
};

}  // namespace kiln::detail::subscripts
