// einsum, against host loops, finite differences, and plans on paper.
#include <functional>
#include <map>
#include <numeric>
#include <random>

#include "../../support/catch.hpp"
#include "../../support/host.hpp"
#include "../../support/paper.hpp"
#include "../../support/slopes.hpp"
#include "contractions.hpp"

using namespace kiln;
using namespace kiln::test;
using namespace kiln::test::contractions;

namespace {

Hosts small_ones(const std::vector<Shape>& shapes, DType dtype = f32) {
  Hosts hosts;
  for (const Shape& shape : shapes) hosts.push_back(small(shape, dtype, hosts.size()));
  return hosts;
}

Arrays uploaded(const Hosts& hosts) {
  Arrays arrays;
  for (const Host& x : hosts) arrays.push_back(upload(x));
  return arrays;
}

void check_einsum(const std::string& subscripts, const std::string& spelled_out, const Hosts& operands,
                  DType dtype = f32) {
  INFO(subscripts);
  CHECK(difference(einsum(subscripts, uploaded(operands)), by_loops(spelled_out, operands, dtype), any_zero) == "");
}

void check_einsum(const std::string& subscripts, const std::vector<Shape>& shapes) {
  check_einsum(subscripts, subscripts, small_ones(shapes));
}

Arrays all_given(const std::vector<Shape>& shapes, DType dtype = f32) {
  Arrays arrays;
  for (const Shape& shape : shapes) arrays.push_back(given(shape, dtype));
  return arrays;
}

/// The multiply-adds of the matrix products behind `result`.
int64_t work_of(const Array& result) {
  int64_t work = 0;
  for (const detail::Value& value : graph_for({result}).values) {
    if (value.kind == detail::Kind::product) work += value.size * value.contraction().a[-1];
  }
  return work;
}

struct RandomCase {
  std::string subscripts, spelled_out;
  Hosts hosts;
  Arrays arrays;
};

/// With `...`, diagonals, sizes of 1 and 0, and operands that are views.
RandomCase random_case(unsigned seed, DType dtype) {
  std::mt19937 generator(seed);
  const auto below = [&](size_t bound) { return generator() % bound; };
  std::string letters = "abcYZ", spelled_out, subscripts;
  const std::string unnamed = std::string("01").substr(below(3));
  std::map<char, int64_t> sizes;
  for (const char label : letters + unnamed) sizes[label] = below(60) == 0 ? 0 : 2 + below(3);

  Hosts hosts;
  Arrays arrays;
  for (size_t left = 1 + below(4); left > 0; --left) {
    std::string labels;
    for (size_t count = below(4); count > 0; --count) labels += letters[below(letters.size())];
    std::string text = labels;
    if (below(2) == 0) {
      const size_t at = below(labels.size() + 1);
      labels.insert(at, unnamed.substr(below(unnamed.size() + 1)));
      text.insert(at, "...");
    }
    const char broadcast = (letters + unnamed + "   ")[below(letters.size() + unnamed.size() + 3)];
    Shape shape;
    for (const char label : labels) shape.push_back(label == broadcast ? 1 : sizes[label]);
    hosts.push_back(small(shape, dtype, generator()));
    arrays.push_back(below(4) == 0 ? strided(hosts.back()) : upload(hosts.back()));
    spelled_out += labels + (left > 1 ? "," : "");
    subscripts += text + (left > 1 ? ", " : "");
  }

  const auto uses = [&](char label) { return std::ranges::count(spelled_out, label); };
  std::string dots = unnamed;
  std::erase_if(dots, [&](char label) { return uses(label) == 0; });
  if (below(4) == 0) {
    std::erase_if(letters, [&](char label) { return uses(label) != 1; });
    std::ranges::sort(letters);
    letters.insert(0, dots);
  } else {
    std::erase_if(letters, [&](char label) { return uses(label) == 0 || below(3) == 0; });
    for (size_t k = 1; k < letters.size(); ++k) std::swap(letters[k], letters[below(k + 1)]);
    const size_t at = below(letters.size() + 1);
    subscripts += " -> " + std::string(letters).insert(at, "...");
    letters.insert(at, dots);
  }
  return {subscripts, spelled_out + "->" + letters, hosts, arrays};
}

void check_random(unsigned seed) {
  const DType dtype = std::array{f32, f16, i32, f32, bf16, u8, f32, boolean}[seed % 8];
  const RandomCase made = random_case(seed, dtype);
  INFO("seed " << seed << ": " << made.subscripts);
  CHECK(difference(einsum(made.subscripts, made.arrays), by_loops(made.spelled_out, made.hosts, dtype), any_zero) ==
        "");
}

}  // namespace

