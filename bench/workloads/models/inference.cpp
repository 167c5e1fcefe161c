// Inference on a batch: ResNet-50 in f16, and drawing a language model's next tokens.
#include <algorithm>
#include <stdexcept>

#include "../../harness/check.hpp"
#include "on_host.hpp"
#include "resnet.hpp"
#include "workloads.hpp"

namespace bench::models {

void resnet50_infer(const Bench& bench) {
  const std::vector<int> depths = bench.options().smoke ? std::vector{2, 1} : std::vector{3, 4, 6, 3};
  nn::Sequential net = resnet(bench, depths, 4);
  for_inference(net, f16);
  const Array images = pictures(bench, 64, f16);
  const auto check = [&](const Arrays& results) {
    const auto side = static_cast<size_t>(images.shape()[-1]);
    const Vector expected = host::resnet(to_host(images(-1)), side, depths, to_host(net.parameters()));
    check_norm("last picture's logits", to_host(results[0](-1)), expected, 0.01);
  };
  bench.record(bench.measure({.build = [&] { return Arrays{net(images)}; }, .check = check}));
}

void topk_sample(const Bench& bench) {
  constexpr int64_t k = 50;
  const Array logits = noise({bench.size(64, 2), bench.size(128256, 1000)});
  const auto build = [&] {
    const auto [values, indices] = topk(logits, k);
    // categorical() takes the softmax.
    return Arrays{stored(take_along_axis(indices, random::categorical(values / 0.8)(_, newaxis)))};
  };
  const auto check = [&](const Arrays& results) {
    const Vector all = to_host(logits), tokens = to_host(results[0]);
    for (size_t i = 0; i < tokens.size(); ++i) {
      const Vector row = host::row_of(all, i, all.size() / tokens.size());
      const double drawn = row.at(static_cast<size_t>(tokens[i]));
      if (std::ranges::count_if(row, [&](double logit) { return logit > drawn; }) >= k) {
        throw std::runtime_error("wrong token: it is not among the likeliest");
      }
    }
  };
  bench.record(bench.measure({.build = build, .check = check}));
}

}  // namespace bench::models
