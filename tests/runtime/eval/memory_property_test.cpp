// Random programs run lazily in twice the memory that they take with an eval() after each operation.
#include <random>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/room.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// A loop over a few random statements on integer matrices, which leave nothing to rounding.
class Program {
 public:
  Program(unsigned seed, bool eager) : engine_(seed), eager_(eager) {}

  std::vector<int> run() && {
    for (Array& variable : variables_) variable = uploaded();
    std::vector<Statement> body(3 + below(4));
    for (Statement& statement : body) statement = {below(14), below(3), below(3), below(3)};
    for (size_t turn = 0, turns = 10 + below(30); turn < turns; ++turn) {
      for (const Statement& statement : body) execute(statement);
    }
    for (const Array& variable : variables_) history_.push_back(made(sum(variable)));
    if (below(2) == 0) eval(history_);
    for (const Array& small : history_) read(small);
    return read_;
  }

 private:
  static constexpr int64_t side = 128;

  struct Statement {
    size_t kind, target, first, second;
  };

  size_t below(size_t count) { return engine_() % count; }

  Array uploaded() {
    std::vector<int> values(side * side);
    std::ranges::generate(values, [next = static_cast<int>(below(100))]() mutable { return next++ % 101; });
    return array(values, {side, side});
  }

  Array made(Array value) const {
    if (eager_) eval(value);
    return value;
  }

  void read(const Array& small) {
    for (const int64_t value : small.to_vector<int64_t>()) read_.push_back(static_cast<int>(value));
  }

  Array sums(const Array& x) const { return made(astype(made(cumsum(x, 1)), i32)); }

  void execute(const Statement& statement) {
    Array& target = variables_[statement.target];
    const Array &a = variables_[statement.first], &b = variables_[statement.second];
    switch (statement.kind) {
      case 0: target = uploaded(); break;
      case 1: target = made(a + b); break;
      case 2: target = made(target + made(a * uploaded())); break;
      case 3: target = made(matmul(a, b)); break;
      case 4: target = made(made(matmul(a, b)) + target); break;
      case 5: target = made(target + sums(made(a + static_cast<int>(below(9))))); break;
      case 6: target = made(made(transpose(a)) - b); break;
      case 7: target = made(made(concat({a, b}))(range(1, side + 1)) + 1); break;
      case 8: target = made(take(a, made(made(max(b, 0)) & (side - 1)), 0)); break;
      case 9: history_.push_back(made(max(a))); break;
      case 10: history_.push_back(made(max(made(matmul(a, b)), 1))); break;
      case 11: history_.push_back(made(a(3) + b(5))); break;
      case 12: read(made(min(a))); break;
      default: eval(target);
    }
  }

  std::mt19937 engine_;
  bool eager_;
  std::array<Array, 3> variables_;
  Arrays history_;
  std::vector<int> read_;
};

void check_seed(unsigned seed, const char* narrowing) {
  CAPTURE(seed, narrowing);
  const DeviceScope scope(narrowed_device(narrowing));
  const Room measured;
  const std::vector<int> expected = Program(seed, true).run();
  const Room limited(2 * measured.peak());
  CHECK((Program(seed, false).run() == expected));
}

}  // namespace

TEST_CASE("a lazy program needs at most twice an eager one's memory") {
  const unsigned seed = GENERATE(Catch::Generators::range(1U, 9U));
  check_seed(seed, seed % 2 == 0 ? cpu_shapes : gpu_shapes);
}

TEST_CASE("so do many more", "[large]") {
  const unsigned seed = GENERATE(Catch::Generators::range(9U, 200U));
  check_seed(seed, seed % 2 == 0 ? cpu_shapes : gpu_shapes);
}
