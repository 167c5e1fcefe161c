#include "../../support/catch.hpp"
#include "compiler/base/error.hpp"
#include "compiler/base/format.hpp"

using namespace kiln;
using test::message_of;

TEST_CASE("promotion follows the array API standard") {
  CHECK(detail::promote("add", boolean, u8) == u8);
  CHECK(detail::promote("add", i8, u8) == i16);
  CHECK(detail::promote("add", u32, i16) == i64);
  CHECK(detail::promote("add", i64, f16) == f16);
  CHECK(detail::promote("add", f16, bf16) == f32);
  CHECK(detail::promote("add", f64, f32) == f64);
  CHECK_THROWS_AS(detail::promote("add", u64, i8), TypeError);
}

TEST_CASE("shapes index from both ends, print and broadcast") {
  const Shape shape{size_t{2}, 3};
  CHECK(shape[-1] == 3);
  CHECK(fmt::format("{} {}", shape, bf16) == "[2, 3] bf16");
  CHECK(detail::broadcast_shapes("add", {4, 1, 1}, shape) == Shape{4, 2, 3});
  CHECK(message_of<ShapeError>([&] { detail::broadcast_shapes("add", shape, {4}); }) ==
        "add: cannot broadcast [2, 3] with [4]: the sizes 3 and 4 differ");
  CHECK_THROWS_AS((Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}), ShapeError);
  CHECK_THROWS_AS(detail::check_shape("zeros", {1LL << 40, 1LL << 40}), ShapeError);
}
