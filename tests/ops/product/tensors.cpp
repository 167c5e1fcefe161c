// The products that have names, against host loops and finite differences. Part of einsum_test's program.
#include <algorithm>
#include <functional>
#include <map>

#include "../../support/paper.hpp"
#include "../../support/slopes.hpp"
#include "contractions.hpp"

using namespace kiln;
using namespace kiln::test;
using namespace kiln::test::contractions;

// A program's own functions, which the library's of those names must neither replace nor make ambiguous.
namespace program {
std::string outer(const Array& /*a*/, const Array& /*b*/) { return "own"; }
std::string kron(const auto& /*a*/, const auto& /*b*/) { return "own"; }
std::string cross(const auto& /*a*/, const Array& /*b*/) { return "own"; }
std::string trace(auto&&... /*values*/) { return "own"; }
std::string gradient(const auto& /*y*/, double /*step*/ = 1) { return "own"; }
}  // namespace program

namespace {

Host kron_by_loops(const Host& a, const Host& b) {
  Shape shape = a.shape;
  for (int axis = 0; axis < shape.size(); ++axis) shape[axis] *= b.shape[axis];
  return tabulated(shape, a.dtype, [&](const Place& place) {
    Place block{}, within{};
    for (int axis = 0; axis < shape.size(); ++axis) {
      block[axis] = place[axis] / b.shape[axis];
      within[axis] = place[axis] % b.shape[axis];
    }
    return a[block] * b[within];
  });
}

/// Of [n, 3] and [n or 1, 3].
Host cross_by_loops(const Host& a, const Host& b) {
  return tabulated(a.shape, a.dtype, [&](const Place& at) {
    const Place next{at[0], (at[1] + 1) % 3}, last{at[0], (at[1] + 2) % 3};
    return rounded(a[next] * b[last] - a[last] * b[next], a.dtype);
  });
}

}  // namespace

TEST_CASE("the named products say what does not fit") {
  const OnPaper scope(paper::gpu);
  const Array a = given({2, 3}), b = given({4, 3}), column = given({2, 1});
  CHECK_MISFIT(tensordot(a, b, 1),
               "tensordot: cannot multiply [2, 3] by [4, 3]: the sizes 3 and 4 of the axes 1 and 0 differ.");
  CHECK_MISFIT(tensordot(a, b, 3),
               "tensordot: cannot multiply [2, 3] by [4, 3]: they do not both have 3 axes to sum over.");
  CHECK_MISFIT(tensordot(a, b, {0, 1}, 1), "tensordot: cannot multiply [2, 3] by [4, 3]: the lists name 2 and 1 axes.");
  CHECK_THROWS_AS(tensordot(a, b, -1), ShapeError);
  CHECK_THROWS_AS(tensordot(a, column), ShapeError);
  CHECK_THROWS_AS(tensordot(a, a, {0, 0}, {0, 1}), ShapeError);
  CHECK_MISFIT(vecdot(a, b), "vecdot: cannot multiply [2, 3] by [4, 3]: the batch sizes 2 and 4 differ.");
  CHECK_MISFIT(vecdot(a, column), "vecdot: cannot multiply [2, 3] by [2, 1]: the sizes 3 and 1 of axis -1 differ.");
  CHECK_THROWS_AS(vecdot(a, given({3}), -2), ShapeError);
  CHECK_MISFIT(cross(a, a, 0), "cross: cannot multiply [2, 3] by [2, 3]: axis 0 has size 2, not 3.");
  CHECK_THROWS_AS(cross(a > 0, a > 0), TypeError);
  CHECK_MISFIT(trace(given({3})), "trace: [3] has fewer than two axes.");
  CHECK_MISFIT(matrix_transpose(given({3})), "matrix_transpose: [3] has fewer than two axes.");
}

TEST_CASE("each named product is one launch") {
  const OnPaper scope(paper::gpu);
  CHECK(launches(tensordot(given({4, 5, 6}), given({5, 6, 7})) + 1) == 1);
  CHECK(launches(vecdot(exp(given({64, 32})), given({64, 32})) + 1) == 1);
  CHECK(launches(outer(given({64}), given({32})) + 1) == 1);
  CHECK(launches(kron(given({4, 5}), given({6, 7})) + 1) == 1);
  CHECK(launches(cross(given({64, 3}), given({3})) + 1) == 1);
  CHECK(launches(trace(given({8, 16, 16})) + 1) == 1);
}