TEST_CASE("einsum reads NumPy's notation") {
  const Hosts matrices = small_ones({{3, 4}, {4, 5}});
  check_einsum("ij,jk->ik", "ij,jk->ik", matrices);
  check_einsum(" i j , j k -> i k ", "ij,jk->ik", matrices);
  check_einsum("ij,jk", "ij,jk->ik", matrices);
  check_einsum("aj,jB", "aj,jB->Ba", matrices);
  check_einsum("aA,Ab->ab...", "ij,jk->ik", matrices);
  check_einsum("...j,jk", "ij,jk->ik", matrices);
  check_einsum("...ij,...jk", "01ij,1jk->01ik", small_ones({{2, 1, 3, 4}, {3, 4, 5}}));
  check_einsum("i...i", "i0i->0", small_ones({{3, 2, 3}}));
  check_einsum("iji->ji", {{3, 2, 3}});
  check_einsum("ij,ij->i", {{3, 1}, {3, 4}});
  check_einsum("i,j,->ji", {{3}, {4}, {}});
  check_einsum("ij,jk,kl->il", {{3, 4}, {4, 5}, {5, 3}});
  CHECK(einsum("", {2.5}).item<float>() == 2.5);
}

TEST_CASE("einsum of empty, NaN and strided operands") {
  const Host a = with_nan(small({3, 4})), b = small({4, 5});
  check_einsum("ij,jk->ik", "ij,jk->ik", {a, b});
  CHECK(difference(einsum("ij,jk", {strided(a), strided(b)}), by_loops("ij,jk->ik", {a, b}, f32), any_zero) == "");
  check_einsum("ij,jk->ik", {{3, 0}, {0, 4}});
  check_einsum("ij,jk->ik", {{0, 3}, {3, 4}});
  check_einsum("ij,ij->ij", {{1, 3}, {0, 3}});
  // A sum of no terms is 0 whatever the other factors are.
  check_einsum("ij,k->ij", "ij,k->ij", {a, small({0})});
}

TEST_CASE("einsum promotes as matmul and * do") {
  const OnPaper scope(paper::gpu);
  for (const DType left : all_dtypes) {
    const Array a = given({2, 2}, left);
    CHECK(einsum("ij->", {a}).dtype() == left);
    CHECK(einsum("ij,", {a, 2}).dtype() == (a * 2).dtype());
    CHECK(einsum(",ij", {0.5, a}).dtype() == (a * 0.5).dtype());
    for (const DType right : {boolean, u8, f16, bf16, f64}) {
      const Array b = given({2, 2}, right);
      for (const char* subscripts : {"ij,jk", "ij,ij", "ij,kl"})
        CHECK(einsum(subscripts, {a, b}).dtype() == matmul(a, b).dtype());
    }
  }
  CHECK(contains(message_of<TypeError>([] { einsum("i,i", {given({2}, u64), given({2}, i8)}); }), "einsum"));
  CHECK(contains(message_of<TypeError>([] { einsum("i,", {given({2}, u8), 300}); }), "einsum: u8 cannot hold 300"));
}

TEST_CASE("f16 is rounded once, integers wrap, and booleans ask whether any term holds") {
  // Neither 2049 nor 300 * 300 is an f16.
  const Array ones_and_more = array({2048, 1, 300, 0}, {2, 2}, f16), weights = array({1, 1, 300, 0}, {2, 2}, f16);
  const Host a = download(ones_and_more), b = download(weights);
  check_einsum("ij,kj,ik->", "ij,kj,ik->", {a, b, {{2, 2}, f16, {3, 0, 0, -0.0625}}}, f16);
  CHECK(einsum("ij,ij,->", {ones_and_more, weights, 0.25}).item<float>() == rounded((2049 + 90000) * 0.25, f16));
  check_einsum("i,i", "i,i->", {{{2}, i8, {100, 100}}, {{2}, i8, {3, 4}}}, i8);
  check_einsum("ij->i", "ij->i", {{{2, 2}, boolean, {1, 1, 0, 0}}}, boolean);
}

