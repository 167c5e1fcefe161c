// Random graphs give the same fused, unfused and on the host; of every fifth the gradients are checked instead.
// KILN_TEST_SEEDS=FIRST-LAST chooses the graphs.
#include <sstream>

#include "../support/catch.hpp"
#include "../support/devices.hpp"
#include "random_graph.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

std::string listing(const std::vector<Statement>& statements) {
  std::string text;
  for (size_t k = 0; k < statements.size(); ++k) {
    const Statement& statement = statements[k];
    text += fmt::format("{:2}: {} {} = {} of {}\n", k, statement.dtype, statement.shape, statement.text,
                        statement.operands);
  }
  return text;
}

template <class T>
std::vector<T> operands_of(const Statement& statement, const std::vector<T>& all) {
  std::vector<T> operands;
  for (const int operand : statement.operands) operands.push_back(all[operand]);
  return operands;
}

/// Every array of the program, with one kernel for each operation.
Hosts run_unfused(const std::vector<Statement>& statements) {
  const Unfused unfused;
  Arrays arrays;
  for (const Statement& statement : statements) {
    Arrays operands = operands_of(statement, arrays);
    arrays.push_back(statement.on_device(operands));
  }
  eval(arrays);
  Hosts values;
  for (const Array& x : arrays) values.push_back(download(x));
  return values;
}

/// Runs as a user's program would: most arrays are dropped after their last use, so that they fuse away and their
/// buffers are overwritten, and some are evaluated on the way. The others are read at the end, in any order.
void check_fused(const std::vector<Statement>& statements, const Hosts& expected, unsigned seed) {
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

/// The sum of the arrays that nothing else uses, each weighed element by element. `inputs` stand for the statements
/// that have no operands.
template <class T, class Apply, class Weigh>
auto weighed_ends(const std::vector<Statement>& statements, const std::vector<T>& inputs, Apply apply, Weigh weigh) {
  std::vector<T> all;
  std::vector<bool> used(statements.size());
  auto input = inputs.begin();
  for (const Statement& statement : statements) {
    std::vector<T> operands = operands_of(statement, all);
    all.push_back(operands.empty() ? *input++ : apply(statement, operands));
    for (const int operand : statement.operands) used[operand] = true;
  }
  decltype(weigh(all[0], Host())) total = 0;
  for (size_t k = 0; k < statements.size(); ++k) {
    if (!used[k]) total = total + weigh(all[k], tidy(statements[k].shape, f64, k));
  }
  return total;
}

Real dot(const Host& a, const Host& b) {
  return std::inner_product(a.values.begin(), a.values.end(), b.values.begin(), Real{0});
}

/// Each gradient against finite differences on the host, along a random direction.
void check_gradients(const std::vector<Statement>& statements) {
  Hosts start;
  Arrays arguments;
  for (const Statement& statement : statements) {
    if (!statement.operands.empty()) continue;
    Arrays none;
    start.push_back(statement.on_host({}));
    arguments.push_back(statement.on_device(none));
  }
  const auto on_device = [&](const Arrays& inputs) {
    return weighed_ends(
        statements, inputs, [](const Statement& statement, Arrays& in) { return statement.on_device(in); },
        [](const Array& x, const Host& w) { return sum(x * upload(w)); });
  };
  const auto [value, grads] = value_and_grad(on_device, arguments);
  INFO(explain(grads));
  eval(grads);

  for (size_t n = 0; n < start.size(); ++n) {
    const Host direction = tidy(start[n].shape, f64, 99);
    const auto moved_by = [&](Real distance) {
      Hosts moved = start;
      for (size_t k = 0; k < direction.values.size(); ++k) moved[n].values[k] += distance * direction.values[k];
      return weighed_ends(
          statements, moved, [](const Statement& statement, const Hosts& in) { return statement.on_host(in); }, dot);
    };
    const Host grad = download(grads[n]);
    const Real above = moved_by(0x1p-20), slope = (above - moved_by(-0x1p-20)) * 0x1p19;
    INFO("input " << n << ": the slope is " << dot(grad, direction) << ", against " << slope);
    REQUIRE(std::abs(dot(grad, direction) - slope) <= 1e-6 * (1 + std::sqrt(dot(grad, grad))) + 1e-8 * std::abs(above));
  }
}

std::pair<unsigned, unsigned> seed_range() {
  std::istringstream text(detail::environment("KILN_TEST_SEEDS").value_or("1-15"));
  unsigned first = 0, last = 0;
  char dash = 0;
  if (!(text >> first >> dash >> last) || dash != '-' || first > last)
    FAIL("KILN_TEST_SEEDS is FIRST-LAST, as in 1-5000");
  return {first, last + 1};
}

}  // namespace

TEST_CASE("random graphs give the same fused, unfused and on the host") {
  using Kind = RandomGraph::Kind;
  const unsigned seed = GENERATE(Catch::Generators::range(seed_range().first, seed_range().second));
  const char* narrowing = std::array{as_it_is, gpu_shapes, cpu_shapes, least_gpu}[seed % 4];
  const DeviceScope scope(narrowed_device(narrowing));
  const Kind kind = !current_device().features().f64 ? Kind::without_f64 : seed % 5 == 0 ? Kind::polynomial : Kind::any;
  const std::vector<Statement> statements = RandomGraph(seed, kind).statements;
  INFO("seed " << seed << " on '" << narrowing << "'\n" << listing(statements));

  if (kind == Kind::polynomial) return check_gradients(statements);
  // Each statement starts from the device's own operands, so that no rounding error grows.
  const Hosts unfused = run_unfused(statements);
  for (size_t k = 0; k < statements.size(); ++k) {
    INFO("unfused against the host, array " << k);
    REQUIRE(difference(unfused[k], statements[k].on_host(operands_of(statements[k], unfused)), statements[k].ulps) ==
            "");
  }
  check_fused(statements, unfused, seed);
}
