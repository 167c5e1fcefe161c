// A call that is made again from a list must give the nodes that its function would.
#include <fmt/format.h>

#include <functional>
#include <kiln/kiln.hpp>
#include <map>
#include <memory>
#include <runtime/eval/evaluate.hpp>
#include <string>
#include <thread>
#include <vector>

#include "../../support/catch.hpp"

using namespace kiln;

namespace {

using Call = std::function<Arrays()>;

/// Every field of the nodes behind some arrays, but for what tells one call from the next.
class Portrait {
 public:
  explicit Portrait(const Call& call) : start_(detail::Node::last_serial) {
    const Arrays results = call();
    for (const Array& result : results) text += fmt::format("result {}\n", add(*result.detail_node().get()));
    text += fmt::format("{} nodes\n", detail::Node::last_serial - start_);
  }

  std::string text;

 private:
  size_t add(const detail::Node& node) {
    if (const auto found = places_.find(&node); found != places_.end()) return found->second;
    std::string line =
        node.serial > start_ ? fmt::format("{}:", node.serial - start_) : fmt::format("{}", fmt::ptr(&node));
    for (const detail::NodeRef& input : node.inputs()) line += fmt::format(" {}", add(*input.get()));
    text += fmt::format("{} is {:x} {} {:x}, pending {}, held {}, {} {} {} {}\n", line, node.recipe->digest.low,
                        to_string(node.shape()), node.bits, node.pending.load(), node.references.load(),
                        node.loose.load(), node.rule() != nullptr, node.traces.latest != 0, node.traces.slots);
    return places_.emplace(&node, places_.size()).first->second;
  }

  uint64_t start_;
  std::map<const detail::Node*, size_t> places_;
};

/// A new thread remembers nothing.
std::string composed_afresh(const Call& call) {
  std::string text;
  std::thread([&, serial = detail::Node::last_serial] {
    detail::Node::last_serial = serial;  // above those of the inputs
    text = Portrait(call).text;
  }).join();
  return text;
}

/// The calls take turns, so that one which is taken for another shows.
void check_repeats(const std::vector<Call>& calls) {
  std::vector<std::string> expected;
  for (const Call& call : calls) expected.push_back(composed_afresh(call));
  for (int round = 0; round < 6; ++round) {
    for (size_t k = 0; k < calls.size(); ++k) {
      CAPTURE(round, k);
      REQUIRE(Portrait(calls[k]).text == expected[k]);
    }
  }
}

Array data(const Shape& shape, DType dtype = f32) {
  return array(std::vector<int>(static_cast<size_t>(shape.elements()), 1), shape, dtype);
}

Call gradient_of(const std::function<Array(const Arrays&)>& f, const Arrays& at) {
  return [=] { return value_and_grad([&](const Arrays& x) { return sum(f(x)); }, at).grads; };
}

}  // namespace

#define GIVING(...) [&] { return Arrays{__VA_ARGS__}; }

