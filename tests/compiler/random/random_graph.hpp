// Random programs, from a seed: the choice of moves, and the moves that make products and loops.
#pragma once

#include "../../support/products.hpp"
#include "loop.hpp"
#include "moves.hpp"

namespace kiln::test {

class RandomGraph : public LightMoves {
 public:
  RandomGraph(unsigned seed, Recipe recipe) : LightMoves(seed, recipe) {
    const Shape size = random_shape();
    input(size, random_dtype());
    const size_t length = chance(12) ? 60 : 4 + below(14);
    if (recipe.heavy) heavy_move();
    for (const size_t most = recipe.to_run ? statements.size() + 3 : length; statements.size() < most;) any_move();
  }

 private:
  void any_move() {
    if (recipe_.heavy && chance(depth_ == 0 ? 6 : 12)) return heavy_move();
    if (recipe_.heavy && chance(16)) return fold_rows_together(recent());
    static constexpr auto moves = std::to_array<void (RandomGraph::*)(int)>(
        {&RandomGraph::map, &RandomGraph::map, &RandomGraph::map, &RandomGraph::map, &RandomGraph::cast,
         &RandomGraph::slice, &RandomGraph::permute, &RandomGraph::reshape, &RandomGraph::broadcast,
         &RandomGraph::reduce, &RandomGraph::reduce, &RandomGraph::assign, &RandomGraph::join, &RandomGraph::gather,
         &RandomGraph::centre, &RandomGraph::stencil, &RandomGraph::multiply});
    const auto move = one_of(moves);
    (this->*move)(recent());
  }

  void heavy_move() {
    const auto move = one_of(
        std::array{&RandomGraph::multiply_batches, &RandomGraph::convolve, &RandomGraph::loop, &RandomGraph::loop});
    const int x = recent();
    (this->*move)(is_float(dtype(x)) ? x : cast_to(x, f32));
  }

  /// An array of this shape with the elements of `x`, repeated or cut short.
  int spread(int x, const Shape& size) {
    const int64_t has = shape(x).elements(), wanted = size.elements();
    if (has == 0) return input(size, dtype(x));
    const Shape copies{detail::ceil_div(wanted, has), has};
    const auto on_device = [=](const Array& a) {
      return kiln::reshape(kiln::reshape(broadcast_to(kiln::reshape(a, {has}), copies), {-1})(range(0, wanted)), size);
    };
    const auto on_host = [=](const Host& a) {
      return tabulated(size, a.dtype, [&a, has, next = 0](const Place&) mutable { return a.values[next++ % has]; });
    };
    return view("spread", x, on_device, on_host);
  }

  /// Either a view of `x`, or an array with no view in it that follows from `x`.
  int operand_from(int x, const Shape& size) {
    if (chance(2)) return spread(x, size);
    return apply(function_named("+"), {fitting(size, dtype(x), true), spread(x, {size[-1]})});
  }

  int product_of(int a, int b) {
    // A sum of zeros may have either sign.
    return add({"matmul",
                {tidied(a), tidied(b)},
                [](Arrays& in) { return matmul(in[0], in[1]) + 0; },
                [](const Hosts& in) { return host::matmul(in[0], in[1]); }});
  }

  // ---- Moves

  /// As a loss does with a softmax.
  void fold_rows_together(int x) {
    centre(spread(x, {6, 20}));
    fold(reshape_to(static_cast<int>(statements.size()) - 1, {120}));
  }

  void multiply(int x) {
    if (shape(x).size() != 2 || !is_float(dtype(x)) || shape(x)[1] > 1000 || shape(x)[0] > 2000) return;
    const int left = tidied(x);
    product_of(left, fitting({shape(x)[1], one_of(std::array{1, 4, 9, 32})}, dtype(x), true));
  }

  /// A batch axis of either side may broadcast. Large ones are deep enough to be cut into parts.
  void multiply_batches(int x) {
    const auto side = [&] { return one_of(std::array{1, 3, 8, 17}); };
    const int64_t outer = 1 + below(2), batches = 2 + below(2), rows = side(), columns = side();
    const int64_t depth = large_ && depth_ == 0 && !recipe_.to_run ? 8192 : side();
    const int a = operand_from(x, {chance(3) ? 1 : outer, batches, rows, depth});
    product_of(a, fitting({outer, chance(3) ? 1 : batches, depth, columns}, dtype(x), true));
  }

