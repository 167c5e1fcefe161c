#pragma once

#include <variant>

#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../grad/backward.hpp"
#include "derivative.hpp"
#include "recorder.hpp"

namespace kiln::detail {

namespace scan_deriving {

class Reversal {
 public:
  /// `results` are those of `body`, which has saved what the gradient needs.
  Reversal(const Body& body, const Arrays& results, const Backward& back)
      : body_(body), results_(results), back_(back), loop_(body.length, !body.reverse), grads_(back.inputs.size()) {}

  Arrays run() && {
    Scratch<Cotangent> sums = differentiate_body();
    for (size_t k = 0; k < watched_.size(); ++k) route(watched_[k], sums[k]);
    const ScanResult totals = loop_.finish(next_, false);
    for (size_t k = 0; k < carried_.size(); ++k) grads_[carried_[k]].add(totals.carry[k]);
    auto output = totals.outputs.begin();
    const auto stacked = [&] {
      const Array& all = *output++;
      return Factor{reshaped(all, {all.shape()[0] * all.shape()[1], all.shape()[2]}), false};
    };
    // From [steps, outer * m * inner] to [outer, steps * m, inner].
    const auto listed = [&](const Shape& one) {
      const Array all = swapaxes(reshaped(*output++, {body_.length, one[0], one[1], one[2]}), 0, 1);
      return reshaped(all, {one[0], body_.length * one[1], one[2]});
    };
    for (const auto& [input, what] : stacked_) {
      if (const auto* spec = std::get_if<ProductSpec>(&what)) {
        grads_[input].add_product({stacked(), stacked(), *spec});
      } else if (const auto* term = std::get_if<ScatterTerm>(&what)) {
        grads_[input].add_scatter(
            {term->op, term->table, listed(shape_of(term->indices)), listed(shape_of(term->updates))});
      } else {
        grads_[input].add(*output++);
      }
    }
    Arrays grads;
    for (size_t k = 0; k < grads_.size(); ++k)
      grads.push_back(grads_[k].empty() ? Array() : grads_[k].total(back_.inputs[k]));
    return grads;
  }

 private:
  Array slice_of(const Array& all, int entry) {
    Array one = loop_.placeholder(all, body_.entries[entry].shape);
    loop_.bind(one, all);
    return one;
  }

  Scratch<Cotangent> differentiate_body() {
    Tape tape;
    for (int k = 0; k < body_.parameters; ++k) {
      const bool is_carry = k < body_.carries;
      Array argument = back_.inputs[k];
      if (k < body_.carries + body_.sequences)
        argument = slice_of(is_carry ? results_[body_.saved.at(k)] : argument, k);
      if (is_inexact(argument.dtype()) && (is_carry || back_.wanted[k])) {
        argument = tape.watch(argument);
        watched_.push_back(k);
      }
      arguments_.push_back(argument);
    }
    const Arrays values = body_.replay(arguments_);
    for (const auto& [product, result] : body_.saved) {
      if (product >= body_.carries) loop_.bind(values[product], results_[result]);
    }
    Arrays outputs, cotangents;
    for (size_t k = 0; k < body_.outputs.size(); ++k) {
      const Array& output = outputs.emplace_back(values[body_.outputs[k]]);
      const Array given = k < back_.cotangents.size() ? back_.cotangents[k] : Array();
      if (std::cmp_less(k, body_.carries) && is_inexact(output.dtype())) {
        cotangents.push_back(loop_.carry(given.has_value() ? given : constant_like(back_.inputs[k], 0)));
      } else {
        cotangents.push_back(given.has_value() ? slice_of(given, body_.outputs[k]) : Array());
      }
    }
    return tape.backward(outputs, cotangents);
  }

  /// Makes the gradient that one step gives an input a carry or an output of the reverse loop.
  void route(int input, Cotangent& sum) {
    const Array& argument = arguments_[input];
    if (input < body_.carries) {
      carried_.push_back(input);
      return next_.carry.push_back(sum.empty() ? constant_like(argument, 0) : sum.total(argument));
    }
    if (input < body_.carries + body_.sequences) {
      if (sum.empty()) return;
      stacked_.emplace_back(input, std::monostate());
      return next_.outputs.push_back(reshaped(sum.total(argument), {argument.size()}));
    }
    for (const ProductTerm& term : sum.take_products()) {
      stacked_.emplace_back(input, term.spec);
      next_.outputs.insert(next_.outputs.end(), {oriented(term.left), oriented(term.right)});
    }
    for (const ScatterTerm& term : sum.take_scatters()) {
      stacked_.emplace_back(input, term);
      next_.outputs.insert(next_.outputs.end(), {term.indices, term.updates});
    }
    if (sum.empty()) return;
    carried_.push_back(input);
    next_.carry.push_back(loop_.carry(widened(constant_like(argument, 0))) + sum.unrounded(argument).value);
  }

  const Body& body_;
  const Arrays& results_;
  const Backward& back_;
  Recorder loop_;
  Arrays arguments_;
  std::vector<int> watched_;  // inputs

  ScanResult next_;
  std::vector<int> carried_;  // the input of each carry
  // The input of each output, or of each pair: the factors of a product, or the indices and updates of a scatter.
  std::vector<std::pair<int, std::variant<std::monostate, ProductSpec, ScatterTerm>>> stacked_;
  Scratch<Cotangent> grads_;
};

}  // namespace scan_deriving

KILN_INLINE Arrays scan_derivative(const std::shared_ptr<const Body>& body, const Backward& back) {
  if (!body->saved.empty())
    return scan_deriving::Reversal(*body, results_of(back.output(), body->result_shapes()), back).run();
  // Nothing was saved, as in the gradient of a gradient, so the forward loop runs again.
  Body saving = *body;
  saving.save_for_gradient();
  return scan_deriving::Reversal(saving, run_loop(std::make_shared<const Body>(saving), back.inputs), back).run();
}

}  // namespace kiln::detail