TEST_CASE("a call that comes again gives the same nodes", "[threads]") {
  const Array x = data({4, 4}), y = data({4, 4}), half = data({4, 4}, bf16), row = data({4}), labels = data({4}, i32);
  const Array zero = zeros({4, 4}), one = ones({4, 4});
  check_repeats({GIVING(x + row), GIVING(x - row), GIVING(half * 2), GIVING(half * 2.5), GIVING(half * 1),
                 GIVING(x * zero), GIVING(x * one), GIVING(where(x, x, y)), GIVING(where(x, y, y)),
                 GIVING(where(y, x, 0)), GIVING(clip(x, 0, 1)), GIVING(clip(x, 0, 2))});
  check_repeats({GIVING(sum(x)),
                 GIVING(sum(x, 0)),
                 GIVING(sum(x, 1)),
                 GIVING(sum(x, 1, keepdims)),
                 GIVING(sum(x, std::vector<int>())),
                 GIVING(max(x, 1)),
                 GIVING(argmax(x, 1)),
                 GIVING(argmin(x, 1)),
                 GIVING(mean(x, 1)),
                 GIVING(mean(half, 1)),
                 GIVING(var(x, 1)),
                 GIVING(var(x, 1, Dims::drop, 1)),
                 GIVING(kiln::std(x, 1)),
                 GIVING(norm(x, 1)),
                 GIVING(norm(x, 1, Dims::drop, 3)),
                 GIVING(logsumexp(x, 0)),
                 GIVING(softmax(x, 0)),
                 GIVING(softmax(x, 1)),
                 GIVING(log_softmax(x, 1)),
                 GIVING(take(x, labels, 0)),
                 GIVING(take(x, labels, 1))});
  check_repeats({GIVING(nn::layer_norm(x, {4})), GIVING(nn::layer_norm(x, {4, 4})),
                 GIVING(nn::layer_norm(x, {4}, {.eps = 1})), GIVING(nn::layer_norm(x, {4}, {.weight = row})),
                 GIVING(nn::layer_norm(x, {4}, {.bias = row})), GIVING(nn::rms_norm(x, {4})),
                 GIVING(nn::rms_norm(x, {4}, row, 1)), GIVING(nn::group_norm(x, 2)), GIVING(nn::group_norm(x, 1)),
                 GIVING(nn::gelu(x)), GIVING(nn::gelu(x, nn::Approximate::tanh)), GIVING(nn::silu(x)),
                 GIVING(nn::linear(x, y, row)), GIVING(nn::linear(x, x)), GIVING(nn::cross_entropy(x, labels)),
                 GIVING(nn::cross_entropy(x, labels, {.label_smoothing = 0.1})), GIVING(nn::nll_loss(x, labels))});
}

TEST_CASE("a slice that comes again gives the same nodes", "[threads]") {
  constexpr int64_t far = int64_t{1} << 25;
  const Array x = data({4, 4}), y = data({4, 4}), wide = data({4, 6}), half = data({4, 4}, bf16), rows = data({2}, i32);
  const Array one = ones({4, 4}), two = full({4, 4}, 2), all = broadcast_to(data({1}), {4 * far});
  check_repeats({GIVING(x(1)),
                 GIVING(y(1)),
                 GIVING(wide(1)),
                 GIVING(half(1)),
                 GIVING(one(1)),
                 GIVING(two(1)),
                 GIVING((x + y)(1)),
                 GIVING(x(_, 1)),
                 GIVING(x(1, _)),
                 GIVING(x(-1)),
                 GIVING(x(_)),
                 GIVING(x(rows)),
                 GIVING(x(range(1, 2))),
                 GIVING(x(range(1, _))),
                 GIVING(x(range(_, 1))),
                 GIVING(x(range(0, 0))),
                 GIVING(x(range(_, _, 2))),
                 GIVING(x(range(_, _, -2))),
                 GIVING(x(range(0, _, -2))),
                 GIVING(x(range(_, _, 130))),
                 GIVING(x(newaxis, 1)),
                 GIVING(x(ellipsis, 1)),
                 GIVING(all(range(1, far - 1))),
                 GIVING(all(range(1, 3 * far - 1))),
                 GIVING(all(range(1, -far))),
                 GIVING(all(range(1, _))),
                 gradient_of([](const Arrays& at) { return at[0](range(1, 3)); }, {x})});
}

TEST_CASE("a write or an element-wise operation that comes again gives the same nodes", "[threads]") {
  const Array x = data({4, 4}), row = data({4}), half = data({4}, bf16), one = data({1}), whole = data({4, 4}, i32);
  const Array twos = full({4}, 2), none = data({0}), counts = data({4}, i64);
  const auto written = [](Array target, const Index& where, const Array& value) {
    target.at(where) = value;
    return target;
  };
  const Array placed = written(x, 0, row);
  check_repeats({GIVING(written(x, 1, row)),
                 GIVING(written(x, 2, row)),
                 GIVING(written(x, 1, half)),
                 GIVING(written(x, 1, one)),
                 GIVING(written(x, 1, twos)),
                 GIVING(written(x, 1, 2)),
                 GIVING(written(whole, 1, counts)),
                 GIVING(written(x, _, placed)),
                 GIVING(written(x, range(_, _, -1), x)),
                 GIVING(written(placed, range(0, 0), data({0, 4}))),
                 GIVING(x + x),
                 GIVING(x + placed),
                 GIVING(x < x),
                 GIVING(x + 2),
                 GIVING(x + 3),
                 GIVING(whole + 2),
                 GIVING(whole / whole),
                 GIVING(row + half),
                 GIVING(row * twos),
                 GIVING(none + 2),
                 GIVING(roll(x, 1, 0)),
                 GIVING(roll(x, 1, 1)),
                 GIVING(roll(x, 2, 1)),
                 gradient_of([&](const Arrays& at) { return roll(written(at[0], 1, at[1]), 1, 0) * x; }, {x, row})});
}

