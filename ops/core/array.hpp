// Array, and the subscripts that it takes.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "../../compiler/base/dtype.hpp"
#include "../../compiler/base/error.hpp"
#include "../../compiler/base/linkage.hpp"
#include "../../compiler/base/shape.hpp"
#include "../../runtime/eval/node_ref.hpp"
#include "../../runtime/host/recycler.hpp"

namespace kiln {

class Array;
class Index;
class Region;
using Arrays = std::vector<Array>;

namespace detail {

/// A C++ number, as the widest dtype of its kind: boolean, i64, u64, f64 or complex128.
struct Constant {
  template <Number T>
  explicit Constant(T value) {
    using Wide = std::conditional_t<std::is_floating_point_v<T>, double,
                                    std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;
    const auto wide = static_cast<Wide>(value);
    std::memcpy(&bits, &wide, sizeof bits);
    dtype = std::same_as<T, bool> ? boolean : dtype_of<Wide>;
  }
  template <ComplexNumber T>
  explicit Constant(T value) : Constant(value.real()) {
    imaginary = value.imag();
    dtype = complex128;
  }
  uint64_t bits = 0;  // of a complex number, those of the real part
  double imaginary = 0;
  DType dtype;
};

/// Evaluates, and gives the number of elements. What the device cannot hold is so refused before the host makes room.
KILN_INLINE size_t start_read(const Array& array);

/// What a T on the host is, beside an array of `dtype`. A plain char is a byte, whatever its sign on this platform.
template <HostElement T>
constexpr DType host_dtype(DType dtype) {
  return std::same_as<T, char> && (dtype == i8 || dtype == u8) ? dtype : dtype_of<T>;
}

/// Evaluates, waits, and converts. Throws TypeError, naming `op`, for an element outside the range of `dtype`.
KILN_INLINE void read(const char* op, const Array& array, DType dtype, void* target);
KILN_INLINE void require_one_element(const char* op, const Array& array);

}  // namespace detail

/// A value: copies are cheap, and nothing done to one array ever changes another. It belongs to one device. Any thread
/// may use it, as it may a std::shared_ptr.
class Array {
 public:
  /// Holds nothing: any use but assignment throws.
  Array() = default;

  /// A weak number, which keeps its full value until it meets a typed array.
  template <detail::HostElement T>
  Array(T weak) : weak_(std::in_place, weak) {}

  Array(const Array&) = default;
  Array(Array&&) noexcept = default;
  ~Array() = default;

  // For lvalues only: a(0) = x would change nothing. a.at(0) = x is the way.
  Array& operator=(const Array&) & = default;
  Array& operator=(Array&&) & noexcept = default;

  // These keep the shape and the dtype.
  KILN_INLINE Array& operator+=(const Array& other) &;
  KILN_INLINE Array& operator-=(const Array& other) &;
  KILN_INLINE Array& operator*=(const Array& other) &;
  KILN_INLINE Array& operator/=(const Array& other) &;
  KILN_INLINE Array& operator%=(const Array& other) &;
  KILN_INLINE Array& operator&=(const Array& other) &;
  KILN_INLINE Array& operator|=(const Array& other) &;
  KILN_INLINE Array& operator^=(const Array& other) &;
  KILN_INLINE Array& operator<<=(const Array& other) &;
  KILN_INLINE Array& operator>>=(const Array& other) &;

  bool has_value() const { return node_ || weak_; }
  KILN_INLINE Shape shape() const;
  KILN_INLINE DType dtype() const;
  KILN_INLINE int64_t size() const;
  KILN_INLINE int ndim() const;

  /// Of an array that is not complex, the array itself and zeros.
  KILN_INLINE Array real() const;
  KILN_INLINE Array imag() const;

  /// As NumPy's: a(_, 0) is a[:, 0], and a(range(1, -1)) is a[1:-1].
  template <std::convertible_to<Index>... I>
  Array operator()(I... indices) const;
  KILN_INLINE Array operator()(const std::vector<Index>& indices) const;

  /// The same elements, to be assigned to.
  template <std::convertible_to<Index>... I>
  Region at(I... indices) &;
  KILN_INLINE Region at(const std::vector<Index>& indices) &;

