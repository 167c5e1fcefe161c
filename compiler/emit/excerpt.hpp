// A section with all that its kernel may depend on, and no more. Like layers have equal excerpts, so a kernel is
// written once, for the excerpt, and then bound to the values of each layer.
#pragma once

#include <optional>
#include <vector>

#include "writer.hpp"

namespace kiln::detail {

/// A draft as one section launches it.
struct Part {
  const Draft* draft;
  Launch launch;  // with no source yet, and with its arguments in the order of the draft's parameters
};

/// Of one section after another.
class Excerpt {
 public:
  explicit Excerpt(const Graph& whole)
      : whole_(whole), number_of_(whole.values.size(), -1), first_window_(whole.buffers.size(), -1) {}

  /// `section` must last until the next call.
  KILN_INLINE void take(const Section& section);

  /// The values that the section reaches, in the order in which it does. They have no inputs, and each one's `number`
  /// is its place here.
  const Graph& graph() const { return graph_; }

  /// Over graph().
  KILN_INLINE Section section() const;
  const std::optional<Product>& product() const { return product_; }

  /// Of the three above. Sizes count as equal only if they are the very same formula, so the guards that one excerpt's
  /// draft has left also hold for the other's.
  Digest digest() const { return key_.digest(); }

  /// `draft` was written for an excerpt with this digest.
  KILN_INLINE Part bind(const Draft& draft) const;

 private:
  KILN_INLINE void add_value(int id);
  KILN_INLINE void add_access(const Access& access);

  const Graph& whole_;
  const Section* section_ = nullptr;
  Graph graph_;
  std::optional<Product> product_;
  Signature key_;
  std::vector<int> origins_;                   // by value of the excerpt, that of the whole
  std::vector<int> number_of_, first_window_;  // by value and by buffer of the whole, a value of the excerpt or -1
};

}  // namespace kiln::detail
