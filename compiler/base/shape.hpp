// Shapes and lists of axes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dtype.hpp"
#include "linkage.hpp"

namespace kiln {

inline constexpr int max_rank = 8;

namespace detail {
class Size;
}

/// Any integer, so that {v.size(), 3} is a shape.
struct Int {
  template <Integer T>
  constexpr Int(T number) : value(static_cast<int64_t>(number)) {
    if constexpr (std::is_unsigned_v<T>) {
      clamped = value < 0;
      if (clamped) value = INT64_MAX;  // too large for any size, and never a count from the end
    }
  }
  template <std::same_as<detail::Size> T>
  Int(T size) : value(size) {}
  int64_t value;
  bool clamped = false;
};

/// The sizes of up to 8 axes, row-major.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Int> sizes) {
    for (const Int size : sizes) push_back(size.value);
  }
  Shape(const std::vector<int64_t>& sizes) {
    for (const int64_t size : sizes) push_back(size);
  }

  /// The size of an axis; [-1] is the last.
  int64_t operator[](int axis) const { return sizes_[position(axis)]; }
  int64_t& operator[](int axis) { return sizes_[position(axis)]; }

  /// The number of axes.
  int size() const { return rank_; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }

  /// The product of the sizes.
  int64_t elements() const {
    uint64_t product = 1;  // unsigned, because a shape may overflow until an array is made of it
    for (const int64_t size : *this) product *= static_cast<uint64_t>(size);
    return static_cast<int64_t>(product);
  }

  void push_back(int64_t size) {
    if (rank_ == max_rank) throw_too_many_axes();
    sizes_[static_cast<size_t>(rank_++)] = size;
  }

  bool operator==(const Shape& other) const {
    bool equal = rank_ == other.rank_;
    for (int axis = 0; equal && axis < rank_; ++axis) equal = begin()[axis] == other.begin()[axis];
    return equal;
  }

 private:
  size_t position(int axis) const {
    if (axis < -rank_ || axis >= rank_) throw_no_axis(axis);
    return static_cast<size_t>(axis < 0 ? axis + rank_ : axis);
  }
  [[noreturn]] KILN_INLINE void throw_too_many_axes() const;
  [[noreturn]] KILN_INLINE void throw_no_axis(int axis) const;

  std::array<int64_t, max_rank> sizes_{};
  int rank_ = 0;
};

/// Some axes of an array. Negative ones count from the end.
class Axes {
 public:
  /// All of them.
  Axes() = default;
  template <Integer T>
  Axes(T axis) : all_(false) {
    name(Int(axis).value);
  }
  Axes(std::initializer_list<Int> axes) : all_(axes.size() == 0) {
    for (const Int axis : axes) name(axis.value);
  }
  /// An empty vector names none.
  Axes(const std::vector<int>& axes) : all_(false) {
    for (const int axis : axes) name(axis);
  }

  bool all() const { return all_; }

  /// The axes as positions in `shape`, in the order given. Throws ShapeError, naming `op`, for one that is out of
  /// range or repeated.
  KILN_INLINE std::vector<int> resolve(std::string_view op, const Shape& shape) const;

  /// For Kiln's own use: the same, with no allocation.
  KILN_INLINE Shape detail_positions(std::string_view op, const Shape& shape) const;
  std::span<const int64_t> detail_named() const { return {named_.data(), count_}; }

 private:
  void name(int64_t axis) {
    if (count_ < named_.size()) named_[count_++] = axis;
  }

  std::array<int64_t, max_rank + 1> named_{};  // of so many, one is sure to be refused
  size_t count_ = 0;
  bool all_ = true;
};

KILN_INLINE std::string to_string(const Shape& shape);
KILN_INLINE std::ostream& operator<<(std::ostream& out, const Shape& shape);

namespace detail {

/// For an integer that is no size. Throws TypeError, naming `op`, if it was clamped.
KILN_INLINE int64_t exactly(std::string_view op, Int number);

/// `axis` as a position among the axes of `shape` and `added` new ones.
KILN_INLINE int resolve_axis(std::string_view op, int64_t axis, const Shape& shape, int added = 0);

/// Refuses negative sizes, and more than `max_elements`.
KILN_INLINE void check_shape(std::string_view op, const Shape& shape);
inline constexpr int64_t max_elements = int64_t{1} << 56;

KILN_INLINE Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace detail
}  // namespace kiln
