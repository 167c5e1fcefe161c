#include "dice.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace bench::sweep {
namespace {

int64_t bits_of(int64_t number) { return static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(number))); }

}  // namespace

Dice::Dice(uint64_t seed, uint64_t stream) : state_(seed) {
  state_ = next() + stream;
  state_ = next();
}

// SplitMix64.
uint64_t Dice::next() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

int64_t Dice::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(next() % static_cast<uint64_t>(high - low + 1));
}

int64_t Dice::magnitude(int64_t low, int64_t high) {
  high = std::max<int64_t>(high, 1);
  low = std::clamp<int64_t>(low, 1, high);
  const int64_t power = int64_t{1} << (between(bits_of(low), bits_of(high)) - 1);
  return between(std::max(low, power), std::min(high, 2 * power - 1));
}

int64_t Dice::size_near(int64_t limit) {
  if (limit < 8) return std::max<int64_t>(limit, 1);
  const int64_t power = int64_t{1} << (bits_of(limit) - 1);
  int64_t tens = 1;
  while (tens * 10 <= limit) tens *= 10;
  const int64_t quarters = limit - limit % (power / 4), decimal = limit - limit % tens;
  return one_of({power, power, power, power, quarters, quarters, decimal, std::min(power + 1, limit),
                 std::max(power - 1, limit / 2), limit});
}

kiln::Shape Dice::shape(int64_t elements, int rank) {
  std::vector<int64_t> sizes;
  for (int left = rank; left > 1; --left) {
    // On average an axis takes its share of the bits that are left.
    sizes.push_back(size(2, std::min(elements / 2, int64_t{1} << (2 * bits_of(elements) / (left + 1)))));
    elements /= sizes.back();
  }
  sizes.push_back(size_near(elements));
  kiln::Shape shuffled;
  for (const int axis : order(rank)) shuffled.push_back(sizes[axis]);
  return shuffled;
}

std::vector<int> Dice::order(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (int last = count - 1; last > 0; --last) std::swap(numbers[last], numbers[axis(last + 1)]);
  return numbers;
}

}  // namespace bench::sweep
