// The workloads of the group `models`, by the file that has them.
#pragma once

#include "../../harness/bench.hpp"

namespace bench::models {

// attention.cpp
void attention_forward(const Bench& bench);
void attention_both(const Bench& bench);
void attention_capped(const Bench& bench);
void attention_window(const Bench& bench);

// training.cpp. If `mixed`, the model has no casts of its own, and runs under Autocast.
void gpt2_train(const Bench& bench, bool mixed);
void resnet18_train(const Bench& bench);

// inference.cpp
void resnet50_infer(const Bench& bench);
void topk_sample(const Bench& bench);

// decoding.cpp. The position is a C++ number that slices the cache, or, if `masked`, an array that masks it.
void gpt2_decode(const Bench& bench, bool masked);
void llama_decode(const Bench& bench, bool masked);
void llama_1b_decode(const Bench& bench, bool masked);

}  // namespace bench::models
