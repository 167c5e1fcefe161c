// What the tests of einsum and of the named products share: operands, and their contraction on the host.
#pragma once

#include <algorithm>
#include <cctype>
#include <compiler/plan/explain.hpp>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "../../support/catch.hpp"
#include "../../support/host.hpp"
#include "../../support/paper.hpp"

#define CHECK_MISFIT(call, ...) CHECK(kiln::test::message_of<kiln::ShapeError>([&] { call; }) == __VA_ARGS__)

namespace kiln::test::contractions {

using Hosts = std::vector<Host>;

inline constexpr double any_zero = 0.01;  // in ulp: exact, but for the sign of a zero

/// Whole numbers from -3 to 3, whose sums of products are exact in f32 in any order.
inline Host small(const Shape& shape, DType dtype = f32, unsigned seed = 1) {
  std::mt19937 generator(seed + static_cast<unsigned>(shape.elements()));
  return tabulated(shape, dtype, [&](const Place&) { return cast(static_cast<int>(generator() % 7) - 3, i32, dtype); });
}

/// An array with these values that is a view: backwards along each axis, and with the axes reversed.
inline Array strided(const Host& x) {
  std::vector<int> order(x.shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  Host stored = host::transpose(x, order);
  std::ranges::reverse(stored.values);
  return transpose(flip(upload(stored)));
}

/// One loop over all labels. The subscripts have a character for each axis, and an arrow.
inline Host by_loops(const std::string& subscripts, const Hosts& operands, DType dtype) {
  std::vector<std::string> labels(1);
  for (const char c : subscripts) {
    if (c == ',' || c == '>') labels.emplace_back();
    if (std::isalnum(c) != 0) labels.back() += c;
  }
  std::map<char, int64_t> sizes, at;
  for (size_t k = 0; k < operands.size(); ++k) {
    for (int axis = 0; axis < operands[k].shape.size(); ++axis) {
      int64_t& size = sizes.try_emplace(labels[k][axis], 1).first->second;
      if (size == 1) size = operands[k].shape[axis];
    }
  }
  const auto place = [&](const std::string& of) {
    Place found{};
    for (size_t axis = 0; axis < of.size(); ++axis) found[axis] = at[of[axis]];
    return found;
  };
  Shape shape;
  for (const char label : labels.back()) shape.push_back(sizes[label]);
  Host result{shape, dtype, std::vector<Real>(shape.elements())};
  int64_t count = 1;
  for (const auto& [label, size] : sizes) count *= size;
  for (int64_t flat = 0; flat < count; ++flat) {
    int64_t rest = flat;
    for (const auto& [label, size] : sizes) at[label] = std::exchange(rest, rest / size) % size;
    Real term = 1;
    for (size_t k = 0; k < operands.size(); ++k) term *= operands[k][place(labels[k])];
    result[place(labels.back())] += term;
  }
  for (Real& value : result.values) value = cast(value, is_float(dtype) ? f64 : i64, dtype);
  return result;
}

inline Host with_nan(Host x) {
  x.values[1] = not_a_number;
  return x;
}

inline int64_t launches(const Array& result) {
  const detail::Plan plan = plan_for({result});
  UNSCOPED_INFO(detail::plan_as_text(plan));
  return std::ssize(plan.commands);
}

}  // namespace kiln::test::contractions
