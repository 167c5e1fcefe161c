// What nodes ask of the host's heap.
#include <atomic>
#include <cstdlib>
#include <kiln/kiln.hpp>
#include <new>
#include <runtime/eval/node.hpp>
#include <runtime/host/sanitizer.hpp>
#include <runtime/host/thread_end.hpp>
#include <thread>

#include "../../support/catch.hpp"

using namespace kiln;

namespace {

// A sanitizer has its own operator new. MinGW's build keeps no memory from it.
#ifdef KILN_TEST_SANITIZED
constexpr bool counted = false;
#else
constexpr bool counted = detail::thread_locals_reach_the_end;
#endif

thread_local int64_t allocations = 0;
std::atomic<int64_t> live_blocks = 0;

template <class Step>
int64_t allocations_of(Step step) {
  set_launch_thread(false);  // its lists grow, up to a bound, whenever the program gets further ahead
  for (int k = 0; k < 3; ++k) step();
  const int64_t before = allocations;
  step();
  return allocations - before;
}

Array chain(Array x, int length) {
  for (int k = 0; k < length; ++k) x = x + 1;
  return x;
}

/// Waits, since the blocks of a driver that is still compiling would be counted too.
Array stored(Array x) {
  eval(x);
  kiln::sync();
  return x;
}

}  // namespace

#ifndef KILN_TEST_SANITIZED
void* operator new(size_t bytes) {
  ++allocations, ++live_blocks;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept {
  if (memory != nullptr) --live_blocks;
  std::free(memory);
}
void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
#endif

TEST_CASE("a step in steady state allocates nothing") {
  const Array weights = array(std::vector<float>(16, 0.25F), {4, 4});
  Array cache = array(std::vector<float>(12, 1), {3, 4});
  Arrays halves(2);
  const auto step = [&] {
    const auto [low, high] = split<2>(matmul(cache(range(0, 1)), transpose(weights)), -1);
    halves[0] = low * high + max(low, -1, keepdims), halves[1] = where(low > high, low, 3);
    cache.at(range(1, 2)) = concat(halves, -1);
    cache.at(2) = 5;
    eval(cache);
  };
  const int64_t count = allocations_of(step);
  CHECK(cache.to_vector<float>() == std::vector<float>{1, 1, 1, 1, 2, 2, 3, 3, 5, 5, 5, 5});
  if (counted) CHECK(count == 0);
}

TEST_CASE("a gradient allocates no more for a longer loop") {
  const Arrays at{array(std::vector<float>(32, 0.1F), {4, 8}), array(std::vector<float>(800, 0.1F), {100, 1, 8})};
  const auto allocations_for = [&](int steps) {
    const auto loss = [&](const Arrays& given) {
      Array state = zeros({1, 4});
      for (int t = 0; t < steps; ++t) {
        const auto [gate, value] = split<2>(matmul(state, given[0]) + given[1](t), -1);
        state = sigmoid(gate) * tanh(value);
      }
      return sum(state);
    };
    return allocations_of([&] { value_and_grad(loss, at); });
  };
  const int64_t few = allocations_for(20), many = allocations_for(100);
  if (counted) CHECK(many == few);
  if (counted) CHECK(many <= 30);
}

TEST_CASE("sizes that never come again take bounded memory, and older arrays keep theirs") {
  const Array x = stored(arange(100'000, f32)), early = x(range(5, 8)) + 1;
  const auto slice_from = [&](int64_t first) {
    int64_t wrong = 0;
    for (int64_t n = first; n < first + 30'000; ++n) wrong += (x(range(0, n)) + 1).size() != n ? 1 : 0;
    REQUIRE(wrong == 0);
    return live_blocks.load();
  };
  const int64_t before = slice_from(1);
  CHECK(slice_from(50'000) < before + 100);
  CHECK(early.to_vector<float>() == std::vector<float>{6, 7, 8});
}

TEST_CASE("nodes outlive their threads, and those that others free are used again", "[threads]") {
  const Array x = stored(arange(3, f32));
  Array latest;
  const auto replace = [&](int times) {
    for (int k = 0; k < times; ++k) std::thread([&] { latest = chain(x, 1000); }).join();
    for (int k = 0; k < times; ++k) std::thread([own = chain(x, 1000)]() mutable { own = {}; }).join();
    return live_blocks.load();
  };
  const int64_t before = replace(3);
  CHECK(replace(30) < before + 100);

  // It is destroyed after the thread's hold on its nodes, which starts later. With MinGW a member would be gone by
  // then.
  static Array* result = nullptr;
  result = &latest;
  struct Farewell {
    ~Farewell() { *result = *result + 1; }
  };
  std::thread([&] {
    thread_local const Farewell farewell;
    latest = x - 1;
  }).join();
  CHECK(latest.to_vector<float>() == std::vector<float>{0, 1, 2});
}

TEST_CASE("the memory of a large graph is given back when it is no longer needed") {
  const Array x = stored(arange(3, f32));
  chain(x, 10);
  const int64_t before = live_blocks;
  chain(x, 15'000);
  if (counted) CHECK(live_blocks > before + 300);
  for (int k = 0; k < 7'000; ++k) chain(x, 10);
  CHECK(live_blocks < before + 50);
}

#ifdef KILN_ADDRESS_SANITIZED
TEST_CASE("AddressSanitizer knows of a freed node, though more have been made since") {
  const Array x = stored(arange(3, f32));
  int poisoned = 0;
  for (int k = 0; k < 2; ++k) {  // a period may end in one round
    const detail::Node* freed = (-x).detail_node().get();
    const Array later = chain(x, 100);
    poisoned += __asan_address_is_poisoned(freed);
  }
  CHECK(poisoned > 0);
}
#endif
