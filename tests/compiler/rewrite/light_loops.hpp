// Plain loops without products. Each gives `end_turn` its state after each step.
#pragma once

#include <functional>
#include <kiln/kiln.hpp>
#include <random>

namespace kiln::test::loops {

using EndTurn = std::function<void(const Arrays&)>;

/// From a table of [steps, width], with values in [0, 1).
using PlainLoop = std::function<Arrays(const Array& table, const EndTurn& end_turn)>;

inline Arrays escape_times(const Array& table, const EndTurn& end_turn) {
  const Array re = table(0) - 0.7, im = table(1);
  Array x = zeros_like(re), y = x, count = zeros(re.shape(), i32);
  for (int64_t t = 0; t < table.shape()[0]; ++t) {
    const Array inside = x * x + y * y < 4, next = where(inside, x * x - y * y + re, x);
    y = where(inside, 2 * x * y + im, y), x = next;
    count += astype(inside, i32);
    end_turn({x, y, count});
  }
  return {x, y, count};
}

/// Neither total follows from the other.
inline Arrays random_walk(const Array& table, const EndTurn& end_turn) {
  random::seed(5);
  Array price = table(0), total = zeros_like(price), highest = total;
  for (int64_t t = 0; t < table.shape()[0]; ++t) {
    price *= exp(0.01 * random::normal(price.shape()));
    total += price, highest = maximum(highest, price);
    end_turn({price, total, highest});
  }
  return {total, highest};
}

/// A step reads the two before it, and the time.
inline Arrays driven_pendulum(const Array& table, const EndTurn& end_turn) {
  Array now = table(0), before = table(1);
  for (int64_t t = 0; t < table.shape()[0]; ++t) {
    const Array force = 0.3 * cos(now * 0.25 + (0.013 * static_cast<double>(t) + 7)) - sin(now) - (now - before);
    before = std::exchange(now, 2 * now - before + 0.01 * force);
    end_turn({now, before});
  }
  return {now};
}

inline Arrays tridiagonal(const Array& table, const EndTurn& end_turn) {
  const int64_t n = table.shape()[0];
  Array c = table * 0.5, d = 1 - table;
  end_turn({c, d});
  for (int64_t i = 1; i < n; ++i) {
    const Array pivot = 4 - table(i) * c(i - 1);
    c.at(i) /= pivot;
    d.at(i) = (d(i) - table(i) * d(i - 1)) / pivot;
    end_turn({c, d});
  }
  for (int64_t i = n - 2; i >= 0; --i) {
    d.at(i) -= c(i) * d(i + 1);
    end_turn({d});
  }
  return {d};
}

inline Arrays heated_rod(const Array& table, const EndTurn& end_turn) {
  Array u = table(0) * 1;
  for (int64_t t = 0; t < table.shape()[0]; ++t) {
    u.at(range(1, -1)) += 0.25 * (u(range(0, -2)) + u(range(2, _)) - 2 * u(range(1, -1)));
    u.at(-1) = u(-2);
    end_turn({u});
  }
  return {u};
}

/// Some statements of many kinds, the same in each step but for a few odd ones.
inline PlainLoop drawn(uint32_t seed) {
  return [seed](const Array& table, const EndTurn& end_turn) {
    random::seed(seed);
    const int64_t steps = table.shape()[0], width = table.shape()[1];
    std::mt19937 once(seed);
    const int64_t statements = 4 + once() % 6, odd_step = once() % (4 * steps), kept_step = once() % (2 * steps);
    const bool backwards = once() % 2 == 0;
    Arrays state{table(0), table(1), table(2)}, results;
    Array written = table * 2, older = table(3);
    for (int64_t t = 2; t < steps - 2; ++t) {
      std::mt19937 bits(seed + 1);
      const int64_t i = backwards ? steps - 1 - t : t, behind = backwards ? 1 : -1;
      bool has_written = false;
      for (int64_t k = 0; k < statements; ++k) {
        const Array a = state[bits() % 3], b = state[bits() % 3];
        Array& target = state[bits() % 3];
        const auto kind = bits() % 12, variant = bits() % 3;
        const Array mixed = 0.5 * target + 0.25 * a * b / (1 + abs(a * b));
        switch (kind) {
          case 0: target = mixed + 0.001 * static_cast<double>(variant == 0 ? t % 2 : t); break;
          case 1: target = mixed + random::uniform({width}); break;
          case 2: target = mixed - std::exchange(older, a) / 4; break;
          case 3: target = mixed + table(i + variant - 1); break;
          case 4: target = mixed + written(i + behind * (static_cast<int>(variant) + 1) % 3) / 8; break;
          case 5:
          case 6:
            if (!std::exchange(has_written, true) || variant == 0) written.at(i) = mixed + written(i + behind) / 2;
            break;
          case 7: target = variant == 0 ? roll(mixed, 1) : where(a < b, mixed, b); break;
          case 8: target = mixed + table(0)(astype(abs(a) * 5, i32) % width); break;
          case 9: target = astype(astype(mixed, variant == 0 ? bf16 : f16), f32); break;
          case 10: std::swap(target, state[variant]); break;
          default: target = mixed;
        }
      }
      if (t == odd_step) state[0] = -state[0];
      if (t == kept_step) results.push_back(state[1]);
      end_turn({state[0], state[1], state[2], written});
    }
    results.insert(results.end(), {state[0], state[1], state[2], written});
    return results;
  };
}

}  // namespace kiln::test::loops
