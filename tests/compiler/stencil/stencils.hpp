// Loops of stencil steps: some that are written out, and some that are drawn from a seed.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <kiln/kiln.hpp>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace kiln::test::stencils {

using Offsets = std::array<int, 3>;

/// `a(first, second, third)`, with as many as `a` has axes.
template <class Make, class Use>
auto with_indices(int axes, Make make, Use use) {
  return axes == 1 ? use(make(0)) : axes == 2 ? use(make(0), make(1)) : use(make(0), make(1), make(2));
}

/// All but a rim, moved on by `offsets`.
inline Array interior(const Array& a, int rim = 1, Offsets offsets = {}) {
  const auto along = [&](int axis) { return range(rim + offsets[axis], a.shape()[axis] - rim + offsets[axis]); };
  return with_indices(a.ndim(), along, [&](const auto&... at) { return Array(a(at...)); });
}

inline Array with_interior(Array a, const Array& inside, int rim = 1) {
  const auto write = [&](const auto&... at) { return a.at(at...) = inside, a; };
  return with_indices(
      a.ndim(), [&](int /*axis*/) { return range(rim, -rim); }, write);
}

/// With the face at `to` along an axis set to that at `from`, or to 1 if they are the same.
inline Array with_face(Array a, int axis, int to, int from) {
  const auto face = [&](int at) { return [=](int other) { return other == axis ? Index(at) : Index(_); }; };
  const Array source = with_indices(a.ndim(), face(from), [&](const auto&... at) { return Array(a(at...)); });
  return with_indices(a.ndim(), face(to),
                      [&](const auto&... at) { return a.at(at...) = to == from ? Array(1) : source, a; });
}

inline Array around(const Array& a) {
  Array total = interior(a);
  for (int axis = 0; axis < a.ndim(); ++axis) {
    for (const int way : {-1, 1}) {
      Offsets offsets{};
      offsets[axis] = way;
      total = total + interior(a, 1, offsets);
    }
  }
  return total;
}

/// Two arrays take turns, and each keeps its rim.
inline Arrays jacobi(Array a, Array b, int steps) {
  for (int step = 0; step < steps; ++step) a = with_interior(std::exchange(b, a), 0.14 * around(a));
  return {a, b};
}

/// Poisson's equation, with three edges that copy from the interior.
inline Array pressure(Array p, const Array& source, int steps) {
  for (int step = 0; step < steps; ++step) {
    p = with_interior(p, 0.2 * (around(p) - source));
    p = with_face(with_face(with_face(with_face(p, 1, -1, -2), 0, 0, 1), 1, 0, 1), 0, -1, -1);
  }
  return p;
}

/// On a torus, and of the second order in time.
inline Array wave(Array now, Array before, int steps) {
  for (int step = 0; step < steps; ++step) {
    const Array pull = roll(now, 1, 0) + roll(now, -1, 0) + roll(roll(now, 1, 1), -1, 0) - 3 * now;
    before = std::exchange(now, 2 * now - before + 0.25 * pull);
  }
  return now;
}

/// Yee's scheme, whose fields have different shapes.
inline Arrays maxwell(Array e, Array hx, Array hy, int steps) {
  const Index inner = range(1, -1), lower = range(0, -1), upper = range(1, _);
  for (int step = 0; step < steps; ++step) {
    hx -= 0.5 * (e(_, upper) - e(_, lower));
    hy += 0.5 * (e(upper) - e(lower));
    e.at(inner, inner) += 0.5 * (hy(upper, inner) - hy(lower, inner) - hx(inner, upper) + hx(inner, lower));
  }
  return {e, hx, hy};
}

