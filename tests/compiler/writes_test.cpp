// What writes to regions cost, in launches, copies and bytes, and the algebra that this rests on.
// Needs no device.
#include <compiler/graph/region.hpp>
#include <compiler/plan/explain.hpp>
#include <set>

#include "../support/catch.hpp"
#include "../support/paper.hpp"
#include "random/census.hpp"
#include "random/writes.hpp"

using namespace kiln;
using namespace kiln::test;
using detail::Layout;

namespace {

struct Cost {
  int64_t launches = 0, copies = 0, moved = 0, allocated = 0;
};

Cost cost_of(const Arrays& outputs) {
  const detail::Plan plan = plan_for(outputs);
  UNSCOPED_INFO(detail::plan_as_text(plan).substr(0, 4000));
  Cost cost;
  for (const detail::Command& command : plan.commands) {
    ++(command.kernel < 0 ? cost.copies : cost.launches);
    cost.moved += command.bytes;
  }
  for (const int64_t bytes : plan.buffer_bytes) cost.allocated += bytes;
  return cost;
}

void check_one_launch(const Arrays& outputs, int64_t allocated, int64_t most_moved) {
  const Cost cost = cost_of(outputs);
  CHECK(cost.launches == 1);
  CHECK(cost.copies == 0);
  CHECK(cost.allocated == allocated);
  CHECK(cost.moved <= most_moved);
}

constexpr int64_t side = 512, row_bytes = 4 * side, all_bytes = side * row_bytes;

template <class Write>
Array written(Write write) {
  Array a = given({side, side});
  write(a);
  return a;
}

void relax(Array& p, const Array& source) {
  const Index in = range(1, -1), low = range(0, -2), high = range(2, _);
  p.at(in, in) = 0.25 * (p(low, in) + p(high, in) + p(in, low) + p(in, high) - source);
  p.at(_, -1) = p(_, -2);
  p.at(0) = p(1);
  p.at(_, 0) = p(_, 1);
  p.at(-1) = 0;
}

std::vector<int64_t> elements_of(const Layout& layout) {
  std::vector<int64_t> elements{layout.offset};
  for (const Layout::Axis axis : layout.axes()) {
    for (const int64_t first : std::exchange(elements, {})) {
      for (int64_t k = 0; k < axis.size; ++k) elements.push_back(first + k * axis.stride);
    }
  }
  return elements;
}

/// A slice of an array of [4, 5, 6], perhaps transposed, reversed or broadcast.
Layout any_slice(std::mt19937& random) {
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % static_cast<uint64_t>(bound)); };
  std::array<Layout::Axis, 3> axes{{{4, 30}, {5, 6}, {6, 1}}};
  if (below(4) == 0) std::swap(axes[below(2)], axes[2]);
  Layout layout;
  for (const Layout::Axis axis : axes) {
    const int64_t first = below(2) * below(axis.size), step = below(8) == 0 ? 2 : 1;
    const int64_t most = (axis.size - 1 - first) / step + 1, count = most - below(2) * below(most);
    const int64_t direction = below(8) == 0 ? -below(2) : 1;
    layout.offset += (first + (direction < 0 ? (count - 1) * step : 0)) * axis.stride;
    layout.append({count, direction * step * axis.stride});
  }
  return layout;
}

}  // namespace

TEST_CASE("overlap parts the positions of a layout as their elements say") {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int known = 0, wrong = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const Layout a = any_slice(random), b = any_slice(random);
    const auto both = overlap(a, b);
    if (!both) continue;
    ++known;
    const std::vector<int64_t> own = elements_of(a), other = elements_of(b);
    std::vector<int64_t> seen, partners;
    if (both->common) seen = elements_of(both->common->here), partners = elements_of(both->common->there);
    for (size_t k = 0; k < seen.size(); ++k) wrong += own.at(seen[k]) == other.at(partners.at(k)) ? 0 : 1;
    for (const Layout& part : both->rest) {
      for (const int64_t position : elements_of(part)) {
        wrong += std::ranges::count(other, own.at(position)) == 0 ? 0 : 1;
        seen.push_back(position);
      }
    }
    std::ranges::sort(seen);
    wrong += seen == elements_of(Layout::identity(a.size())) ? 0 : 1;
  }
  CHECK(wrong == 0);
  CHECK(known > 1200);
}