  void convolve(int x) {
    const auto rarely = [&](int most) { return chance(2) ? 1 : 1 + below(most); };
    const Conv2dOptions options{
        {rarely(3), rarely(3)}, {rarely(3) - 1, rarely(3) - 1}, {rarely(2), rarely(2)}, rarely(3)};
    const Shape filters{options.groups * (1 + below(4)), 1 + below(4), 1 + below(3), 1 + below(3)};
    const Shape images{1 + below(2), options.groups * filters[1], 5 + below(6), 5 + below(6)};
    const int input = tidied(operand_from(x, images));
    add({fmt::format("conv2d, stride {} {}, padding {} {}, dilation {} {}", options.stride.height, options.stride.width,
                     options.padding.height, options.padding.width, options.dilation.height, options.dilation.width),
         {input, tidied(fitting(filters, dtype(x), true))},
         [=](Arrays& in) { return conv2d(in[0], in[1], options) + 0; },
         [=](const Hosts& in) { return convolved(in[0], in[1], options); }});
  }

  /// The padding is multiplied like the rest, so a weight that is not finite spoils the rim too.
  static Host convolved(const Host& image, const Host& w, Conv2dOptions options) {
    const Size2 rim = std::exchange(options.padding, 0);
    Host x{{image.shape[0], image.shape[1], image.shape[2] + 2 * rim.height, image.shape[3] + 2 * rim.width}};
    x.values.resize(x.shape.elements());
    for_each_place(image.shape, [&](const Place& at) {
      x[{at[0], at[1], at[2] + rim.height, at[3] + rim.width}] = image[at];
    });

    const auto pixels = [&](int axis, int64_t Size2::*side) {
      return (x.shape[axis] - (w.shape[axis] - 1) * (options.dilation.*side) - 1) / (options.stride.*side) + 1;
    };
    Host y{{x.shape[0], w.shape[0], pixels(2, &Size2::height), pixels(3, &Size2::width)}, f64};
    y.values.resize(y.shape.elements());
    RandomProducts::each_term(x.shape, w.shape, y.shape, options, [&](int64_t in_x, int64_t in_w, int64_t in_y) {
      y.values[in_y] += x.values[in_x] * w.values[in_w];
    });
    return host::astype(y, w.dtype);
  }

  /// The body is a random program of its own, around a recurrent cell or a running sum.
  void loop(int x) {
    if (depth_ == 2) return;
    RandomLoop made;
    made.plain = depth_ == 0 && !smooth_ && chance(5);
    made.reverse = chance(3);
    made.gives = one_of(std::array{RandomLoop::last_carry, RandomLoop::outputs, RandomLoop::their_sum});
    const int64_t length = made.plain ? 12 : one_of(std::array{1, 2, 2, 3, 3, 4});
    const int64_t rows = one_of(std::array{1, 2, 6}), width = one_of(std::array{2, 3, 8, 20, 48});
    const DType type = dtype(x);
    const std::vector<int> operands{operand_from(x, {rows, width}), fitting({length, rows, width}, type, true),
                                    tidied(fitting({width, width}, type, true))};

    const Statement step{"parameter", {}, {}, {}, 0, false, {rows, width}, type};
    Program outer = std::exchange(statements, {step, step, {"weights", {}, {}, {}, 0, true, {width, width}, type}});
    ++depth_;
    const int state = apply(function_named("+"), {made.plain || chance(2) ? product_of(0, 2) : 0, 1});
    for (int moves = below(4); moves > 0; --moves) any_move();
    const int last = static_cast<int>(statements.size()) - 1;
    made.next = chance(3) ? state : apply(function_named("-"), {state, spread(cast_to(last, type), {rows, width})});
    const bool stacks = shape(last).size() < 5 && shape(last).elements() * length <= most_elements;
    made.output = made.gives == RandomLoop::outputs && stacks ? last : state;
    --depth_;
    made.body = std::exchange(statements, std::move(outer));

    const auto shared = std::make_shared<const RandomLoop>(std::move(made));
    add({shared->text(), operands, [=](Arrays& in) { return shared->on_device(in); },
         [=](const Hosts& in) { return shared->on_host(in); }});
  }

  int depth_ = 0;  // in loops
};

}  // namespace kiln::test
