// One pass over the pending nodes behind some roots. It decides what is stored and what may be overwritten, and gives
// the graph's signature, so that a graph seen before costs no more than this.
#pragma once

#include <span>
#include <vector>

#include "../../compiler/graph/chain_source.hpp"
#include "../../compiler/graph/graph.hpp"
#include "../../compiler/graph/lifting.hpp"
#include "../../compiler/make_plan.hpp"
#include "../device/context.hpp"
#include "memos.hpp"
#include "node.hpp"

namespace kiln::detail {

/// What a plan leaves open.
struct Bindings {
  std::vector<Buffer*> buffers;
  std::vector<uint64_t> scalars;  // in their register types
  std::vector<int64_t> windows;   // where each starts, in real elements
  std::vector<Check> checks;
  std::vector<int64_t> sizes;  // the values of the plan's formulas
};

/// A signature in two parts. Graphs of one structure are a family.
struct Outline {
  Digest structure;
  std::vector<int64_t> numbers;
};

/// Used under the graph's lock.
class Walk {
 public:
  struct Entry {
    Node* node;
    uint32_t edges = 0;   // from the walk's own nodes
    int window = -1;      // if it is only a view of memory, its place in `windows_`
    int twin = 0;         // of a scalar
    float kept = 0;       // roughly, the bytes that would be stored for its sake if it stayed lazy
    float blocks = 0;     // the bytes of an array that could not be overwritten if it stayed lazy
    bool root = false;    //
    bool wanted = false;  // its value may be asked for again
    bool alive = false;   // it outlives the evaluation
    bool stored = false;
    bool dear = false;    // it is stored if a lazy value needs it
    bool middle = false;  // it follows, element by element, from a product that may start a chain
    bool folds = false;   // it reads such a middle
    bool spread = false;  // it, or what follows from it element by element, is broadcast
  };

  /// So many slices of one array may be those of a loop that is worth rolling up.
  static constexpr size_t shortest_sequence = 32;

  /// See Entry::dear. A product that is much larger than its operands is not, for a chain may never have to store it.
  static bool is_dear(const Node& node, const Context& context) {
    const Kind kind = node.kind();
    if (kind == Kind::product) return !may_start_chain(node.operation(), context.target());
    return kind == Kind::place || kind == Kind::reduce || kind == Kind::result;
  }

  /// The roots are pending, and not empty. Throws if the nodes are of another device than `context`.
  KILN_INLINE void start(std::span<Node* const> roots, Context& context);

  const Context* context() const { return context_; }
  std::span<const Entry> entries() const { return entries_; }
  const Entry* find(const Node& node) const { return node.visit == visit_ ? &entries_[node.index] : nullptr; }

  /// A node whose buffer a run has yet to fill, if there is one.
  const Node* unfilled() const { return unfilled_; }

  /// Evaluates the calls that have memos, and gives how many memos those are. If any, the walk must start again.
  KILN_INLINE size_t recall();

  /// Before decide(): has memos made of the first so many different calls.
  KILN_INLINE void want_memos(size_t most);

  /// Chooses what to store. One reference to each of `dropped` will be gone when the run has started.
  KILN_INLINE void decide(bool sparing = false, std::span<Node* const> dropped = {});

  /// After decide().
  int64_t spilt_bytes() const { return spilt_bytes_; }      // stored, though not asked for
  bool has_guests() const { return has_guests_; }           // nodes of other devices, made of numbers alone
  KILN_INLINE Digest digest(PlanOptions options);           // once
  KILN_INLINE const Outline& outline(PlanOptions options);  // a second pass, for a digest that is new
  KILN_INLINE Graph graph(Lifting* lifting = nullptr) const;
  KILN_INLINE void bind(Bindings& bindings) const;  // which are empty

  /// After decide(), the entries that are written over, and that something outside the walk refers to.
  std::span<const int> contested() const { return contested_; }

  /// The buffers that bind() only points to.
  KILN_INLINE std::vector<BufferRef> inputs() const;

  /// Gives the stored nodes their buffers, of which `made` are numbered after the inputs, and adds the nodes to
  /// `evaluated`. The entries are invalid afterwards.
  KILN_INLINE void commit(const std::vector<int>& outputs, const std::vector<BufferRef>& made,
                          const std::shared_ptr<UnfinishedRun>& unfinished, std::vector<NodeRef>& evaluated);

