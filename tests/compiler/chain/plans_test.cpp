// Which programs become chains, with what sweeps, and in how much memory.
// Needs no device.
#include <compiler/chain/chain.hpp>
#include <kiln/kiln.hpp>

#include "../../support/catch.hpp"
#include "../../support/chains.hpp"
#include "../../support/devices.hpp"
#include "../../support/paper.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using detail::Chain;
using Unit = detail::ChainTile::Unit;

constexpr int64_t middle = int64_t{4} * 16 * 2048 * 2048;

Array head(DType dtype = bf16, int64_t features = 64, int64_t heads = 16) {
  return given({4, heads, 2048, features}, dtype);
}
Arrays heads(DType dtype = bf16, int64_t features = 64) {
  return {head(dtype, features), head(dtype, features), head(dtype, features)};
}

std::vector<Chain> chains_of(const Forms& forms) {
  std::vector<Chain> chains;
  for (const detail::Value* call : forms.heroes(detail::Kind::chain)) chains.push_back(*call->chain().chain);
  return chains;
}

/// Of a plan that stores nothing of the middle's size.
std::vector<Chain> chained(const Arrays& outputs) {
  const Forms forms = forms_for(outputs);
  for (const detail::Size bytes : forms.plan.buffer_bytes) CHECK(bytes < middle);
  return chains_of(forms);
}

bool is_stored(const Arrays& outputs, detail::PlanOptions options = {}) {
  return chains_of(forms_for(outputs, options)).empty();
}

bool rounds(const Chain& chain) { return chain.code[chain.sources[0].step].dtype != f32; }

}  // namespace

TEST_CASE("attention is one sweep on each kind of device, and its gradients three more") {
  for (const auto& [target, unit] : {std::pair(paper::h100, Unit::wgmma), std::pair(paper::a100, Unit::mma),
                                     std::pair(paper::gpu, Unit::portable), std::pair(paper::cpu, Unit::portable)}) {
    const OnPaper device(target);
    const std::vector<Chain> forward = chained(causal_attention(heads()));
    REQUIRE(forward.size() == 1);
    CHECK(forward[0].tile.unit == unit);
    CHECK((forward[0].shift && !rounds(forward[0])));

    const std::vector<Chain> both =
        chained(with_gradients(causal_attention)(heads(unit == Unit::portable ? f32 : bf16)));
    REQUIRE(both.size() == 4);
    CHECK(both[3].shortcut.gambles == (unit != Unit::portable));
    CHECK(std::ranges::count(both, true, &Chain::turned) == 1);
    for (const Chain& chain : both) CHECK((chain.survey && chain.survey->dead >= 0 && chain.survey->open >= 0));
  }
}

TEST_CASE("what happens to the scores is the program's own business") {
  const OnPaper device(paper::h100);
  const Arrays x = heads();
  const Array scores = scores_of(x[0], x[1]), &v = x[2];  // which has a name, and stays lazy
  const auto sweeps = [](const Array& result) { return chained({result}).size(); };
  CHECK(sweeps(matmul(softmax_by_hand(scores), v)) == 1);
  CHECK(sweeps(matmul(softmax(30 * tanh(scores / 30) + given({16, 2048, 2048}, bf16)), v)) == 1);
  CHECK(sweeps(matmul(sigmoid(scores), v)) == 1);
  CHECK(sweeps(matmul(swapaxes(v, -1, -2), softmax(scores, -2))) == 1);
  CHECK(sweeps(matmul(softmax(scores) * astype(random::uniform(scores.shape()) > 0.1, bf16), v)) == 1);
  CHECK(sweeps(logsumexp(scores, -1)) == 2);
  CHECK(sweeps(argmin(scores, -1)) == 2);
  CHECK(sweeps(sum(scores * scores)) == 1);
  const Array weights = exp(scores);
  CHECK(sweeps(matmul(weights, v) / sum(weights, -1, keepdims)) == 1);
}

TEST_CASE("keys may be shared, lie in any way, and have any number of features") {
  const OnPaper device(paper::h100);
  CHECK(chained(attention({head(), head(bf16, 64, 1), head(bf16, 64, 1)})).size() == 1);
  CHECK(chained(attention({head(), repeat(head(bf16, 64, 4), 4, 1), repeat(head(bf16, 64, 4), 4, 1)})).size() == 1);
  CHECK(chained(attention({head(), swapaxes(given({4, 16, 64, 2048}, bf16), -1, -2), head(bf16, 5)})).size() == 1);
  for (const int64_t features : {1, 20, 80, 256})
    CHECK(chains_of(forms_for(causal_attention(heads(f16, features)))).size() == 1);
}

