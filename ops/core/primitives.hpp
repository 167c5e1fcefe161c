// The makers of nodes, from which every public function is composed. They check nothing but devices: the caller has
// promoted, broadcast, and thrown what there is to throw. A weak number takes its default dtype here.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "../../runtime/device/context.hpp"
#include "../../runtime/eval/node.hpp"
#include "array.hpp"

namespace kiln::detail {

[[noreturn]] KILN_INLINE void throw_no_value();

/// Of an array that is not weak.
inline Node& node_of(const Array& array) {
  if (!array.detail_node()) throw_no_value();
  return *array.detail_node().get();
}

inline Array array_of(Node& node) { return Array(NodeRef::share(node)); }

inline const Shape& shape_of(const Array& array) {
  static constexpr Shape none;
  return array.detail_weak() ? none : node_of(array).shape();
}

/// The array itself, or a weak number in its default dtype.
KILN_INLINE Array typed(const Array& array);

/// The bits of `number` as a `dtype`. Throws TypeError, naming `op`, if it is outside the range of that.
KILN_INLINE uint64_t bits_as(std::string_view op, Constant number, DType dtype);

/// Whether the array is known to hold this number everywhere.
KILN_INLINE bool is_constant(const Array& array, double value);

/// A node, with the device, trace and scan body of its inputs. One with no elements becomes a scalar.
KILN_INLINE Array make_node(Operation operation, const Shape& shape, std::span<const Array> inputs = {},
                            std::shared_ptr<const Rule> rule = nullptr);

/// By this thread. Such an array keeps no inputs, so the graph does not show what it was made of.
KILN_INLINE uint64_t& empty_arrays_made();

/// The device of a node to come, which follows from those of its inputs.
struct Home {
  Context* context = nullptr;  // null for the current one
  bool loose = true;           // as Node's

  void include(const Node& input) {
    const bool input_loose = input.loose.load(std::memory_order_relaxed);
    if (context == nullptr || (loose && !input_loose)) {
      *this = {input.context(), input_loose};
    } else if (!input_loose && input.context() != context) {
      refuse(input);
    }
  }
  KILN_INLINE void include(std::span<const Array> inputs);
  [[noreturn]] KILN_INLINE void refuse(const Node& input) const;
};

/// The same as make_node() in steps, between which the node may be changed.
KILN_INLINE NodeRef start_node(Operation&& operation, const Shape& shape, Home home);
KILN_INLINE NodeRef start_node(Operation&& operation, const Shape& shape, std::span<const Array> inputs);
KILN_INLINE void add_input(Node& node, NodeRef input);  // that its home includes
KILN_INLINE void add_inputs(Node& node, std::span<const Array> inputs);
KILN_INLINE Array finish_node(NodeRef node);

/// The start of a view of all of `value`, as it is.
KILN_INLINE NodeRef start_alias(const Array& value, std::span<const Array> later_inputs = {});

/// On the device of `like`, if that is given.
KILN_INLINE Array scalar(uint64_t bits, DType dtype, const Shape& shape, const Array* like = nullptr);
KILN_INLINE Array constant_like(const Array& like, double value);

/// The last input of an operation that checks indices. If one is out of range, all that follows from it is spoilt.
KILN_INLINE Array check_node(const Check& check, const Shape& shape, const Array& like);

/// Each element is its row-major position.
KILN_INLINE Array iota(const Shape& shape, DType dtype);

/// Of operands with one shape.
KILN_INLINE Array map(Op op, DType result, std::span<const Array> operands);

/// Element k of the result is element layout(k) of `source`. Any layout within the source has a gradient.
KILN_INLINE Array view(const Array& source, const Shape& shape, const Layout& layout);
KILN_INLINE Array view(const Array& source, const Shape& shape, const Strides& strides, int64_t offset = 0);

/// The same elements in a shape of the same size.
KILN_INLINE Array reshaped(const Array& source, const Shape& shape);

/// Disjoint `pieces` of one dtype, each at its layout, over `base`. If that has no value they cover everything.
KILN_INLINE Array place(const Shape& shape, const Array& base, Arrays pieces, std::vector<Layout> layouts);

/// The elements of `source` at flat i64 `positions`, which are in range.
KILN_INLINE Array gather(const Array& source, const Array& positions);

/// Folds the middle of [outer, length, inner] in the dtype of `source`, which has at least 32 bits for sums and
/// products.
KILN_INLINE Array reduce(Op op, const Array& source, const Space& space, const Shape& shape);

/// Of operands with one dtype. Unless `tiles` is given, the spec gets those that are forced or tuned.
KILN_INLINE Array product(const ProductSpec& spec, const Array& a, const Array& b, const Shape& shape,
                          std::optional<uint16_t> tiles = {});

/// The results of a routine or a scan.
KILN_INLINE Arrays results_of(const Array& tuple, const std::vector<Shape>& shapes);

/// A routine has no gradient unless `rule` or with_derivative() gives it one.
KILN_INLINE Arrays call(std::shared_ptr<const Routine> routine, const Arrays& inputs,
                        const std::vector<ArrayType>& results, std::shared_ptr<const Rule> rule = nullptr);

/// An array of what `buffer` holds, all of it.
KILN_INLINE Array from_buffer(Context& context, BufferRef buffer, const Shape& shape, DType dtype);

}  // namespace kiln::detail