  // These evaluate, wait, and convert. An element outside the range of T throws TypeError.
  template <detail::HostElement T>
  T item() const {
    detail::require_one_element("item", *this);
    return elements<T>("item")[0];
  }

  template <detail::HostElement T>
  std::vector<T> to_vector() const {
    return elements<T>("to_vector");
  }

  explicit operator bool() const {
    detail::require_one_element("bool", *this);
    return elements<bool>("bool")[0];
  }

  // For Kiln's own use.
  explicit Array(detail::NodeRef node) : node_(std::move(node)) {}
  explicit Array(detail::Constant weak) : weak_(weak) {}
  const detail::NodeRef& detail_node() const { return node_; }
  const std::optional<detail::Constant>& detail_weak() const { return weak_; }

 private:
  KILN_INLINE Array subscript(std::span<const Index> indices) const;

  template <detail::HostElement T>
  std::vector<T> elements(const char* op) const {
    using Stored =
        std::conditional_t<std::same_as<T, bool>, uint8_t, std::conditional_t<std::same_as<T, long double>, double, T>>;
    std::vector<Stored> values(detail::start_read(*this));
    detail::read(op, *this, detail::host_dtype<T>(dtype()), values.data());
    if constexpr (std::same_as<T, Stored>) {
      return values;
    } else {
      return {values.begin(), values.end()};
    }
  }

  detail::NodeRef node_;
  std::optional<detail::Constant> weak_;
};

inline constexpr struct Open {
} _;
inline constexpr struct NewAxis {
} newaxis;
inline constexpr struct Ellipsis {
} ellipsis;

struct Bound {
  template <Integer T>
  Bound(T position) : value(Int(position).value) {}
  Bound(Open /*unbounded*/) {}
  std::optional<int64_t> value;
};

class Index {
 public:
  enum class Kind : uint8_t { integer, range, new_axis, ellipsis, array };

  template <Integer T>
  Index(T position) : kind(Kind::integer), start(Int(position).value) {}
  template <std::same_as<Array> A>
  Index(const A& integers_or_mask) : kind(Kind::array), array(integers_or_mask) {}
  Index(Open /*all*/) : kind(Kind::range) {}
  Index(NewAxis /*tag*/) : kind(Kind::new_axis) {}
  Index(Ellipsis /*tag*/) : kind(Kind::ellipsis) {}

  Kind kind;
  std::optional<int64_t> start, stop;
  int64_t step = 1;
  Array array;
};

/// As Python's start:stop:step.
KILN_INLINE Index range(Bound start, Bound stop, int64_t step = 1);

/// Part of an array, as the target of an assignment. The array keeps its shape and dtype, and the right side is read as
/// it was before.
class Region {
 public:
  Region(Array& target, std::span<const Index> indices) : target_(target), indices_(indices.begin(), indices.end()) {}
  Region(const Region&) = delete;
  void operator=(const Region&) = delete;  // write a.at(0) = a(1)
  ~Region() = default;

  KILN_INLINE void operator=(const Array& value) &&;  // NOLINT(misc-unconventional-assign-operator)
  KILN_INLINE void operator+=(const Array& other) &&;
  KILN_INLINE void operator-=(const Array& other) &&;
  KILN_INLINE void operator*=(const Array& other) &&;
  KILN_INLINE void operator/=(const Array& other) &&;
  KILN_INLINE void operator%=(const Array& other) &&;
  KILN_INLINE void operator&=(const Array& other) &&;
  KILN_INLINE void operator|=(const Array& other) &&;
  KILN_INLINE void operator^=(const Array& other) &&;
  KILN_INLINE void operator<<=(const Array& other) &&;
  KILN_INLINE void operator>>=(const Array& other) &&;

 private:
  KILN_INLINE void update(Array (*combine)(const Array&, const Array&), const Array& other);

  Array& target_;
  detail::Scratch<Index> indices_;
};

template <std::convertible_to<Index>... I>
Array Array::operator()(I... indices) const {
  return subscript(std::array<Index, sizeof...(I)>{Index(std::move(indices))...});
}

template <std::convertible_to<Index>... I>
Region Array::at(I... indices) & {
  return {*this, std::array<Index, sizeof...(I)>{Index(std::move(indices))...}};
}

}  // namespace kiln
