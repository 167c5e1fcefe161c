// Random graphs give the same fused, unfused and on the host; of every fifth the gradients are checked instead.
// KILN_TEST_SEEDS=FIRST-LAST chooses the graphs.
#include "../support/catch.hpp"
#include "../support/devices.hpp"
#include "random/census.hpp"
#include "random/random_graph.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// Every array of the program, with one kernel for each operation.
Hosts run_unfused(const Program& statements) {
  const Unfused unfused;
  const Arrays arrays = run<Array>(statements);
  eval(arrays);
  Hosts values;
  for (const Array& x : arrays) values.push_back(download(x));
  return values;
}

/// Runs as a user's program would: most arrays are dropped after their last use, so that they fuse away and their
/// buffers are overwritten, and some are evaluated on the way. The others are read at the end, in any order.
void check_fused(const Program& statements, const Hosts& expected, unsigned seed) {
  std::mt19937 generator(seed);
  const auto chance = [&](unsigned one_in) { return generator() % one_in == 0; };
  std::vector<size_t> last_use(statements.size(), SIZE_MAX);
  for (size_t k = 0; k < statements.size(); ++k) {
    for (const int operand : statements[k].operands) last_use[operand] = k;
  }

  Arrays arrays;
  std::string history;
  const auto evaluate_some = [&](unsigned one_in) {
    Arrays chosen;
    history += "eval";
    for (size_t k = 0; k < arrays.size(); ++k) {
      if (!arrays[k].has_value()) continue;
      const bool now = chance(one_in);
      if (now) chosen.push_back(arrays[k]);
      history += fmt::format(fmt::runtime(now ? " {}" : " ({} held)"), k);
    }
    history += ": " + explain(chosen) + "\n";
    INFO(history);
    REQUIRE_NOTHROW(eval(chosen));
  };
  for (const Statement& statement : statements) {
    Arrays operands = operands_of(statement, arrays);
    for (const int operand : statement.operands) {
      if (last_use[operand] == arrays.size() && !chance(6)) arrays[operand] = {};
    }
    arrays.push_back(statement.on_device(operands));
    operands.clear();
    if (chance(10)) evaluate_some(2);
  }
  evaluate_some(chance(3) ? 2 : 1);

  INFO(history);
  const size_t first = generator() % arrays.size();
  for (size_t turn = 0; turn < arrays.size(); ++turn) {
    const size_t k = (first + turn) % arrays.size();
    INFO("fused against unfused, array " << k);
    if (arrays[k].has_value()) REQUIRE(difference(arrays[k], expected[k]) == "");
  }
}

/// The sum of the arrays that nothing else uses, each weighed element by element.
template <class T, class Weigh>
auto weighed_ends(const Program& statements, const std::vector<T>& inputs, Weigh weigh) {
  decltype(weigh(inputs[0], 0)) total = 0;
  for (unsigned seed = 0; const T& end : ends_of(statements, run(statements, inputs)))
    total = total + weigh(end, ++seed);
  return total;
}

Real dot(const Host& a, const Host& b) {
  return std::inner_product(a.values.begin(), a.values.end(), b.values.begin(), Real{0});
}

/// Each gradient against finite differences on the host, along a random direction.
void check_gradients(const Program& statements, Census* census = nullptr) {
  const Hosts start = inputs_of<Host>(statements);
  const auto on_device = [&](const Arrays& inputs) {
    return weighed_ends(statements, inputs,
                        [](const Array& x, unsigned seed) { return sum(x * upload(tidy(x.shape(), f64, seed))); });
  };
  const Arrays arguments = inputs_of<Array>(statements);
  const auto [value, grads] = value_and_grad(on_device, arguments);
  if (census != nullptr) census->add(forms_for(grads));
  INFO(explain(grads));
  eval(grads);

  for (size_t n = 0; n < start.size(); ++n) {
    const Host direction = tidy(start[n].shape, f64, 99);
    const auto moved_by = [&](Real distance) {
      Hosts moved = start;
      for (size_t k = 0; k < direction.values.size(); ++k) moved[n].values[k] += distance * direction.values[k];
      return weighed_ends(statements, moved,
                          [](const Host& x, unsigned seed) { return dot(x, tidy(x.shape, f64, seed)); });
    };
    const Host grad = download(grads[n]);
    const Real above = moved_by(0x1p-20), slope = (above - moved_by(-0x1p-20)) * 0x1p19;
    INFO("input " << n << ": the slope is " << dot(grad, direction) << ", against " << slope);
    REQUIRE(std::abs(dot(grad, direction) - slope) <= 1e-6 * (1 + std::sqrt(dot(grad, grad))) + 1e-8 * std::abs(above));
  }
}

const char* narrowing_for(unsigned seed) { return std::array{as_it_is, gpu_shapes, cpu_shapes, least_gpu}[seed % 4]; }

Recipe::Numbers numbers_for(unsigned seed) {
  return !current_device().features().f64 ? Recipe::without_f64 : seed % 5 == 0 ? Recipe::polynomial : Recipe::any;
}

}  // namespace

TEST_CASE("random graphs give the same fused, unfused and on the host") {
  const std::pair seeds = chosen_seeds().value_or(std::pair{1U, 16U});
  const unsigned seed = GENERATE_COPY(Catch::Generators::range(seeds.first, seeds.second));
  const DeviceScope scope(narrowed_device(narrowing_for(seed)));
  const Program statements = RandomGraph(seed, {numbers_for(seed)}).statements;
  INFO("seed " << seed << " on '" << narrowing_for(seed) << "'\n" << listing(statements));

  if (numbers_for(seed) == Recipe::polynomial) return check_gradients(statements);
  // Each statement starts from the device's own operands, so that no rounding error grows.
  const Hosts unfused = run_unfused(statements);
  for (size_t k = 0; k < statements.size(); ++k) {
    INFO("unfused against the host, array " << k);
    REQUIRE(difference(unfused[k], statements[k].on_host(operands_of(statements[k], unfused)), statements[k].ulps) ==
            "");
  }
  check_fused(statements, unfused, seed);
}

// These are exact from end to end, so the host is their oracle, and no unfused kernel is built.
TEST_CASE("random graphs with scans, batched products and convolutions give what the host does") {
  const auto [first, end] = chosen_seeds().value_or(std::pair{1U, 46U});
  Census census;
  for (unsigned seed = first; seed < end; ++seed) {
    const DeviceScope scope(narrowed_device(narrowing_for(seed)));
    const Program statements = RandomGraph(seed, {numbers_for(seed), true, true}).statements;
    INFO("seed " << seed << " on '" << narrowing_for(seed) << "'\n" << listing(statements));
    if (numbers_for(seed) == Recipe::polynomial) {
      check_gradients(statements, &census);
      continue;
    }
    const Arrays found = ends_of(statements, run<Array>(statements));
    census.add(forms_for(found));
    INFO(explain(found));
    eval(found);
    const Hosts expected = ends_of(statements, run<Host>(statements));
    for (size_t k = 0; k < found.size(); ++k) {
      INFO("end " << k);
      CHECK(difference(found[k], expected[k]) == "");
    }
  }
  // A device without f64 gets other graphs, and no gradients.
  if (!chosen_seeds() && current_device().features().f64) census.check(1, {"reroll"});
}