TEST_CASE("a backward pass that comes again gives the same nodes", "[threads]") {
  const Array x = data({4, 4}), y = data({4, 4}), row = data({4}), labels = data({4}, i32);
  const auto normed = [](const Arrays& at) { return nn::layer_norm(at[0], {4}, {.weight = at[1]}); };
  const auto second = [&](const Arrays& at) { return gradient_of(normed, at)()[0] * at[1]; };
  check_repeats(
      {GIVING(normed({x, row})), gradient_of(normed, {x, row}), gradient_of(second, {x, row}),
       gradient_of(
           [&](const Arrays& at) {
             return normed({x, at[1]});
           },
           {x, row}),
       gradient_of([&](const Arrays& at) { return at[0] * x * y; }, {x}),
       gradient_of([&](const Arrays& at) { return at[0] * x * x; }, {x}),
       gradient_of([](const Arrays& at) { return at[0] * 2; }, {x}),
       gradient_of([](const Arrays& at) { return at[0] * 3; }, {x}),
       gradient_of([](const Arrays& at) { return at[0] / at[1]; }, {x, y}),
       gradient_of([](const Arrays& at) { return at[1] / at[0]; }, {x, y}),
       gradient_of([](const Arrays& at) { return softmax(at[0], 0); }, {x}),
       gradient_of([](const Arrays& at) { return softmax(at[0], 1); }, {x}),
       gradient_of([](const Arrays& at) { return matmul(at[0], stop_gradient(at[1])); }, {x, y}),
       gradient_of([&](const Arrays& at) { return nn::cross_entropy(take(at[0], labels, 0), labels); }, {x})});
}

TEST_CASE("a call that comes again is not composed again") {
  const Array x = data({4, 4});
  const auto rule_of_result = [&] {
    std::shared_ptr<const detail::Rule> rule;
    const auto loss = [&](const Arrays& at) {
      const Array y = softmax(at[0]);
      rule = y.detail_node()->extras()->rule;
      return sum(y);
    };
    value_and_grad(loss, {x});
    return rule;
  };
  rule_of_result(), rule_of_result();
  const auto third = rule_of_result();
  CHECK(rule_of_result() == third);
}

TEST_CASE("a call that comes again heeds the settings", "[threads]") {
  const Array x = data({4, 4}), row = data({4});
  const Call product = GIVING(matmul(x, x)), layer = GIVING(nn::linear(x, x, row));
  const Call gradient = gradient_of([](const Arrays& at) { return matmul(at[0], at[0]); }, {x});
  const Call narrowed = [&] {
    const Autocast autocast(bf16);
    return Arrays{product()[0], layer()[0]};
  };
  check_repeats({product, layer, gradient, narrowed});
  set_matmul_precision(Precision::tf32);
  check_repeats({product, layer, gradient});
  set_matmul_precision(Precision::f32);
  check_repeats({product, layer, gradient});
  set_product_family(ProductFamily::portable);
  check_repeats({product, layer, gradient});
  set_product_family(ProductFamily::automatic);
}

TEST_CASE("a call that comes again is cut where it was the first time", "[threads]") {
  const Array x = data({4, 4});
  const Call call = GIVING(clip(x, 0, 1));
  check_repeats({call});
  const uint32_t usual = detail::pending_limit;
  set_pending_limit(4);
  const uint64_t before = stats().launches;
  composed_afresh(call);
  const uint64_t launches = stats().launches - before;
  call();
  set_pending_limit(usual);
  CHECK(launches > 0);
  CHECK(stats().launches - before == 2 * launches);
}