TEST_CASE("a write to an array that nothing else needs costs its region") {
  const OnPaper device(GENERATE(from_range(paper::all)));
  const Array x = given({side}), w = given({side, side}), few = given({side, 8});
  const auto check = [](const auto& write, int64_t rows) { check_one_launch({written(write)}, 0, rows * row_bytes); };
  check([&](Array& a) { a.at(7) += x; }, 3);
  check([&](Array& a) { a.at(_, 7) = tanh(a(_, 7)) * a(_, 8); }, 3);
  check([&](Array& a) { a.at(7) = tanh(a(6)); }, 2);
  check([&](Array& a) { a.at(range(0, _, 2), 0) -= a(range(1, _, 2), 0); }, 2);
  check([&](Array& a) { a.at(range(8, 16)) /= sum(a(range(8, 16)), 1, keepdims); }, 16);
  check([&](Array& a) { a.at(7) = tanh(matmul(a(6, range(0, 8)), w(range(0, 8)))); }, 10);
  check([&](Array& a) { a.at(range(8, _)) -= matmul(few(range(8, _)), a(range(0, 8))); }, 2 * side + 16);
}

TEST_CASE("a concatenation that is written to an array is not stored first") {
  const OnPaper device(GENERATE(from_range(paper::all)));
  const Array x = given({side / 2});
  check_one_launch({written([&](Array& a) { a.at(7) = concat({exp(x), -x}); })}, 0, 2 * row_bytes);
}

TEST_CASE("a write that reads what it replaces saves the least that will do") {
  const OnPaper device(GENERATE(paper::h100, paper::cpu));
  const Cost shift =
      cost_of({written([](Array& a) { a.at(7, range(1, _)) = a(7, range(0, -1)) + a(7, range(1, _)); })});
  CHECK(shift.launches == 2);
  CHECK(shift.moved <= 5 * row_bytes);

  const Index rest = range(257, _), with_pivot = range(256, _);
  const Cost elimination = cost_of({written(
      [&](Array& a) { a.at(rest, with_pivot) -= a(rest, range(256, 257)) / a(256, 256) * a(256, with_pivot); })});
  CHECK(elimination.copies == 0);
  CHECK(elimination.allocated <= row_bytes);
}

TEST_CASE("a small value with a name is stored, so that the array behind it need not be copied") {
  const OnPaper device(GENERATE(from_range(paper::all)));
  const Array a = given({side, side}), b = given({side, side});
  Array c = given({side, side}), d = given({side, side});
  const Array pivot = b(5) - a(5) * c(4);
  c.at(5) /= pivot;
  d.at(5) = (d(5) - a(5) * d(4)) / pivot;
  check_one_launch({c, d}, row_bytes, 10 * row_bytes);

  Array e = given({side, side});
  const Array row = e(3);
  e.at(3) = row * 2;
  check_one_launch({e}, row_bytes, 3 * row_bytes);
}

TEST_CASE("a write to an array that is still needed takes the rest along") {
  const OnPaper device(GENERATE(from_range(paper::all)));
  const Array before = given({side, side});
  Array after = before;
  after.at(7) += 1;
  check_one_launch({after}, all_bytes, 2 * all_bytes);
}

