// Thousands of random graphs and their gradients go through the compiler, and each form through its verifier.
// KILN_TEST_SEEDS=FIRST-LAST chooses the graphs.
// Needs no device.
#include "../support/catch.hpp"
#include "random/census.hpp"
#include "random/random_graph.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// With respect to the inputs that are floats.
Arrays gradients_of(const Program& statements) {
  Arrays inputs = inputs_of<Array>(statements), floats;
  std::ranges::copy_if(inputs, std::back_inserter(floats), [](const Array& x) { return is_float(x.dtype()); });
  const auto loss = [&](const Arrays& at) {
    auto next = at.begin();
    for (Array& x : inputs) x = is_float(x.dtype()) ? *next++ : x;
    Array total = zeros({});
    for (const Array& end : ends_of(statements, run(statements, inputs))) total = total + sum(square(astype(end, f32)));
    return total;
  };
  return value_and_grad(loss, floats).grads;
}

}  // namespace

TEST_CASE("every pass leaves a sound form of every random graph, on every device") {
#ifdef KILN_TEST_SANITIZED
  constexpr unsigned graphs = 200;  // each takes many times as long
#else
  constexpr unsigned graphs = 2000;
#endif
  const auto [first, end] = chosen_seeds().value_or(std::pair{1U, graphs + 1});
  Census census;
  for (unsigned seed = first; seed < end; ++seed) {
    const Recipe recipe{seed % 7 == 0 ? Recipe::any : Recipe::without_f64, seed % 4 != 0};
    const OnPaper device(recipe.numbers == Recipe::any ? paper::gpu : paper::least);  // some ops use f64 if they can
    const Program statements = RandomGraph(seed, recipe).statements;
    const bool backward = seed % 3 == 0;
    INFO("seed " << seed << (backward ? ", the gradients of\n" : "\n") << listing(statements));
    const Arrays outputs = backward ? gradients_of(statements) : ends_of(statements, run<Array>(statements));
    const detail::Graph graph = graph_for(outputs);
    const detail::PlanOptions options{.fusion = seed % 23 != 0, .sparing = seed % 11 == 0};
    for (size_t k = 0; k < paper::all.size(); ++k) {
      INFO("on device " << k);
      if (paper::all[k].f64 || recipe.numbers == Recipe::without_f64)
        CHECK_NOTHROW(census.add(forms_of(graph, paper::all[k], options)));
    }
  }
  if (!chosen_seeds())
    census.check(graphs / 100, {"reroll", "simplify", "fold_by_rows", "split_reductions", "split_products", "hoist",
                                "order_sections"});
}