 private:
  struct Memory {
    int entry;
    int buffer;
    int layout;  // its place in `layouts_`, unless it is plain
    int reals;   // in an element

    /// All of the buffer, in order, as most are.
    bool plain() const { return layout < 0; }
  };
  struct Scalar {
    uint64_t bits;
    DType dtype;
    int first;  // of the walk's scalars with these
  };
  struct Frame {
    Node* node;
    const NodeRef *next, *end;  // of its operands
  };
  struct Memorable {
    int entry;
    MemoPlace place;
  };
  struct InputBuffer {
    const BufferRef* buffer;
    long owners = 0;    // nodes of the walk
    size_t slices = 0;  // its windows that are not plain
    bool needed = false;
    bool base = false;      // of a place
    bool replaced = false;  // by the roots, as a weight is by a step
    bool sequence = false;  // a loop seems to step through it
    int64_t donated_bytes = 0;

    /// If so, the plan depends on where each window lies: it must know which of them the writes reach, or that they are
    /// evenly spaced.
    bool has_fixed_windows() const { return sequence || (base && donated_bytes > 0); }
  };

  /// One word says which operands a node has, if they are one or two, and else how many follow.
  void sign_pending(const Entry& entry, const Digest& operation) {
    const auto operands = entry.node->operands();
    const auto place = [&](size_t k) { return static_cast<uint64_t>(operands[k]->index); };
    const size_t count = operands.size();
    const uint64_t edges = count == 0   ? entry.twin
                           : count == 1 ? uint64_t{1} << 62 | place(0)
                           : count == 2 ? uint64_t{2} << 62 | place(0) << 31 | place(1)
                                        : uint64_t{3} << 62 | count;
    signature_.add(operation.low, operation.high, edges);
    for (size_t k = 0; count > 2 && k < count; ++k) signature_.add(place(k));
  }

  KILN_INLINE void visit(Node& root);
  inline Entry& add_entry(Node& node);
  inline void add_pending(Node& node);
  KILN_INLINE void classify(Entry& entry);
  KILN_INLINE void add_scalar(Entry& entry);
  KILN_INLINE void add_view(Entry& entry);
  KILN_INLINE void add_memory(Entry& entry, Node& holder);
  KILN_INLINE void add_window(Entry& entry, int buffer, const Layout* layout);  // null for the identity
  KILN_INLINE void sign_window(const Entry& entry);
  KILN_INLINE void outline_recipe(Recipe& recipe);
  KILN_INLINE void sign_decisions(PlanOptions options);
  KILN_INLINE Layout layout_of(const Entry& entry) const;
  KILN_INLINE void find_sequences();
  KILN_INLINE void find_blockers();
  KILN_INLINE void spread_blockers(size_t end);  // to what follows from them, among the entries before `end`
  inline bool should_store(const Entry& entry, bool sparing) const;

  /// A window as the graph has it: the part of the buffer that it reaches, and a layout within that.
  KILN_INLINE Value reach_of(const Entry& entry, Layout& layout) const;
  KILN_INLINE Window window_of(const Entry& entry, std::pair<int64_t, int64_t> bounds) const;

  /// Adds the buffer that it is a view of.
  KILN_INLINE Value view_of_window(Graph& graph, const Entry& entry, Lifting* lifting) const;

  Context* context_ = nullptr;
  uint64_t visit_ = 0;
  int64_t spilt_bytes_ = 0;
  const Node* unfilled_ = nullptr;
  bool has_guests_ = false, has_middles_ = false, has_products_ = false, has_many_slices_ = false,
       has_sequences_ = false;
  std::vector<Entry> entries_;  // inputs first
  std::vector<int> bases_;      // the entries that places are written over
  std::vector<int> contested_;
  std::vector<Memorable> memorable_, to_remember_;
  std::vector<int> lasting_;  // the entries that are alive, the last first
  std::vector<Memory> windows_;
  std::vector<Layout> layouts_;
  std::vector<InputBuffer> buffers_;
  std::vector<uint64_t> scalars_;  // as in Bindings
  std::vector<Check> checks_;      //
  std::vector<Scalar> distinct_scalars_;
  std::vector<Frame> stack_;
  Signature signature_, part_;
  Outline outline_;
};

/// A number that no earlier walk over nodes has had.
KILN_INLINE uint64_t next_visit();

}  // namespace kiln::detail