TEST_CASE("a pair is one launch") {
  const OnPaper scope(paper::gpu);
  const auto launches_of = [](const char* subscripts, const std::vector<Shape>& shapes, DType dtype = f32) {
    return launches(tanh(einsum(subscripts, all_given(shapes, dtype))));
  };
  CHECK(launches_of("bhqd,bhkd->bhqk", {{2, 4, 64, 32}, {2, 4, 48, 32}}) == 1);
  CHECK(launches_of("bhqd,bhkd->bhqk", {{2, 4, 64, 32}, {2, 4, 48, 32}}, f16) == 1);
  CHECK(launches_of("bqhd,bkhd->bhqk", {{2, 64, 4, 32}, {2, 48, 4, 32}}) == 1);
  CHECK(launches_of("bhqd,hde->bhqe", {{2, 4, 64, 32}, {4, 32, 48}}) == 1);
  CHECK(launches_of("ij,jk->ki", {{64, 32}, {32, 48}}) == 1);
  CHECK(launches_of("ij,bjk->bik", {{64, 32}, {5, 32, 48}}) == 1);
  CHECK(launches_of("abcd,cdef->abef", {{4, 5, 6, 7}, {6, 7, 8, 9}}) == 1);
  CHECK(launches_of("bjk,j->bk", {{5, 32, 48}, {32}}) == 1);
  CHECK(launches_of("ij,jk,->ik", {{64, 32}, {32, 48}, {}}) == 1);
  CHECK(launches_of("ij,ij->j", {{64, 32}, {64, 32}}) == 1);
  CHECK(launches_of("ij,kj->jki", {{64, 32}, {48, 32}}) == 1);
  CHECK(work_of(einsum("ij,kj->jki", all_given({{64, 32}, {48, 32}}))) == 0);
}

TEST_CASE("a large operand is not broadcast over a batch, which its gradient would pay for") {
  const OnPaper scope(paper::gpu);
  const auto loss = [](const Arrays& at) { return sum(square(einsum("ij,bjk->bik", at))); };
  const detail::Plan plan = plan_for(value_and_grad(loss, all_given({{1024, 1024}, {256, 1024, 4}})).grads);
  CHECK(std::ranges::max(plan.buffer_bytes) <= 32 << 20);
}

