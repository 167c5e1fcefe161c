// Language models that make one greedy token a call, with a cache of keys and values.
#include <algorithm>
#include <utility>

#include "../../harness/check.hpp"
#include "gpt2.hpp"
#include "llama.hpp"
#include "workloads.hpp"

namespace bench::models {
namespace {

constexpr int64_t context = 1024;
constexpr int64_t first_position = 125;  // three calls come before those that are timed

template <class Net>
struct Decoder {
  Decoder(Net model, bool masked) : net(std::move(model)), masked(masked) {
    for_inference(net, bf16);
    for (size_t i = 0; i < net.blocks.size(); ++i) {
      for (Arrays* cache : {&keys, &values}) cache->push_back(noise({1, net.kv_heads, context, 64}, bf16));
    }
  }

  /// Also writes the token's keys and values to the cache.
  Array logits() {
    const Attend attend = [&](size_t i, const Array& q, const Array& k, const Array& v) {
      if (masked) {
        keys[i].at(_, _, position) = k, values[i].at(_, _, position) = v;
        return attention(q, keys[i], values[i], arange(context) <= position);
      }
      keys[i].at(_, _, range(n, n + 1)) = k, values[i].at(_, _, range(n, n + 1)) = v;
      return attention(q, keys[i](_, _, range(0, n + 1)), values[i](_, _, range(0, n + 1)));
    };
    return masked ? net.logits(token, position, attend) : net.logits(token, range(n, n + 1), attend);
  }

  Arrays step() {
    token = argmax(logits(), -1);
    if (masked) position += 1;
    ++n;
    Arrays state{token, position};
    for (const Arrays* cache : {&keys, &values}) state.insert(state.end(), cache->begin(), cache->end());
    return state;
  }

  Net net;
  bool masked;
  Arrays keys, values;
  int64_t n = first_position;
  Array token = below(100, {1, 1}), position = array(std::vector{n});
};

class Unfused {
 public:
  Unfused() { set_fusion(false); }
  ~Unfused() { set_fusion(before_); }
  Unfused(const Unfused&) = delete;
  Unfused& operator=(const Unfused&) = delete;

 private:
  bool before_ = fusion_enabled();
};

/// The host would need longer to fetch the weights than the rest takes, so the first step is held against a twin's that
/// slices the cache and runs one kernel for each operation.
template <class Net>
void check_first_step(const Decoder<Net>& decoder, Decoder<Net> twin) {
  const Unfused unfused;
  const Array lazy_logits = twin.logits();
  eval(lazy_logits, twin.keys, twin.values);
  const auto written = [](const Array& cache) { return to_host(cache(_, _, first_position)); };
  for (size_t i = 0; i < twin.keys.size(); ++i) {
    check_norm("keys", written(decoder.keys[i]), written(twin.keys[i]), 0.1);
    check_norm("values", written(decoder.values[i]), written(twin.values[i]), 0.1);
  }
  const Vector logits = to_host(lazy_logits);
  const double chosen = logits.at(static_cast<size_t>(to_host(decoder.token)[0]));
  check_close("logit of the token", {chosen}, {std::ranges::max(logits)}, 0.1);  // rounding may settle a near tie
}

template <class MakeNet>
void decode(const Bench& bench, bool masked, const MakeNet& make_net) {
  Decoder decoder(from_seed(make_net), masked);
  bench.record(bench.measure({
      .build = [&] { return decoder.step(); },
      .check = [&](const Arrays&) { check_first_step(decoder, Decoder(from_seed(make_net), false)); },
      .calls = static_cast<int>(bench.size(64, 1)),
      .one_batch = true,  // a real generation meets each position for the first time
  }));
}

void decode_llama(const Bench& bench, bool masked, const Llama::Sizes& defined) {
  decode(bench, masked, [&] { return Llama(bench.options().smoke ? Llama::Sizes{2, 2, 3, 96, 257} : defined); });
}

}  // namespace

void gpt2_decode(const Bench& bench, bool masked) {
  decode(bench, masked, [&] { return Gpt2(bench, context); });
}

/// The shape of SmolLM2-135M.
void llama_decode(const Bench& bench, bool masked) { decode_llama(bench, masked, {30, 3, 3, 1536, 49152}); }

/// The shape of Llama 3.2 1B: 2.47 GB of weights.
void llama_1b_decode(const Bench& bench, bool masked) { decode_llama(bench, masked, {16, 8, 4, 8192, 128256}); }

}  // namespace bench::models
