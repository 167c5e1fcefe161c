// Arrays on the host, worked out by plain loops: what Kiln's results are held against. Of the library it uses only
// Shape and DType, and the copies to and from a device.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <kiln/kiln.hpp>
#include <limits>
#include <random>
#include <string>
#include <vector>

namespace kiln::test {

/// Holds every value of every dtype exactly.
using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64);
__extension__ using Wide = __int128;

inline constexpr Real infinite = std::numeric_limits<Real>::infinity();
inline constexpr Real not_a_number = std::numeric_limits<Real>::quiet_NaN();
inline constexpr std::array all_dtypes{boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64};

// ---- Numbers

struct FloatFormat {
  int digits, lowest_exponent, highest_exponent;  // of normal numbers
};

inline FloatFormat format_of(DType dtype) {
  if (dtype == f16) return {11, -14, 15};
  if (dtype == f64) return {53, -1022, 1023};
  return {dtype == bf16 ? 8 : 24, -126, 127};
}

/// The distance between the floats around `value`.
inline Real ulp_of(Real value, DType dtype) {
  const FloatFormat format = format_of(dtype);
  return std::ldexp(Real{1}, std::max(std::ilogb(value), format.lowest_exponent) - format.digits + 1);
}

inline Real highest_of(DType dtype) {
  if (!is_float(dtype)) return std::ldexp(Real{1}, 8 * size_of(dtype) - (is_signed_integer(dtype) ? 1 : 0)) - 1;
  const FloatFormat format = format_of(dtype);
  return std::ldexp(2 - std::ldexp(Real{1}, 1 - format.digits), format.highest_exponent);
}

inline Real lowest_of(DType dtype) {
  return is_float(dtype) ? -highest_of(dtype) : is_signed_integer(dtype) ? -highest_of(dtype) - 1 : 0;
}

/// The nearest float, or the integer toward zero, saturated.
inline Real rounded(Real value, DType dtype) {
  if (dtype == boolean) return value != 0 ? 1 : 0;
  if (is_integer(dtype)) {
    return std::isnan(value) ? 0 : std::clamp(std::trunc(value), lowest_of(dtype), highest_of(dtype)) + 0;
  }
  if (dtype == f32) return static_cast<float>(value);
  if (!std::isfinite(value)) return value;
  const Real ulp = ulp_of(value, dtype), nearest = std::nearbyint(value / ulp) * ulp;
  return std::abs(nearest) > highest_of(dtype) ? std::copysign(infinite, value) : nearest;
}

/// The integer with the same low bits.
inline Real wrapped(Wide value, DType dtype) {
  if (dtype == boolean) return value != 0 ? 1 : 0;
  const Wide count = Wide{1} << 8 * size_of(dtype), low = value & (count - 1);
  return static_cast<Real>(is_signed_integer(dtype) && low >= count / 2 ? low - count : low);
}

/// As astype.
inline Real cast(Real value, DType from, DType to) {
  if (!is_float(from) && !is_float(to)) return wrapped(static_cast<Wide>(value), to);
  return rounded(value, to);
}

// ---- Arrays

using Place = std::array<int64_t, max_rank>;

struct Host {
  Shape shape;
  DType dtype = f32;
  std::vector<Real> values{};

  /// On an axis of size 1 every coordinate means the same.
  size_t position(const Place& place) const {
    int64_t flat = 0;
    const int64_t* coordinate = place.data();
    for (const int64_t size : shape) flat = flat * size + (size == 1 ? 0 : *coordinate), ++coordinate;
    return static_cast<size_t>(flat);
  }
  Real operator[](const Place& place) const { return values[position(place)]; }
  Real& operator[](const Place& place) { return values[position(place)]; }
};

/// In row-major order.
inline void for_each_place(const Shape& shape, const std::function<void(const Place&)>& visit) {
  Place place{};
  for (int64_t left = shape.elements(); left > 0; --left) {
    visit(place);
    for (int axis = shape.size() - 1; axis >= 0 && ++place[axis] == shape[axis]; --axis) place[axis] = 0;
  }
}

inline Host tabulated(const Shape& shape, DType dtype, const std::function<Real(const Place&)>& value_at) {
  Host result{shape, dtype};
  for_each_place(shape, [&](const Place& place) { result.values.push_back(value_at(place)); });
  return result;
}

/// Multiples of 1/4 up to 8 in size, or whole numbers for an integer dtype: their sums are exact in any order.
inline Host tidy(const Shape& shape, DType dtype, unsigned seed = 1) {
  std::mt19937 generator(seed);
  return tabulated(shape, dtype, [&](const Place&) {
    const auto number = static_cast<int>(generator() % 65) - 32;
    return is_float(dtype) ? Real(number) / 4 : dtype == boolean ? number & 1 : wrapped(number, dtype);
  });
}

inline Array upload(const Host& x) {
  const auto through = [&]<class T>(T) {
    return array(std::vector<T>(x.values.begin(), x.values.end()), x.shape, x.dtype);
  };
  return is_float(x.dtype) ? through(0.0) : x.dtype == u64 ? through(uint64_t{}) : through(int64_t{});
}

inline Host download(const Array& x) {
  const auto through = [&]<class T>(T) {
    const std::vector<T> values = x.to_vector<T>();
    return Host{x.shape(), x.dtype(), {values.begin(), values.end()}};
  };
  return is_float(x.dtype()) ? through(0.0) : x.dtype() == u64 ? through(uint64_t{}) : through(int64_t{});
}

