// Whole models with random weights, written as a user would write them.
#include <string>

#include "../groups.hpp"
#include "workloads.hpp"

namespace bench {

Group models_group() {
  Group group{"models", {}};
  const auto add = [&](const std::string& name, const std::function<void(const Bench&)>& workload) {
    const auto run = [=](const Bench& bench) {
      kiln::set_matmul_precision(kiln::Precision::tf32);
      workload(bench);
    };
    group.workloads.push_back({name, Suits::gpu, run, Process::fresh});
  };
  const auto add_decoder = [&](const std::string& name, void (*decode)(const Bench&, bool masked)) {
    add(name, [=](const Bench& bench) { decode(bench, false); });
    add(name + "_masked", [=](const Bench& bench) { decode(bench, true); });
  };
  add("attention_forward", models::attention_forward);
  add("attention_both", models::attention_both);
  add("attention_capped", models::attention_capped);
  add("attention_window", models::attention_window);
  add("gpt2_train", [](const Bench& bench) { models::gpt2_train(bench, false); });
  add("gpt2_train_mixed", [](const Bench& bench) { models::gpt2_train(bench, true); });
  add("resnet18_train", models::resnet18_train);
  add("resnet50_infer", models::resnet50_infer);
  add("topk_sample", models::topk_sample);
  add_decoder("gpt2_decode", models::gpt2_decode);
  add_decoder("llama_decode", models::llama_decode);
  add_decoder("llama_1b_decode", models::llama_1b_decode);
  return group;
}

}  // namespace bench