TEST_CASE("the gradient of a bias that batches share is a sweep for each, in parts that fill the device") {
  const OnPaper device(paper::h100);
  const auto launches = [](const Shape& bias) {
    Arrays x = heads();
    x.push_back(given(bias, bf16));
    const Forms forms = forms_for(with_gradients(biased_attention)(x));
    for (const detail::Size bytes : forms.plan.buffer_bytes) CHECK(bytes <= middle);  // half of what the scores take
    const std::vector<Chain> chains = chains_of(forms);
    const auto sum = std::ranges::find_if(chains, [](const Chain& chain) { return chain.turns.has_value(); });
    return sum == chains.end() ? 0 : int64_t{sum->launches()};
  };
  CHECK(launches({16, 2048, 2048}) == 4);
  CHECK(launches({2048, 2048}) == 4);
  CHECK(launches({4, 1, 2048, 2048}) == 4);
  CHECK(launches({4, 1, 1, 2048}) == 0);
}

TEST_CASE("a mask is surveyed once for the batches that share it") {
  const OnPaper device(paper::h100);
  const Arrays x = heads();
  const Array scores = scores_of(x[0], x[1]);
  const auto masks = [&](const Array& masked) {
    const auto survey = chained({matmul(softmax(masked), x[2])}).at(0).survey;
    return survey && survey->dead >= 0 ? int64_t{survey->period / survey->repeats} : 0;
  };
  CHECK(masks(causally(scores)) == 1);
  CHECK(masks(where(given({2048, 2048}, boolean), -INFINITY, scores)) == 1);
  CHECK(masks(scores + given({2048, 2048}, bf16)) == 1);
  CHECK(masks(where(arange(2048) < given({4, 1, 1, 1}, i32), scores, -INFINITY)) == 4);
  CHECK(masks(causally(scores + given({16, 2048, 2048}, bf16))) == 1);
  CHECK(masks(where(given(scores.shape(), boolean), scores, -INFINITY)) == 0);
}

TEST_CASE("an extreme that may be compared with its terms has their very bits") {
  const OnPaper device(paper::h100);
  const Arrays x = heads();
  const Array scores = scores_of(x[0], x[1]);
  const auto is_exact = [](const Chain& chain) { return rounds(chain) && chain.liberty == detail::Liberty::none; };
  CHECK(is_exact(chained({min(scores, -1) + 1}).at(0)));
  const Array top = max(scores, -1, keepdims), mixed = matmul(exp(scores - top), x[2]);
  CHECK(is_exact(chained({mixed, top}).at(0)));
  CHECK(!rounds(chained({mixed}).at(0)));  // `top` stays lazy, and would be found again with its terms
  const Array powers = exp(scores - top), total = sum(powers, -1, keepdims);
  CHECK(is_exact(chained({top + log(total)}).at(0)));
  CHECK(!rounds(chained({matmul(powers, x[2]) / total}).at(0)));
  CHECK(is_exact(chained({matmul(softmax(floor(scores)), x[2])}).at(0)));
  CHECK(!rounds(
      chained({nn::scaled_dot_product_attention(x[0], x[1], x[2], {.mask = given({2048, 2048}, boolean)})}).at(0)));
  CHECK(!rounds(chained(with_gradients([](const Arrays& y) {
                  return Arrays{matmul(softmax_by_hand(scores_of(y[0], y[1])), y[2])};
                })(x))
                    .at(0)));
}

TEST_CASE("the hidden layer of a perceptron in training is stored") {
  const OnPaper device(paper::cpu);
  const Array x = given({16384, 128});
  const auto loss = [&](const Arrays& w) { return mean(square(matmul(maximum(matmul(x, w[0]), 0), w[1]))); };
  CHECK(is_stored(value_and_grad(loss, {given({128, 1024}), given({1024, 128})}).grads));
}

TEST_CASE("a middle is stored if it is needed, is small, or would leave the device idle") {
  const OnPaper device(paper::h100);
  const Arrays x = heads();
  const Array weights = softmax(scores_of(x[0], x[1]));
  CHECK(is_stored({matmul(weights, x[2]), weights}));
  CHECK(is_stored(attention(x), {.fusion = false}));
  CHECK(is_stored(attention({given({4, 16, 1, 64}, bf16), x[1], x[2]})));
  CHECK(is_stored(attention({given({128, 64}, bf16), given({100000, 64}, bf16), given({100000, 64}, bf16)})));
  CHECK(is_stored(attention(heads(f64))));
  const ForcedProducts forced("portable");
  CHECK(is_stored(attention(x)));
}