TEST_CASE("an interior and its edges are one launch") {
  const OnPaper device(GENERATE(from_range(paper::all)));
  const Array source = given({side - 2, side - 2});
  check_one_launch({written([&](Array& p) { relax(p, source); })}, all_bytes, 4 * all_bytes);
  const auto framed = [&](Array& a) {
    a.at(range(1, -1), range(1, -1)) += source;
    a.at(0) = 0, a.at(_, 0) = 0, a.at(_, -1) = 0, a.at(-1) = 1;
  };
  check_one_launch({written(framed)}, 0, 3 * all_bytes);

  Array fresh = zeros({side, side});
  fresh.at(range(1, -1), range(1, -1)) = source * 2;
  fresh.at(-1) = 1;
  check_one_launch({fresh}, all_bytes, 2 * all_bytes);

  const Cost steps = cost_of({written([&](Array& p) {
    for (int step = 0; step < 20; ++step) relax(p, given(source.shape()));  // like steps would share a time tile
  })});
  CHECK(steps.launches == 20);
  CHECK(steps.copies == 0);
  CHECK(steps.allocated <= 2 * all_bytes);
}

TEST_CASE("the launch of a grid's pieces is given each buffer once") {
  const OnPaper device(paper::h100);
  const detail::Plan plan = plan_for({written([](Array& p) { relax(p, given({side - 2, side - 2})); })});
  REQUIRE(plan.commands.size() == 1);
  const auto buffers =
      std::ranges::count(plan.commands[0].arguments, detail::PlanArgument::Kind::buffer, &detail::PlanArgument::kind);
  CHECK(buffers == 3);
}

TEST_CASE("a loop that fills rows, and its gradient, move bytes in proportion to the rows") {
  const OnPaper device(GENERATE(paper::h100, paper::cpu));
  const bool by_product = GENERATE(false, true);
  const DType dtype = GENERATE(f32, bf16);
  constexpr int64_t rows = 128, width = 64;
  const int64_t bytes = width * size_of(dtype), step_bytes = bytes * (by_product ? width + 2 : 3);
  const auto filled = [&](Array x, const Array& w) {
    for (int i = 1; i < rows; ++i) x.at(i) = tanh(by_product ? matmul(x(i - 1), w) : x(i - 1) * w(0));
    return x;
  };
  const Array w = given({width, width}, dtype);
  const Array x = filled(given({rows, width}, dtype), w);
  const Cost forward = cost_of({x});
  CHECK(forward.launches < rows);
  CHECK(forward.copies == 0);
  CHECK(forward.allocated == 0);
  CHECK(forward.moved <= rows * step_bytes);

  const auto loss = [&](const Arrays& at) { return sum(square(filled(at[0], at[1]))); };
  const auto [value, gradients] = value_and_grad(loss, {given({rows, width}, dtype), w});
  for (const Arrays& outputs : {gradients, Arrays{value}}) {  // the other is still wanted
    const Cost backward = cost_of(outputs);
    CHECK(backward.copies == 0);
    CHECK(backward.moved <= rows * (2 * step_bytes + 40 * bytes));
  }
}

TEST_CASE("every pass leaves a sound form of random writes") {
  const auto [first, end] = chosen_seeds().value_or(std::pair{1U, 301U});
  std::multiset<std::string_view> seen;
  for (unsigned seed = first; seed < end; ++seed) {
    INFO("seed " << seed);
    const OnPaper device(paper::all[seed % paper::all.size()]);
    const RandomWrites writes(seed, [](const auto&, const Shape& shape) { return given(shape, u32); });
    Forms forms;
    REQUIRE_NOTHROW(forms = forms_for(writes.results, {.fusion = seed % 23 != 0, .sparing = seed % 11 == 0}));
    seen.insert(forms.passes.begin(), forms.passes.end());
    for (const detail::Section& section : forms.sections) seen.insert(section.reason);
  }
  for (const std::string_view what : {"merge_writes", "it saves what is about to be overwritten",
                                      "it reads the part of an array that it will replace"}) {
    INFO(what);
    CHECK((chosen_seeds() || seen.count(what) >= 10));
  }
}