TEST_CASE("tensordot, vecdot and outer") {
  const auto check = [](const Array& found, const std::string& subscripts, const Hosts& operands) {
    INFO(subscripts);
    CHECK(difference(found, by_loops(subscripts, operands, f32), any_zero) == "");
  };
  const Host a = with_nan(small({3, 2, 2})), b = small({2, 2, 5}), row = small({2}), none = small({0, 2});
  const Array x = upload(a), y = upload(b);
  check(tensordot(x, y), "ijk,jkl->il", {a, b});
  check(tensordot(strided(a), y, {-1, 1}, {0, 1}), "ijk,kjl->il", {a, b});
  check(tensordot(upload(row), y, 0), "i,jkl->ijkl", {row, b});
  check(tensordot(upload(none), upload(none), 0, 0), "ij,ik->jk", {none, none});

  check(vecdot(x, strided(a), 1), "ijk,ijk->ik", {a, a});
  check(vecdot(x, upload(row)), "ijk,k->ij", {a, row});
  check(vecdot(upload(none), upload(none), -2), "ij,ij->j", {none, none});

  check(outer(strided(a), upload(row)), "i,j->ij", {host::reshape(a, {12}), row});
  CHECK(outer(upload(none), x).shape() == Shape{0, 12});
  CHECK(outer(2, zeros({3}, f16)).dtype() == f16);
}

TEST_CASE("kron") {
  const Host a = with_nan(small({2, 3})), b = small({2, 4, 2});
  CHECK(difference(kron(strided(a), upload(b)), kron_by_loops(host::reshape(a, {1, 2, 3}), b)) == "");
  CHECK(kron(upload(b), upload(a)).shape() == Shape{2, 8, 6});
  CHECK(kron(zeros({0, 2}), upload(a)).shape() == Shape{0, 6});
  CHECK(kron(upload(a), zeros({0, 2})).shape() == Shape{0, 6});
  CHECK(kron(2, ones({2})).to_vector<float>() == std::vector<float>{2, 2});
}

TEST_CASE("kron of two arrays of 8 axes") {
  const Host a = small({2, 2, 2, 2, 2, 1, 1, 2}), b = small({2, 2, 2, 2, 2, 1, 2, 1}, f32, 2);
  CHECK(difference(kron(upload(a), upload(b)), kron_by_loops(a, b)) == "");
}

TEST_CASE("cross") {
  const Host a = with_nan(small({4, 3})), b = small({1, 3});
  const Host expected = cross_by_loops(a, b);
  CHECK(difference(cross(upload(a), upload(b)(0)), expected) == "");
  CHECK(difference(cross(transpose(upload(a)), upload(b)(0), 0), host::transpose(expected, {1, 0})) == "");
  CHECK(cross(zeros({0, 3}), upload(b)).shape() == Shape{0, 3});
  // The two products overflow f16, and their difference does not.
  const Host c{{1, 3}, f16, {300, 301, 302}}, d{{1, 3}, f16, {303, 305, 304}};
  CHECK(difference(cross(upload(c), upload(d)), cross_by_loops(c, d)) == "");
}

TEST_CASE("trace and matrix_transpose take the last two axes") {
  const Host x = with_nan(small({2, 3, 4}));
  for (const int offset : {0, 1, -1, 4}) {
    const Host expected = tabulated({2}, f32, [&](const Place& at) {
      Real total = 0;
      for (int row = std::max(-offset, 0); row < 3 && row + offset < 4; ++row) total += x[{at[0], row, row + offset}];
      return total;
    });
    CHECK(difference(trace(strided(x), offset), expected, any_zero) == "");
  }
  CHECK(trace(zeros({0, 2, 2})).shape() == Shape{0});
  CHECK(trace(eye(2, i8)).dtype() == i64);
  CHECK(difference(matrix_transpose(upload(x)), host::transpose(x, {0, 2, 1})) == "");
}

TEST_CASE("a program's own function of the same name is preferred") {
  using namespace program;
  const Array x = ones({3, 3});
  CHECK(outer(x, 2) == "own");
  CHECK(kron(x, x) == "own");
  CHECK(cross(x, x(0)) == "own");
  CHECK(trace(x) == "own");
  CHECK(gradient(x) == "own");
  CHECK(gradient(x, 2) == "own");
}

TEST_CASE("the functions that yield take whatever converts to an array") {
  const Array x = ones({3, 3});
  CHECK(outer({2}, std::cref(x)).shape() == Shape{1, 9});
  CHECK(cross({x}, x(0)).shape() == Shape{3, 3});
  CHECK(gradient(std::cref(x), 0.5, 1).shape() == Shape{3, 3});
}

TEST_CASE("the gradients of the named products agree with finite differences") {
  if (!current_device().features().f64) return skip("the device has no f64");
  // Every operand is made of x, so that one gradient covers them all.
  const Array x = upload(small({3, 3}, f64));
  const std::map<std::string, Mapping> mappings{
      {"tensordot", [](const Array& at) { return tensordot(at, at, 1); }},
      {"vecdot", [](const Array& at) { return vecdot(at, matrix_transpose(at)); }},
      {"outer", [](const Array& at) { return outer(at, at); }},
      {"kron", [](const Array& at) { return kron(at, at); }},
      {"cross", [](const Array& at) { return cross(at, matrix_transpose(at)); }},
      {"trace", [](const Array& at) { return trace(at, 1); }},
  };
  for (const auto& [name, f] : mappings) {
    INFO(name);
    CHECK(gradient_error(f, x) < 1e-6);
  }
}