TEST_CASE("three or more operands are multiplied in a cheap order") {
  const OnPaper scope(paper::gpu);
  const auto work = [](const std::string& subscripts, const std::vector<Shape>& shapes) {
    return work_of(einsum(subscripts, all_given(shapes)));
  };
  CHECK(work("ij,jk,kl->il", {{1000, 1000}, {1000, 1000}, {1000, 2}}) == 4'000'000);
  CHECK(work("ij,jk,kl->il", {{2, 1000}, {1000, 1000}, {1000, 1000}}) == 4'000'000);
  CHECK(work("ij,kl,jk->il", {{2, 1000}, {1000, 1000}, {1000, 1000}}) == 4'000'000);
  // The textbook's chain, whose best order takes 15,125 multiplications.
  CHECK(work("ab,bc,cd,de,ef,fg->ag", {{30, 35}, {35, 15}, {15, 5}, {5, 10}, {10, 20}, {20, 25}}) == 15'125);
  // A change of basis takes n^5 four times, not n^8.
  const Shape basis{10, 10};
  CHECK(work("pi,qj,ijkl,rk,sl->pqrs", {basis, basis, {10, 10, 10, 10}, basis, basis}) == 400'000);

  // Too many to try all orders: 24 matrices and then a vector.
  std::string chain;
  for (char letter = 'a'; letter < 'y'; ++letter) chain += {letter, static_cast<char>(letter + 1), ','};
  std::vector<Shape> shapes(24, {100, 100});
  shapes.push_back({100});
  CHECK(work(chain + "y->a", shapes) == 240'000);
}

TEST_CASE("what lies between the operands and the result may have more than 8 axes") {
  const Shape eight{2, 2, 2, 2, 2, 2, 2, 2};
  // Each pair of these leaves ten labels, which the third takes in another order.
  check_einsum("adAbeBcf,gaChbDic,dgEehFfi->EACFBD", {eight, eight, eight});
  const OnPaper scope(paper::gpu);
  CHECK(einsum("abcdefgh,abcdefgi->abcdefgi", all_given({eight, eight})).shape() == eight);
  CHECK(einsum("abcdefgh,abcdefhi->abcdefgi", all_given({eight, eight})).shape() == eight);
}

TEST_CASE("a mistake in the subscripts names the letter and the shapes") {
  const OnPaper scope(paper::gpu);
  const auto reason = [](const std::string& subscripts, const std::vector<Shape>& shapes) {
    const std::string message = message_of<ShapeError>([&] { einsum(subscripts, all_given(shapes)); });
    return message.substr(message.find("]: ") + 3);
  };
  CHECK_MISFIT(einsum("ij,jk", all_given({{2, 3}, {4, 5}})),
               "einsum: cannot apply \"ij,jk\" to [2, 3] and [4, 5]: 'j' is 3 in [2, 3], but 4 in [4, 5].");
  CHECK_MISFIT(einsum("", {}), "einsum: cannot apply \"\" to nothing: it is for 1 operand, not 0.");
  CHECK(reason("i,i,i", {{2}, {1}, {0}}) == "'i' is 2 in [2], but 0 in [0].");
  CHECK(reason("ii", {{1, 3}}) == "'i' is both 1 and 3 in [1, 3].");
  CHECK(reason("...i,...i", {{2, 3}, {4, 3}}) == "an axis of '...' is 2 in [2, 3], but 4 in [4, 3].");
  CHECK(reason("i,j", {{2}}) == "it is for 2 operands, not 1.");
  CHECK(reason("i", {{2, 3}}) == "\"i\" names 1 axis, but [2, 3] has 2.");
  CHECK(reason("ij...", {{2}}) == "\"ij...\" names 2 axes, but [2] has 1.");
  CHECK(reason("i->j", {{2}}) == "the result's 'j' is in no operand.");
  CHECK(reason("i->ii", {{2}}) == "the result has 'i' twice.");
  CHECK(contains(reason("...i->i", {{2, 3}}), "the result has no '...'"));
  CHECK(reason("i..", {{2}}) == "a '.' in \"i..\" is not part of '...'.");
  CHECK(reason("...i...", {{2}}) == "\"...i...\" has '...' twice.");
  CHECK(reason("i1", {{2, 3}}) == "'1' in \"i1\" is not a letter from a to z or A to Z.");
  CHECK(contains(reason("i->i->i", {{2}}), "'-' in \"i->i\""));
  CHECK(contains(reason("i\xCE\xB1", {{2, 3}}), "'\xCE\xB1' in"));
  CHECK_MISFIT(
      einsum("abcde,fghi", all_given({{1, 1, 1, 1, 1}, {1, 1, 1, 1}})),
      "einsum: the result for [1, 1, 1, 1, 1] and [1, 1, 1, 1] would have 9 axes, but an array has at most 8.");
  const Array vast = given({int64_t{1} << 40});
  CHECK(contains(message_of<ShapeError>([&] { einsum("i,j", {vast, vast}); }), "2^56"));
  CHECK(contains(message_of<ShapeError>([&] { outer(vast, vast); }), "outer: "));
  CHECK(contains(message_of<ShapeError>([&] { kron(vast, vast); }), "kron: "));
}

TEST_CASE("gradients agree with finite differences") {
  if (!current_device().features().f64) return skip("the device has no f64");
  const auto f = [](const Array& at) { return einsum("ij,kj,kk->ki", {at, at, at}); };
  CHECK(gradient_error(f, upload(small({3, 3}, f64))) < 1e-6);
}

TEST_CASE("random subscripts agree with host loops") {
  for (unsigned seed = 0; seed < 2; ++seed) check_random(seed);
}

TEST_CASE("many random subscripts agree with host loops", "[large]") {
  for (unsigned seed = 2; seed < 300; ++seed) check_random(seed);
}

TEST_CASE("the gradients of random subscripts agree with finite differences", "[large]") {
  if (!current_device().features().f64) return skip("the device has no f64");
  for (unsigned seed = 1000; seed < 1060; ++seed) {
    const RandomCase made = random_case(seed, f64);
    const size_t chosen = seed % made.arrays.size();
    const auto f = [&](const Array& x) {
      Arrays operands = made.arrays;
      operands[chosen] = x;
      return einsum(made.subscripts, operands);
    };
    INFO("seed " << seed << ": " << made.subscripts);
    CHECK(gradient_error(f, upload(made.hosts[chosen])) < 1e-4);
  }
}
