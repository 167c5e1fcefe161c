// The makers of nodes, from which every public function is composed. They check nothing but devices: the caller has
// promoted, broadcast, and thrown what there is to throw. A weak number takes its default dtype here.
#pragma once

#include <bit>
#include <cfloat>
#include <cmath>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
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

/// A node as an array, without the two atomic operations of a reference. Something else must keep it alive.
class Borrowed {
 public:
  explicit Borrowed(Node& node) : array_(NodeRef(&node)) {}
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() {}

  const Array& operator*() const { return array_; }

 private:
  union {
    Array array_;
  };
};

inline const Shape& shape_of(const Array& array) {
  static constexpr Shape none;
  return array.detail_weak() ? none : node_of(array).shape();
}

/// The array itself, or a weak number in its default dtype.
KILN_INLINE Array typed(const Array& array);

/// The bits of a real `number` as a `dtype`, or its real part. Throws TypeError, naming `op`, outside its range.
KILN_INLINE uint64_t bits_as(std::string_view op, Constant number, DType dtype);

/// The same for the usual numbers and dtypes, where nothing is lost but by the rounding of a fraction.
inline std::optional<uint64_t> plain_bits(Constant number, DType dtype) {
  const auto whole = static_cast<int64_t>(number.bits);
  if (number.dtype == i64 && dtype == i64) return number.bits;
  if (number.dtype == i64 && dtype == i32 && std::in_range<int32_t>(whole)) return static_cast<uint32_t>(whole);
  if (dtype != f32 || (number.dtype != i64 && number.dtype != f64)) return std::nullopt;
  const double value = number.dtype == i64 ? static_cast<double>(whole) : std::bit_cast<double>(number.bits);
  const bool plain = std::abs(value) <= 0x1p23 && (std::abs(value) >= FLT_MIN || value == 0);
  return plain ? std::optional<uint64_t>(std::bit_cast<uint32_t>(static_cast<float>(value))) : std::nullopt;
}

/// Whether the array is known to hold this number everywhere.
KILN_INLINE bool is_constant(const Array& array, double value);

/// A node, with the device, trace and scan body of its inputs. One with no elements becomes a scalar.
KILN_INLINE Array make_node(const Sketch& sketch, const Shape& shape, std::span<const Array> inputs = {},
                            std::shared_ptr<const Rule> rule = nullptr);

/// By this thread. Such an array keeps no inputs, so the graph does not show what it was made of.
KILN_INLINE uint64_t& empty_arrays_made();
KILN_INLINE NodeRef empty_like(const Node& node);

/// The same as make_node() in two steps, between which the node may be changed. The arguments are Node::make()'s.
inline NodeRef start_node(const Sketch& sketch, const Shape& shape, std::span<NodeRef> inputs,
                          Context* context = nullptr) {
  NodeRef node = Node::make(sketch, shape, inputs, context);
  if (node->size() == 0 && sketch.kind != Kind::parameter) node = empty_like(*node.get());
  return node;
}
KILN_INLINE Array finish_node(NodeRef&& node);

/// The start of a view of all of `value`, as it is. Its further inputs are for a rule.
KILN_INLINE NodeRef start_alias(const Array& value, std::span<const Array> further = {});

/// On the device of `like`, if that is given. For a complex dtype, `bits` are those of the real part.
KILN_INLINE Array scalar(uint64_t bits, DType dtype, const Shape& shape, const Array* like = nullptr);

/// The same of any number, which bits_as() checks.
KILN_INLINE Array number_as(std::string_view op, Constant number, DType dtype, const Shape& shape,
                            const Array* like = nullptr);
KILN_INLINE Array constant_like(const Array& like, double value);

/// The last input of an operation that checks indices. If one is out of range, all that follows from it is spoilt.
KILN_INLINE Array check_node(const Check& check, const Shape& shape, const Array& like);

/// Each element is its row-major position.
KILN_INLINE Array iota(const Shape& shape, DType dtype);

/// Of operands with one shape.
KILN_INLINE Array map(Op op, DType result, std::span<const Array> operands);

/// Of f32 or f64 with one shape. But for this, a complex value is only ever moved, chosen or cast: all arithmetic is
/// composed on its parts.
KILN_INLINE Array from_parts(const Array& real, const Array& imaginary);

/// Element k of the result is element layout(k) of `source`. Any layout within the source has a gradient.
KILN_INLINE Array view(const Array& source, const Shape& shape, const Layout& layout);
KILN_INLINE Array view(const Array& source, const Shape& shape, const Strides& strides, int64_t offset = 0);

/// The same elements in a shape of the same size.
KILN_INLINE Array reshaped(const Array& source, const Shape& shape);

/// Disjoint `pieces` of one dtype, each at its layout, over `base`. If that has no value they cover everything.
KILN_INLINE Array place(const Shape& shape, const Array& base, std::span<const Array> pieces,
                        std::span<const Layout> layouts);

/// The elements of `source` at flat i64 `positions`, which are in range.
KILN_INLINE Array gather(const Array& source, const Array& positions);

/// Folds the middle of [outer, length, inner] in the dtype of `source`, which has at least 32 bits for sums and
/// products.
KILN_INLINE Array reduce(Op op, const Array& source, const Space& space, const Shape& shape);

/// Of operands with one dtype, or its parts'. Unless `tiles` is given, the spec gets those that are forced or tuned.
KILN_INLINE Array product(const ProductSpec& spec, const Array& a, const Array& b, const Shape& shape,
                          std::optional<uint16_t> tiles = {});

/// The results of a routine or a scan.
KILN_INLINE Arrays results_of(const Array& tuple, const std::vector<Shape>& shapes);

/// A routine has no gradient unless `rule` or with_derivative() gives it one.
KILN_INLINE Arrays call(std::shared_ptr<const Routine> routine, const Arrays& inputs,
                        const std::vector<ArrayType>& results, std::shared_ptr<const Rule> rule = nullptr);

/// Of a routine with one result, and no rule.
KILN_INLINE Array call_for_one(std::shared_ptr<const Routine> routine, std::span<const Array> inputs,
                               const ArrayType& result);

/// An array of what `buffer` holds, all of it.
KILN_INLINE Array from_buffer(Context& context, BufferRef buffer, const Shape& shape, DType dtype);

}  // namespace kiln::detail
