// Random chains of writes to regions of two matrices, made on a device and by plain loops on the host.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <kiln/kiln.hpp>
#include <random>
#include <utility>
#include <vector>

namespace kiln::test {

class RandomWrites {
 public:
  using Numbers = std::vector<uint32_t>;

  /// `make` gives an evaluated array of u32.
  template <class Make>
  RandomWrites(unsigned seed, Make make) : random_(seed), shape_{3 + below(20), 3 + below(36)} {
    for (int k = 0; k < 2; ++k) {
      for (uint32_t& number : expected.emplace_back(shape_.elements())) number = static_cast<uint32_t>(random_());
      results.push_back(make(expected.back(), shape_));
    }
    if (below(6) == 0) results[0] = full(shape_, 9, u32), expected[0].assign(shape_.elements(), 9);
    for (int64_t left = 2 + below(7); left > 0; --left) write();
  }

  /// The two matrices, and then what was read of them on the way.
  Arrays results;
  std::vector<Numbers> expected;

 private:
  struct Run {
    int64_t first, count, step;
    int64_t operator[](int64_t k) const { return first + (count == 1 ? 0 : k * step); }
    Index index() const {
      return first + count * step < 0 ? range(first, _, step) : range(first, first + count * step, step);
    }
  };
  using Block = std::array<Run, 2>;

  int64_t below(int64_t bound) { return static_cast<int64_t>(random_() % static_cast<uint64_t>(bound)); }

  /// Mostly at an edge or next to one, so that regions meet.
  Run run_of(int64_t count, int axis) {
    int64_t step = below(8) == 0 ? -1 : below(8) == 0 ? 2 : 1;
    if (step * count > shape_[axis]) step = 1;
    const int64_t reach = (count - 1) * step, room = shape_[axis] - std::abs(reach);
    const int64_t inset = below(4) == 0 ? below(room) : below(2) % room;
    return {(below(2) == 0 ? inset : room - 1 - inset) - std::min<int64_t>(reach, 0), count, step};
  }

  Block any_block() {
    const auto count = [&](int64_t all) {
      return std::array<int64_t, 6>{1, 1, all, all, all - 2, 1 + below(all)}[below(6)];
    };
    return {run_of(count(shape_[0]), 0), run_of(count(shape_[1]), 1)};
  }

  Array part(int64_t matrix, const Block& block) const { return results[matrix](block[0].index(), block[1].index()); }
  uint32_t& element(int64_t matrix, const Block& block, int64_t row, int64_t column) {
    return expected[matrix][block[0][row] * shape_[1] + block[1][column]];
  }

  template <class Element>
  static Numbers table(const Block& block, Element element) {
    Numbers all;
    for (int64_t row = 0; row < block[0].count; ++row) {
      for (int64_t column = 0; column < block[1].count; ++column) all.push_back(element(row, column));
    }
    return all;
  }

  /// A term that suits `target`: a number, a block, the sums of its rows, or a product of two.
  std::pair<Array, Numbers> term(int64_t matrix, const Block& target) {
    const int64_t form = below(12), from = below(4) == 0 ? 1 - matrix : matrix, depth = 2 + below(2);
    if (form == 0) return {full({}, 7, u32), table(target, [](int64_t, int64_t) { return 7U; })};
    const auto along = [&](int axis) { return run_of(below(8) == 0 ? 1 : target[axis].count, axis); };
    if (form > 2) {
      const Block block = form == 3 ? target : Block{along(0), along(1)};
      return {part(from, block),
              table(target, [&](int64_t row, int64_t column) { return element(from, block, row, column); })};
    }
    const Block left{run_of(target[0].count, 0), run_of(depth, 1)}, right{run_of(depth, 0), run_of(target[1].count, 1)};
    return {form == 1 ? astype(sum(part(from, left), 1, keepdims), u32) : matmul(part(from, left), part(matrix, right)),
            table(target, [&](int64_t row, int64_t column) {
              uint32_t total = 0;
              for (int64_t k = 0; k < depth; ++k)
                total += element(from, left, row, k) * (form == 1 ? 1 : element(matrix, right, k, column));
              return total;
            })};
  }

  void write() {
    const int64_t matrix = below(4) == 0 ? 1 : 0;
    if (below(5) == 0) {
      const Block block = any_block();
      const uint32_t factor = below(2) == 0 ? 1 : 5;
      results.push_back(factor == 1 ? part(matrix, block) : part(matrix, block) * factor);
      expected.push_back(
          table(block, [&](int64_t row, int64_t column) { return factor * element(matrix, block, row, column); }));
    }
    const Block target = any_block();
    auto [value, numbers] = term(matrix, target);
    if (below(2) == 0) {
      const auto [other, others] = term(matrix, target);
      value = value * 3U + other;
      for (size_t k = 0; k < numbers.size(); ++k) numbers[k] = numbers[k] * 3 + others[k];
    }
    const bool adds = below(3) == 0;
    if (adds) value = part(matrix, target) + value;
    results[matrix].at(target[0].index(), target[1].index()) = value;
    auto next = numbers.begin();
    table(target, [&](int64_t row, int64_t column) {
      uint32_t& number = element(matrix, target, row, column);
      return number = (adds ? number : 0) + *next++;
    });
  }

  std::mt19937 random_;
  Shape shape_;
};

}  // namespace kiln::test
