#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "../device/context.hpp"
#include "memos.hpp"

namespace kiln::detail {

namespace memos {

// In all, so that a data set with an array for each batch does not get as many.
inline constexpr size_t most_kept = 64;

/// The oldest first. Never destroyed, since global arrays may outlive it.
inline std::vector<std::weak_ptr<Memo>>& all() {
  static auto* const memos = new std::vector<std::weak_ptr<Memo>>;
  return *memos;
}

inline bool forget(const std::weak_ptr<Memo>& weak) {
  const std::shared_ptr<Memo> memo = weak.lock();
  if (memo) memo->results.clear();
  return memo != nullptr;
}

inline bool only_passes_on(const Node& node) {
  return node.kind() == Kind::view || (node.kind() == Kind::map && node.operation().op == Op::cast);
}

}  // namespace memos

KILN_INLINE std::optional<MemoPlace> MemoPlace::of(const Node& call) {
  Signature steps;
  steps.add(call.recipe->digest.low, call.recipe->digest.high);
  Node* node = call.inputs()[0].get();
  const int64_t size = node->size();
  for (; !node->holder().buffer && memos::only_passes_on(*node); node = node->inputs()[0].get())
    steps.add(node->recipe->digest.low, node->recipe->digest.high);
  // The program may change a foreign buffer, and the memo of a broadcast would be far larger than its array.
  Node& array = node->holder();
  if (!array.buffer || array.buffer->foreign || array.size() < size) return std::nullopt;
  return MemoPlace(array, steps.digest());
}

KILN_INLINE bool MemoPlace::recall(Node& call) const {
  if (array_->extras() == nullptr) return false;
  for (const std::shared_ptr<Memo>& memo : array_->extras()->memos) {
    if (memo->call != call_ || memo->results.empty()) continue;
    call.add_extras().results = memo->results;
    call.pending.store(0, std::memory_order_relaxed);
    return true;
  }
  return false;
}

KILN_INLINE void MemoPlace::remember(const Node& call) const {
  std::vector<std::weak_ptr<Memo>>& all = memos::all();
  std::erase_if(all, [](const std::weak_ptr<Memo>& memo) { return memo.expired(); });
  if (all.size() == memos::most_kept) {
    memos::forget(all.front());
    all.erase(all.begin());
  }
  Scratch<std::shared_ptr<Memo>>& own = array_->add_extras().memos;
  std::erase_if(own, [](const std::shared_ptr<Memo>& memo) { return memo->results.empty(); });
  all.push_back(own.emplace_back(std::make_shared<Memo>(Memo{call_, call.extras()->results})));
}

KILN_INLINE bool forget_memos() { return std::ranges::count_if(std::exchange(memos::all(), {}), memos::forget) > 0; }

}  // namespace kiln::detail