/// The first difference in words, or nothing. With no `ulps` allowed, a zero's sign counts too.
inline std::string difference(const Host& found, const Host& expected, double ulps = 0) {
  if (found.dtype != expected.dtype || found.shape != expected.shape) {
    return fmt::format("{} {}, not {} {}", found.dtype, found.shape, expected.dtype, expected.shape);
  }
  for (size_t k = 0; k < found.values.size(); ++k) {
    const Real a = found.values[k], b = expected.values[k];
    if ((std::isnan(a) && std::isnan(b)) || (a == b && std::signbit(a) == std::signbit(b))) continue;
    const bool inexact = ulps > 0 && is_float(found.dtype) && std::isfinite(b);
    if (inexact && std::abs(a - b) <= ulps * ulp_of(b, found.dtype)) continue;
    return fmt::format("element {} of {} {} is {:.20g}, not {:.20g}", k, found.dtype, found.shape, a, b);
  }
  return {};
}

inline std::string difference(const Array& found, const Host& expected, double ulps = 0) {
  return difference(download(found), expected, ulps);
}

// ---- Operations on them. Axes are counted from the front.

namespace host {

inline Host astype(Host x, DType dtype) {
  for (Real& value : x.values) value = cast(value, x.dtype, dtype);
  return {x.shape, dtype, x.values};
}

inline Host reshape(const Host& x, const Shape& shape) { return {shape, x.dtype, x.values}; }

inline Host broadcast_to(const Host& x, const Shape& shape) {
  return tabulated(shape, x.dtype, [&](Place place) {
    std::rotate(place.begin(), place.begin() + shape.size() - x.shape.size(), place.end());
    return x[place];
  });
}

inline Host transpose(const Host& x, const std::vector<int>& order) {
  Shape shape;
  for (const int axis : order) shape.push_back(x.shape[axis]);
  return tabulated(shape, x.dtype, [&](const Place& place) {
    Place from{};
    for (size_t k = 0; k < order.size(); ++k) from[order[k]] = place[k];
    return x[from];
  });
}

inline Host concat(const Host& a, const Host& b, int axis) {
  Shape shape = a.shape;
  shape[axis] += b.shape[axis];
  return tabulated(shape, a.dtype, [&](Place place) {
    if (place[axis] < a.shape[axis]) return a[place];
    place[axis] -= a.shape[axis];
    return b[place];
  });
}

/// For each axis, the coordinates that are chosen.
using Choice = std::vector<std::vector<int64_t>>;

inline Shape shape_of(const Choice& choice) {
  Shape shape;
  for (const auto& coordinates : choice) shape.push_back(std::ssize(coordinates));
  return shape;
}

inline Place chosen(const Choice& choice, Place place) {
  for (size_t axis = 0; axis < choice.size(); ++axis) place[axis] = choice[axis][place[axis]];
  return place;
}

inline Host select(const Host& x, const Choice& choice) {
  return tabulated(shape_of(choice), x.dtype, [&](const Place& place) { return x[chosen(choice, place)]; });
}

inline Host assign(Host x, const Choice& choice, const Host& value) {
  const Host full = broadcast_to(value, shape_of(choice));
  for_each_place(full.shape, [&](const Place& place) { x[chosen(choice, place)] = full[place]; });
  return x;
}

/// What `fold` makes of the elements along `axes`, which keep a size of 1.
inline Host reduce(const Host& x, const std::vector<int>& axes, DType dtype,
                   const std::function<Real(const std::vector<Real>&)>& fold) {
  Host result{x.shape, dtype};
  for (const int axis : axes) result.shape[axis] = 1;
  std::vector<std::vector<Real>> rows(static_cast<size_t>(result.shape.elements()));
  for_each_place(x.shape, [&](const Place& place) { rows[result.position(place)].push_back(x[place]); });
  for (const std::vector<Real>& row : rows) result.values.push_back(fold(row));
  return result;
}

inline DType sum_dtype(DType dtype) { return is_float(dtype) ? dtype : is_unsigned_integer(dtype) ? u64 : i64; }

inline Host sum(const Host& x, const std::vector<int>& axes) {
  const DType dtype = sum_dtype(x.dtype);
  return reduce(x, axes, dtype, [&](const std::vector<Real>& row) {
    Real total = 0;
    for (const Real value : row) total = is_float(dtype) ? total + value : wrapped(Wide(total) + Wide(value), dtype);
    return rounded(total, dtype);
  });
}

/// The place of the first NaN, or else of the first largest or smallest element.
inline size_t place_of_extreme(const std::vector<Real>& row, bool largest) {
  size_t best = 0;
  for (size_t k = 1; k < row.size() && !std::isnan(row[best]); ++k) {
    if (std::isnan(row[k]) || (largest ? row[k] > row[best] : row[k] < row[best])) best = k;
  }
  return best;
}

inline Host extreme(const Host& x, const std::vector<int>& axes, bool largest) {
  return reduce(x, axes, x.dtype, [&](const std::vector<Real>& row) { return row[place_of_extreme(row, largest)]; });
}

inline Host arg_extreme(const Host& x, const std::vector<int>& axes, bool largest) {
  return reduce(x, axes, i64, [&](const std::vector<Real>& row) { return Real(place_of_extreme(row, largest)); });
}

/// Of matrices, or of batches of them with the same rank.
inline Host matmul(const Host& a, const Host& b) {
  const int last = a.shape.size() - 1;
  Shape shape = a.shape;
  for (int axis = 0; axis < last - 1; ++axis) shape[axis] = std::max(a.shape[axis], b.shape[axis]);
  shape[last] = b.shape[last];
  return tabulated(shape, a.dtype, [&](const Place& at) {
    Real total = 0;
    Place left = at, right = at;
    for (int64_t k = 0; k < a.shape[last]; ++k) {
      left[last] = right[last - 1] = k;
      total += a[left] * b[right];
    }
    return rounded(total, a.dtype);
  });
}

}  // namespace host
}  // namespace kiln::test
