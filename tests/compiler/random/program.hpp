// Programs of array operations, in which each statement has a meaning on the host too.
#pragma once

#include <fmt/ranges.h>

#include "../../support/host.hpp"

namespace kiln::test {

using Hosts = std::vector<Host>;

/// Makes one array from earlier ones.
struct Statement {
  std::string text;
  std::vector<int> operands;
  std::function<Array(Arrays&)> on_device;  // may move from its operands
  std::function<Host(const Hosts&)> on_host;
  double ulps = 0;
  bool tidy = false;  // sums and products of its elements are exact, and it holds no -0
  Shape shape{};
  DType dtype = f32;

  Array operator()(Arrays in) const { return on_device(in); }
  Host operator()(const Hosts& in) const { return on_host(in); }
};

using Program = std::vector<Statement>;

inline std::string listing(const Program& statements) {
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

/// Every array of the program. `inputs` stand for the first statements that have no operands.
template <class T>
std::vector<T> run(const Program& statements, const std::vector<T>& inputs = {}) {
  std::vector<T> all;
  auto input = inputs.begin();
  for (const Statement& statement : statements)
    all.push_back(statement.operands.empty() && input != inputs.end() ? *input++
                                                                      : statement(operands_of(statement, all)));
  return all;
}

/// The arrays of the statements that have no operands.
template <class T>
std::vector<T> inputs_of(const Program& statements) {
  std::vector<T> inputs;
  for (const Statement& statement : statements) {
    if (statement.operands.empty()) inputs.push_back(statement(std::vector<T>()));
  }
  return inputs;
}

/// Of all the program's arrays, those that nothing else uses.
template <class T>
std::vector<T> ends_of(const Program& statements, const std::vector<T>& all) {
  std::vector<bool> used(statements.size());
  for (const Statement& statement : statements) {
    for (const int operand : statement.operands) used[operand] = true;
  }
  std::vector<T> ends;
  for (size_t k = 0; k < all.size(); ++k) {
    if (!used[k]) ends.push_back(all[k]);
  }
  return ends;
}

}  // namespace kiln::test
