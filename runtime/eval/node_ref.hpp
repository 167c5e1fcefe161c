// A counted reference to a node, light enough for the public headers.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

struct Node;

struct Counted {
  std::atomic<uint32_t> references{1};
};

/// Frees a node, and all that only it kept alive, without recursion.
KILN_INLINE void destroy(Counted* node) noexcept;

class NodeRef {
 public:
  NodeRef() = default;
  /// Takes over the reference that a new node starts with.
  explicit NodeRef(Counted* fresh) : node_(fresh) {}
  NodeRef(const NodeRef& other) : node_(other.node_) {
    if (node_ != nullptr) node_->references.fetch_add(1, std::memory_order_relaxed);
  }
  NodeRef(NodeRef&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  NodeRef& operator=(NodeRef other) noexcept {
    swap(other);
    return *this;
  }
  void swap(NodeRef& other) noexcept { std::swap(node_, other.node_); }
  ~NodeRef() {
    if (node_ != nullptr && node_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy(node_);
  }

  /// Another reference to a node that is known to be alive.
  static NodeRef share(Counted& node) {
    node.references.fetch_add(1, std::memory_order_relaxed);
    return NodeRef(&node);
  }

  /// The same for one that another thread may be about to free. Null if it is.
  static NodeRef try_to_share(Counted& node) {
    uint32_t count = node.references.load(std::memory_order_relaxed);
    while (count != 0 && !node.references.compare_exchange_weak(count, count + 1, std::memory_order_relaxed)) {
    }
    return count != 0 ? NodeRef(&node) : NodeRef();
  }

  // Templates, so that Node may be incomplete until they are used.

  /// Drops the reference, and gives the node if that leaves it to be freed. Only while try_to_share() cannot happen:
  /// nothing else adds to a count of 1, so that needs no atomic subtraction.
  template <class N = Node>
  N* let_go() {
    Counted* const node = std::exchange(node_, nullptr);
    std::atomic<uint32_t>& count = node->references;
    if (count.load(std::memory_order_acquire) != 1 && count.fetch_sub(1, std::memory_order_acq_rel) != 1)
      return nullptr;
    count.store(0, std::memory_order_relaxed);
    return static_cast<N*>(node);
  }

  template <class N = Node>
  N* get() const {
    return static_cast<N*>(node_);
  }
  template <class N = Node>
  N* operator->() const {
    return get<N>();
  }
  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const NodeRef&) const = default;

 private:
  Counted* node_ = nullptr;
};

}  // namespace kiln::detail