/// A loop whose every choice follows from a seed.
class Drawn {
 public:
  explicit Drawn(uint32_t seed) : bits_(seed) {
    const int axes = std::array{1, 2, 2, 2, 3, 3}[below(6)];
    for (int axis = 0; axis < axes; ++axis)
      shape_.push_back(std::array{9000, 70, 18}[axes - 1] + below(std::array{99, 40, 10}[axes - 1]));
    if (below(2) == 0) shape_[-1] = shape_[-1] / 4 * 4;
    dtype_ = std::array{f32, f32, f32, f64, f16, bf16, i32, u8, i64}[below(9)];
    form_ = static_cast<Form>(below(4)), radius_ = axes < 3 && below(3) == 0 ? 2 : 1;
    fields_ = 1 + (below(3) == 0 ? 1 : 0), steps_ = 6 + below(12), snapshot_ = below(3) == 0 ? below(steps_) : -1;
    masked_ = below(3) == 0, by_scan_ = below(4) == 0;
    for (int count = 2 + below(3); count > 0; --count) {
      Read& read = reads_.emplace_back(Read{below(fields_), {}});
      for (int axis = 0; axis < axes; ++axis) read.offsets[axis] = below(2 * radius_ + 1) - radius_;
    }
    for (int count = below(4); count > 0; --count) {
      const int axis = below(axes), from = std::array{0, 1, 2, -2}[below(4)];
      faces_.push_back(below(2) == 0 ? Offsets{axis, 0, from} : Offsets{axis, -1, -1 - from});
    }
  }

  std::string text() const {
    return fmt::format("{} of {}, form {}, {} steps", name_of(dtype_), fmt::join(shape_, "x"), static_cast<int>(form_),
                       steps_);
  }

  /// Two for each field, then a source and a mask.
  Arrays inputs() const {
    Arrays all;
    for (int k = 0; k <= 2 * fields_; ++k) all.push_back(astype(random::uniform(shape_) * 100, dtype_));
    all.push_back(random::uniform({shape_[-1]}) < 0.1);
    eval(all);
    return all;
  }

  Arrays run(const Arrays& inputs) const {
    Arrays state(inputs.begin(), inputs.end() - 2), snapshots;
    const Array source = own(inputs[inputs.size() - 2]), mask = own(inputs.back());
    if (by_scan_)
      return scan(
                 [&](const Arrays& carry, const Arrays&) {
                   return ScanResult{step(carry, source, mask), {}};
                 },
                 state, {}, {.length = steps_})
          .carry;
    for (int turn = 0; turn < steps_; ++turn) {
      state = step(state, source, mask);
      if (turn == snapshot_) snapshots.push_back(state[0]);
    }
    snapshots.insert(snapshots.end(), state.begin(), state.end() - steps_ % 2);
    return snapshots;
  }

 private:
  enum class Form : uint8_t { in_place, taking_turns, padded, rolled };
  struct Read {
    int field;
    Offsets offsets;
  };

  int below(int bound) { return static_cast<int>(bits_() % bound); }

  bool writes() const { return form_ == Form::in_place || form_ == Form::taking_turns; }

  /// The cells that a step computes.
  Array own(const Array& a) const { return writes() ? interior(broadcast_to(a, shape_), radius_) : a; }

  Array shifted(Array a, Offsets offsets) const {
    if (form_ != Form::rolled) return interior(form_ == Form::padded ? pad(a, radius_) : a, radius_, offsets);
    for (int axis = 0; axis < a.ndim(); ++axis) a = roll(a, offsets[axis], axis);
    return a;
  }

  /// The fields, then what each was a step earlier. A later field reads the new values of an earlier one.
  Arrays step(Arrays state, const Array& source, const Array& mask) const {
    for (int field = 0; field < fields_; ++field) {
      Array next = source;
      for (const Read& read : reads_)
        next = (is_float(dtype_) ? next * 0.375 : next * 3) + shifted(state[read.field], read.offsets);
      if (masked_) next = where(mask, own(state[field]), next);
      if (is_float(dtype_)) next = next * 0.5;
      if (writes()) next = with_interior(state[form_ == Form::in_place ? field : fields_ + field], next, radius_);
      for (const auto [axis, to, from] : faces_) next = with_face(next, axis, to, from);
      const Array before = std::exchange(state[field], next);
      if (form_ == Form::taking_turns) state[fields_ + field] = before;
    }
    return state;
  }

  std::mt19937 bits_;
  Shape shape_;
  DType dtype_;
  Form form_;
  int radius_, fields_, steps_, snapshot_;
  bool masked_, by_scan_;
  std::vector<Read> reads_;
  std::vector<Offsets> faces_;  // the arguments of with_face()
};

}  // namespace kiln::test::stencils
