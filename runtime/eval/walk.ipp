#pragma once

#include <algorithm>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../../compiler/graph/chain_source.hpp"
#include "run.hpp"
#include "walk.hpp"

namespace kiln::detail {

namespace walking {

// Equal scalars are recognised among the first so many distinct ones.
inline constexpr size_t max_twins = 32;

// So many slices of one array may be those of a loop that is worth rolling up.
inline constexpr size_t shortest_sequence = 32;

struct Slice {
  int buffer;
  uint64_t made;
  int64_t start;
  auto operator<=>(const Slice&) const = default;
};

/// Whether each step of a loop takes a few of these, each of which moves on by a fixed distance. The first and the last
/// few may be from before and after the loop.
inline bool move_evenly(std::span<const Slice> slices) {
  constexpr size_t odd = 6, most_in_a_step = 12;
  for (size_t period = 1; period <= most_in_a_step && slices.size() >= std::max(shortest_sequence, 8 * period);
       ++period) {
    const auto distance = [&](size_t k) { return slices[k].start - slices[k - period].start; };
    size_t k = odd + 2 * period;
    while (k + odd < slices.size() && distance(k) == distance(k - period)) ++k;
    if (k + odd >= slices.size()) return true;
  }
  return false;
}

// A smaller array that a step replaces is not worth a search for what would keep it.
inline constexpr int64_t least_replaced = 256 << 10;

/// A sliver of a large value, which left lazy would keep all of that value in memory.
inline bool is_probe(const Node& view) {
  const Node& source = *view.inputs()[0].get();
  return source.kind() != Kind::iota && source.size() >= 4096 && view.size() <= source.size() / 256;
}

/// A product that is much larger than its operands is not, for a chain may never have to store it.
inline bool is_dear(const Node& node, const Context& context) {
  const Kind kind = node.kind();
  if (kind == Kind::product) return !may_start_chain(node.operation(), context.target());
  return kind == Kind::place || kind == Kind::reduce || kind == Kind::result;
}

/// A dear value under a rule that no gradient can ask for any more. It has that value's buffer, and left lazy would
/// keep all the rule's inputs.
inline bool is_spent_alias(const Node& view) {
  return view.inputs().size() > 1 && !view.traced() && is_dear(*view.inputs()[0].get(), *view.context());
}

/// Whether leaving it lazy would store much more than itself, as a running total of products would.
inline bool keeps_much(const Walk::Entry& entry, bool sparing) {
  const auto bytes = static_cast<float>(entry.node->bytes());
  return entry.kept > (sparing ? bytes : 4 * bytes + (1 << 20));
}

/// Whether it is cheaper to store than to copy the array that it follows from, before that is overwritten.
inline bool is_in_the_way(const Walk::Entry& entry) {
  return entry.blocks > 0 && entry.blocks >= 2 * static_cast<float>(entry.node->bytes());
}

}  // namespace walking

KILN_INLINE uint64_t next_visit() {
  static uint64_t last = 0;
  return ++last;
}

inline Node& Walk::holder_of(Node& node) {
  const bool kept_by_input = node.kind() == Kind::result && !node.buffer && node.inputs()[0]->evaluated();
  return kept_by_input ? *node.inputs()[0]->results()[node.operation().number].get() : node;
}

KILN_INLINE void Walk::start(std::span<Node* const> roots, Context& context) {
  context_ = &context;
  visit_ = next_visit();
  unfilled_ = nullptr, has_guests_ = has_middles_ = has_products_ = has_many_slices_ = has_sequences_ = false;
  entries_.clear(), windows_.clear(), layouts_.clear(), buffers_.clear(), distinct_scalars_.clear(), stack_.clear();
  scalars_.clear(), checks_.clear(), bases_.clear(), contested_.clear(), signature_.clear();
  for (Node* root : roots) {
    if (root->visit != visit_) visit(*root);
    entries_[root->index].root = true;
  }
  // A loop of products copies its slices together instead, which costs little beside its steps.
  if (has_many_slices_ && !has_products_) find_sequences();
}

// Slices that a program picks in any other order stay floating, so that all orders share a plan.
KILN_INLINE void Walk::find_sequences() {
  Scratch<walking::Slice> slices;
  for (const Entry& entry : entries_) {
    if (entry.window < 0 || windows_[entry.window].plain()) continue;
    const Memory& memory = windows_[entry.window];
    slices.push_back({memory.buffer, entry.node->serial, layouts_[memory.layout].offset});
  }
  std::sort(slices.begin(), slices.end());
  for (size_t first = 0, end = 0; first < slices.size(); first = end) {
    while (end < slices.size() && slices[end].buffer == slices[first].buffer) ++end;
    if (walking::move_evenly(std::span(slices).subspan(first, end - first)))
      buffers_[slices[first].buffer].sequence = has_sequences_ = true;
  }
}

// Depth first. The stack holds the frames that wait for the one at hand.
KILN_INLINE void Walk::visit(Node& root) {
  Frame frame{};
  for (Node* node = &root;; node = frame.next++->get()) {
    if (Node& holder = holder_of(*node); holder.buffer) {
      add_memory(add_entry(*node), holder);
    } else if (const auto operands = node->operands(); operands.empty()) {
      add_pending(*node);
    } else {
      stack_.push_back(std::exchange(frame, {node, operands.data(), operands.data() + operands.size()}));
    }
    for (;;) {
      while (frame.next != frame.end && (*frame.next)->visit == visit_) ++frame.next;
      if (frame.next != frame.end) break;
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
  return entry;
}

KILN_INLINE void Walk::add_pending(Node& node) {
  Entry& entry = add_entry(node);
  const Kind kind = node.kind();
  if (kind == Kind::view) add_view(entry);
  if (entry.window >= 0) return;
  if (kind == Kind::scalar) add_scalar(entry);
  if (kind == Kind::check) checks_.push_back(node.operation().check());
  if (node.operation().has_base()) bases_.push_back(node.inputs()[0]->index);
  entry.dear = walking::is_dear(node, *context_);
  entry.middle = !entry.dear && (kind == Kind::product || (entry.folds && (kind == Kind::map || kind == Kind::view)));
  has_middles_ |= entry.middle, has_products_ |= kind == Kind::product;
  if (entry.dear) entry.kept = static_cast<float>(node.bytes());
  signature_.add(node.recipe->digest.low, node.recipe->digest.high);
  sign_edges(entry);
}

// One word says which operands a node has, if they are one or two, and else how many follow.
inline void Walk::sign_edges(const Entry& entry) {
  const auto operands = entry.node->operands();
  const auto place = [&](size_t k) { return static_cast<uint64_t>(operands[k]->index); };
  const size_t count = operands.size();
  const uint64_t edges = count == 0   ? entry.twin
                         : count == 1 ? uint64_t{1} << 62 | place(0)
                         : count == 2 ? uint64_t{2} << 62 | place(0) << 31 | place(1)
                                      : uint64_t{3} << 62 | count;
  signature_.add(edges);
  for (size_t k = 0; count > 2 && k < count; ++k) signature_.add(place(k));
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
  windows_.push_back({buffer, plain ? -1 : static_cast<int>(layouts_.size()), is_complex(value.dtype()) ? 2 : 1});
  if (plain) return sign_window(entry);
  has_many_slices_ |= ++buffers_[buffer].slices == walking::shortest_sequence;

  // All that sign_window() would say, without building a Value: the rest follows from the axes.
  const Layout& kept = layouts_.emplace_back(layout != nullptr ? *layout : Layout::identity(value.size()));
  const Window window = window_of(entry, kept.bounds());
  signature_.add(uint64_t{1} << 25 | static_cast<uint64_t>(value.dtype()) << 8 | kept.axes().size() << 1 |
                     (window.whole ? 1U : 0U),
                 buffer, window.alignment.word());
  for (const Layout::Axis& axis : kept.axes()) signature_.add(axis.size.word(), axis.stride.word());
}

KILN_INLINE void Walk::sign_window(const Entry& entry) {
  const Memory& memory = windows_[entry.window];
  if (memory.plain()) return signature_.add_plain_buffer(memory.buffer, entry.node->dtype(), entry.node->size());
  Layout within;
  signature_.add_operation(reach_of(entry, within));
  signature_.add_layout(within);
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

KILN_INLINE void Walk::find_blockers() {
  for (const int base : bases_) {
    Entry& entry = entries_[base];
    if (entry.root) continue;
    if (entry.node->references.load(std::memory_order_acquire) > entry.edges) {
      contested_.push_back(base);
      continue;
    }
    entry.blocks = static_cast<float>(entry.node->bytes());
    if (entry.window >= 0 && windows_[entry.window].plain()) buffers_[windows_[entry.window].buffer].base = true;
  }
  for (Entry& entry : entries_) {
    if (entry.window >= 0) {
      const InputBuffer& input = buffers_[windows_[entry.window].buffer];
      if (input.replaced || (input.base && !holder_of(*entry.node).buffer))
        entry.blocks = static_cast<float>((*input.buffer)->bytes);
    } else if (!entry.dear && !entry.node->operation().has_results()) {
      for (const NodeRef& input : entry.node->operands())
        entry.blocks = std::max(entry.blocks, entries_[input->index].blocks);
    }
  }
}

// A named temporary that was fused away stays lazy, until it has to be computed a second time. What is dear, or could
// get other bits from another kernel, is stored the first time, even if only a gradient may ask for it.
inline bool Walk::should_store(const Entry& entry, bool sparing) const {
  const Node& node = *entry.node;
  if (node.context() != context_) return false;
  if (entry.wanted && walking::is_in_the_way(entry)) return true;
  if (entry.window >= 0) return false;
  if (entry.root) return true;
  switch (node.kind()) {
    case Kind::reduce:  // the statistics of a middle's rows are found again with it, so that the two agree
    case Kind::product:
      if (entry.dear && !(node.kind() == Kind::reduce && entry.folds && entry.spread)) return entry.alive;
      [[fallthrough]];
    case Kind::map:
    case Kind::gather: return entry.wanted && (node.computed_before || walking::keeps_much(entry, sparing));
    case Kind::scalar:
    case Kind::check:
    case Kind::iota: return false;
    case Kind::view: return entry.wanted && (walking::is_probe(node) || walking::is_spent_alias(node));
    case Kind::place:
    case Kind::result: return entry.wanted;
    default: return entry.alive;
  }
}

KILN_INLINE void Walk::decide(bool sparing, std::span<Node* const> dropped) {
  spilt_bytes_ = 0;
  bool replaces = false;
  for (const Node* node : dropped) {
    if (node->visit != visit_) continue;
    Entry& entry = entries_[node->index];
    ++entry.edges;
    if (entry.window >= 0 && windows_[entry.window].plain() && node->bytes() >= walking::least_replaced)
      replaces = buffers_[windows_[entry.window].buffer].replaced = true;
  }
  if (!bases_.empty() || replaces) find_blockers();
  for (size_t k = entries_.size(); k-- > 0;) {
    Entry& entry = entries_[k];
    const Node& node = *entry.node;
    entry.wanted |= entry.root || node.references.load(std::memory_order_acquire) > entry.edges;
    entry.alive |= entry.wanted;
    entry.stored = should_store(entry, sparing);
    has_guests_ |= node.context() != context_;
    if (entry.stored && !entry.root) spilt_bytes_ += node.bytes();
    if (entry.window >= 0 && !entry.stored) buffers_[windows_[entry.window].buffer].needed |= entry.alive;
    if (has_middles_ && !entry.dear && entry.window < 0) {
      for (const NodeRef& input : node.operands())
        entries_[input->index].spread |= entry.spread || (node.kind() == Kind::view && node.size() > input->size());
    }
    if (!entry.alive || (entry.stored && !node.traced())) continue;
    for (const NodeRef& input : node.inputs()) {
      if (input->visit != visit_) continue;
      Entry& source = entries_[input->index];
      source.alive = true;
      source.wanted |= entry.wanted && !entry.stored;
    }
  }
  for (InputBuffer& input : buffers_) {
    const BufferRef& buffer = *input.buffer;
    if (!input.needed && !buffer->foreign && buffer.use_count() == input.owners) input.donated_bytes = buffer->bytes;
  }
}

KILN_INLINE Window Walk::window_of(const Entry& entry, std::pair<int64_t, int64_t> bounds) const {
  const auto [low, high] = bounds;
  const int buffer = windows_[entry.window].buffer, bytes = size_of(entry.node->dtype());
  return {buffer, (high - low + 1) * bytes == (*buffers_[buffer].buffer)->bytes, low * bytes % 16 == 0 ? 16 : bytes};
}

KILN_INLINE Value Walk::reach_of(const Entry& entry, Layout& layout) const {
  const Memory& memory = windows_[entry.window];
  const DType dtype = entry.node->dtype();
  layout = layout_of(entry);
  const InputBuffer& input = buffers_[memory.buffer];
  const int64_t last = (*input.buffer)->bytes / size_of(dtype) - 1;
  const auto [low, high] = input.has_fixed_windows() ? std::pair<Size, Size>(0, last) : layout.bounds();
  layout.offset -= low;
  return {{.kind = Kind::buffer,
           .dtype = dtype,
           .size = high - low + 1,
           .number = static_cast<uint64_t>(entry.window),
           .detail = window_of(entry, {low, high})}};
}

// The counts at the end say where the entries, and then the stored ones, stop.
KILN_INLINE void Walk::sign_decisions(PlanOptions options) {
  size_t stored = 0, donated = 0;
  for (size_t k = 0; k < entries_.size(); ++k) {
    if (!entries_[k].stored) continue;
    signature_.add(k);
    ++stored;
  }
  for (size_t k = 0; k < buffers_.size(); ++k) {
    if (buffers_[k].donated_bytes == 0) continue;
    signature_.add(k);
    signature_.add_size(buffers_[k].donated_bytes);
    ++donated;
  }
  signature_.add(reinterpret_cast<uintptr_t>(context_), donated,
                 entries_.size() << 32 | stored << 2 | (options.fusion ? 2U : 0U) | (options.sparing ? 1U : 0U));
}

KILN_INLINE Digest Walk::digest(PlanOptions options) {
  for (size_t k = 0; k < windows_.size() && (!bases_.empty() || has_sequences_); ++k) {
    const InputBuffer& input = buffers_[windows_[k].buffer];
    if (input.has_fixed_windows())  // the first pass took them for floating
      signature_.add(k, windows_[k].plain() ? Size() : layouts_[windows_[k].layout].offset, (*input.buffer)->bytes);
  }
  sign_decisions(options);
  return signature_.digest();
}

KILN_INLINE const Outline& Walk::outline(PlanOptions options) {
  signature_.clear(), outline_.numbers.clear();
  signature_.set_numbers_apart(&outline_.numbers);
  for (const Entry& entry : entries_) {
    if (entry.window >= 0) {
      sign_window(entry);
    } else {
      signature_.add_operation(entry.node->operation());
      sign_edges(entry);
    }
  }
  sign_decisions(options);
  outline_.structure = signature_.digest();
  return outline_;
}

KILN_INLINE Value Walk::view_of_window(Graph& graph, const Entry& entry, Lifting* lifting) const {
  Layout layout;
  Value memory = reach_of(entry, layout);
  if (lifting != nullptr && windows_[entry.window].plain()) {
    lifting->lift(memory.size);
    layout = Layout::identity(memory.size);
  } else if (lifting != nullptr) {
    lifting->lift(memory), lifting->lift(layout);
  }
  return {{.kind = Kind::view, .dtype = memory.dtype, .size = layout.size(), .detail = layout}, {graph.add(memory)}};
}

KILN_INLINE Graph Walk::graph(Lifting* lifting) const {
  Graph graph;
  std::vector<int> value_of;
  uint64_t scalars = 0;
  const int numbers =
      checks_.empty() ? -1 : graph.add({{.kind = Kind::iota, .dtype = i64, .size = std::ssize(checks_)}});
  for (const Entry& entry : entries_) {
    Operation operation = entry.node->operation();
    if (lifting != nullptr && entry.window < 0) lifting->lift(operation);
    Value value{operation};
    if (entry.window >= 0) {
      value = view_of_window(graph, entry, lifting);
    } else if (value.kind == Kind::check) {
      // As a view, it can become a sequence when a plain loop is rolled, and each step keeps a check of its own.
      const Layout number = Layout::strided(operation.size, 0, std::ssize(graph.checks));
      value = {{.kind = Kind::view, .dtype = i64, .size = operation.size, .detail = number}, {numbers}};
      graph.checks.push_back(graph.size());
    } else {
      for (const NodeRef& operand : entry.node->operands()) value.inputs.push_back(value_of[operand->index]);
    }
    if (value.kind == Kind::scalar) value.number = scalars++;
    value.twin = static_cast<uint64_t>(entry.twin);
    value.made = entry.node->serial;
    value_of.push_back(graph.add(std::move(value)));
    if (!entry.stored) continue;
    if (!operation.has_results()) {
      graph.outputs.push_back(value_of.back());
      continue;
    }
    for (const Operation& result : operation.results())
      graph.outputs.push_back(graph.add({result, {value_of.back()}, 0, entry.node->serial}));
  }
  for (const InputBuffer& input : buffers_) {
    graph.buffers.push_back({input.donated_bytes});
    if (lifting != nullptr && input.donated_bytes > 0) lifting->lift(graph.buffers.back().donated_bytes);
  }
  if (lifting != nullptr) graph.tape = lifting->tape;
  return graph;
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
    if (const int k = *output++; k >= 0) node.buffer = buffer(k);
    if (unfinished) node.add_extras().unfinished = unfinished;
  };
  for (const Entry& entry : entries_) {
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
      if (!entry.alive || node.buffer) continue;
      node.computed_before = true;
      node.pending.store(std::min<uint32_t>(node.pending.load(std::memory_order_relaxed), entries_.size()),
                         std::memory_order_relaxed);
      continue;
    }
    node.pending.store(0, std::memory_order_relaxed);
    node.loose.store(false, std::memory_order_relaxed);
    evaluated.push_back(NodeRef::share(node));
  }
}

}  // namespace kiln::detail
