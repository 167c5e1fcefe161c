#pragma once

#include <algorithm>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "run.hpp"
#include "walk.hpp"

namespace kiln::detail {

namespace walking {

// Equal scalars are recognised among the first so many distinct ones.
inline constexpr size_t max_twins = 32;

}  // namespace walking

KILN_INLINE uint64_t next_visit() {
  static uint64_t last = 0;
  return ++last;
}

KILN_INLINE void Walk::start(std::span<Node* const> roots, Context& context) {
  context_ = &context;
  visit_ = next_visit();
  unfilled_ = nullptr, has_guests_ = has_middles_ = has_products_ = has_many_slices_ = has_sequences_ = false;
  entries_.clear(), windows_.clear(), layouts_.clear(), buffers_.clear(), distinct_scalars_.clear(), stack_.clear();
  scalars_.clear(), checks_.clear(), bases_.clear(), contested_.clear(), memorable_.clear(), to_remember_.clear(),
      signature_.clear();
  for (Node* root : roots) {
    if (root->visit != visit_) visit(*root);
    entries_[root->index].root = true;
  }
  // A loop of products copies its slices together instead, which costs little beside its steps.
  if (has_many_slices_ && !has_products_) find_sequences();
}

// Depth first. The stack holds the frames that wait for the one at hand.
KILN_INLINE void Walk::visit(Node& root) {
  const auto unvisited = [visit = visit_](const NodeRef* next, const NodeRef* end) {
    while (next != end && (*next)->visit == visit) ++next;
    return next;
  };
  Frame frame{};
  for (Node* node = &root;; node = frame.next++->get()) {
    const auto operands = node->operands();
    const NodeRef* const end = operands.data() + operands.size();
    if (Node& holder = node->holder(); holder.buffer) {
      add_memory(add_entry(*node), holder);
    } else if (const NodeRef* next = unvisited(operands.data(), end); next == end) {
      add_pending(*node);
    } else {
      stack_.push_back(std::exchange(frame, {node, next, end}));
      continue;
    }
    while ((frame.next = unvisited(frame.next, frame.end)) == frame.end) {
      if (frame.node == nullptr) return;
      add_pending(*frame.node);
      frame = stack_.back();
      stack_.pop_back();
    }
  }
}

inline Walk::Entry& Walk::add_entry(Node& node) {
  // An input that only a gradient needs may come later in the walk than its user. It counts as held from outside, since
  // decide() reaches it first.
  float kept = 0;
  bool folds = false;
  for (const NodeRef& input : node.inputs()) {
    if (input->visit != visit_) continue;
    Entry& source = entries_[input->index];
    ++source.edges;
    kept += source.kept, folds |= source.middle;
  }
  node.visit = visit_;
  node.index = static_cast<int32_t>(entries_.size());
  Entry& entry = entries_.emplace_back();
  entry.node = &node;
  entry.kept = kept, entry.folds = folds;
  has_guests_ |= node.context() != context_;
  return entry;
}

inline void Walk::add_pending(Node& node) {
  Entry& entry = add_entry(node);
  if (node.kind() == Kind::map) {  // as most are
    entry.middle = entry.folds;
  } else {
    classify(entry);
    if (entry.window >= 0) return;
  }
  sign_pending(entry, node.recipe->digest);
}

KILN_INLINE void Walk::classify(Entry& entry) {
  const Node& node = *entry.node;
  const Kind kind = node.kind();
  if (kind == Kind::scalar) return add_scalar(entry);
  if (kind == Kind::view) {
    add_view(entry);
    entry.middle = entry.folds && entry.window < 0;
    return;
  }
  if (kind == Kind::check) checks_.push_back(node.operation().check());
  if (kind == Kind::routine && node.operation().call().routine->is_worth_remembering()) {
    if (const auto place = MemoPlace::of(node)) memorable_.push_back({node.index, *place});
  }
  if (node.operation().has_base()) bases_.push_back(node.inputs()[0]->index);
  entry.dear = is_dear(node, *context_);
  entry.middle = !entry.dear && kind == Kind::product;
  has_middles_ |= entry.middle, has_products_ |= kind == Kind::product;
  if (entry.dear) entry.kept = static_cast<float>(node.bytes());
}

KILN_INLINE void Walk::add_view(Entry& entry) {
  const Entry& source = entries_[entry.node->inputs()[0]->index];
  if (source.window < 0) return;
  if (const Memory& memory = windows_[source.window]; memory.plain())
    return add_window(entry, memory.buffer, &entry.node->operation().layout());
  if (const auto both = compose(entry.node->operation().layout(), layout_of(source)))
    add_window(entry, windows_[source.window].buffer, &*both);
}

KILN_INLINE void Walk::add_memory(Entry& entry, Node& holder) {
  if (holder.context() != context_) {
    throw DeviceError(formatted("eval: an array on {} is used with one on {}. Move one with to_device().",
                                holder.context()->name(), context_->name()));
  }
  if (awaits_run(holder)) unfilled_ = &holder;
  Buffer& buffer = *holder.buffer;
  if (std::exchange(buffer.visit, visit_) != visit_) {
    buffer.number = static_cast<int32_t>(buffers_.size());
    buffers_.push_back({&holder.buffer});
  }
  ++buffers_[buffer.number].owners;
  buffers_[buffer.number].needed |= &holder != entry.node;
  add_window(entry, buffer.number, holder.window());
}

KILN_INLINE void Walk::add_window(Entry& entry, int buffer, const Layout* layout) {
  const Node& value = *entry.node;
  const bool plain =
      value.bytes() == (*buffers_[buffer].buffer)->bytes && (layout == nullptr || layout->is_identity(value.size()));
  entry.window = static_cast<int>(windows_.size());
  entry.kept = 0;
  windows_.push_back(
      {value.index, buffer, plain ? -1 : static_cast<int>(layouts_.size()), is_complex(value.dtype()) ? 2 : 1});
  if (plain) return sign_window(entry);
  has_many_slices_ |= ++buffers_[buffer].slices == shortest_sequence;

  // All that sign_window() would say, without building a Value: the rest follows from the axes.
  const Layout& kept = layouts_.emplace_back(layout != nullptr ? *layout : Layout::identity(value.size()));
  const Window window = window_of(entry, kept.bounds());
  signature_.add(uint64_t{1} << 25 | static_cast<uint64_t>(value.dtype()) << 8 | kept.axes().size() << 1 |
                     (window.whole ? 1U : 0U),
                 buffer, window.alignment.word());
  for (const Layout::Axis& axis : kept.axes()) signature_.add(axis.size.word(), axis.stride.word());
}

KILN_INLINE Layout Walk::layout_of(const Entry& entry) const {
  const Memory& memory = windows_[entry.window];
  return memory.plain() ? Layout::identity(entry.node->size()) : layouts_[memory.layout];
}

KILN_INLINE void Walk::add_scalar(Entry& entry) {
  const DType dtype = entry.node->dtype(), held = register_dtype(dtype);
  const uint64_t bits = entry.node->bits;
  entry.twin = static_cast<int>(scalars_.size());
  scalars_.push_back(held == dtype ? bits : convert_bits(dtype, bits, held));
  for (const Scalar& other : distinct_scalars_) {
    if (other.bits != bits || other.dtype != dtype) continue;
    entry.twin = other.first;
    return;
  }
  if (distinct_scalars_.size() < walking::max_twins) distinct_scalars_.push_back({bits, dtype, entry.twin});
}

KILN_INLINE Window Walk::window_of(const Entry& entry, std::pair<int64_t, int64_t> bounds) const {
  const auto [low, high] = bounds;
  const int buffer = windows_[entry.window].buffer, bytes = size_of(entry.node->dtype());
  return {buffer, (high - low + 1) * bytes == (*buffers_[buffer].buffer)->bytes, low * bytes % 16 == 0 ? 16 : bytes};
}

KILN_INLINE size_t Walk::recall() {
  std::vector<MemoPlace> found;
  for (const auto& [entry, place] : memorable_) {
    if (place.recall(*entries_[entry].node) && std::ranges::count(found, place) == 0) found.push_back(place);
  }
  return found.size();
}

KILN_INLINE void Walk::bind(Bindings& bindings) const {
  for (const InputBuffer& input : buffers_) bindings.buffers.push_back(input.buffer->get());
  for (const Memory& memory : windows_)
    bindings.windows.push_back(memory.plain() ? 0 : memory.reals * int64_t{layouts_[memory.layout].bounds().first});
  bindings.scalars = scalars_;
  bindings.checks = checks_;
}

KILN_INLINE std::vector<BufferRef> Walk::inputs() const {
  std::vector<BufferRef> inputs;
  inputs.reserve(buffers_.size());
  for (const InputBuffer& input : buffers_) inputs.push_back(*input.buffer);
  return inputs;
}

KILN_INLINE void Walk::commit(const std::vector<int>& outputs, const std::vector<BufferRef>& made,
                              const std::shared_ptr<UnfinishedRun>& unfinished, std::vector<NodeRef>& evaluated) {
  const auto buffer = [&](size_t k) -> const BufferRef& {
    return k < buffers_.size() ? *buffers_[k].buffer : made[k - buffers_.size()];
  };
  auto output = outputs.begin();
  const auto fill = [&](Node& node) {
    if (const int number = *output++; number >= 0) node.buffer = buffer(number);
    if (unfinished) node.add_extras().unfinished = unfinished;
  };
  for (auto k = lasting_.rbegin(); k != lasting_.rend(); ++k) {
    const Entry& entry = entries_[*k];
    Node& node = *entry.node;
    if (entry.root && entry.window >= 0 && !entry.stored) {
      node.buffer = buffer(windows_[entry.window].buffer);
      node.add_extras().window = layout_of(entry);
    } else if (entry.stored && node.operation().has_results()) {
      for (const Operation& result : node.operation().results()) {
        const Shape shape{static_cast<int64_t>(result.size)};
        fill(*node.add_extras().results.emplace_back(Node::make(Sketch::of(result), shape, {}, context_)).get());
      }
    } else if (entry.stored) {
      fill(node);
    } else {
      if (node.buffer) continue;
      node.computed_before = true;
      node.pending.store(std::min<uint32_t>(node.pending.load(std::memory_order_relaxed), entries_.size()),
                         std::memory_order_relaxed);
      continue;
    }
    node.pending.store(0, std::memory_order_relaxed);
    node.loose.store(false, std::memory_order_relaxed);
    evaluated.push_back(NodeRef::share(node));
  }
  for (const auto& [entry, place] : to_remember_) {
    if (entries_[entry].stored && !unfinished) place.remember(*entries_[entry].node);
  }
}

}  // namespace kiln::detail
