// A program as one line of Kiln code. A value that is used once stands where it is used, and any other has a name.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "program.hpp"

namespace bench::sweep {
namespace {

/// Names, with their members as in `p.axis`, and single characters.
std::vector<std::string_view> tokens_of(std::string_view text) {
  const auto in_name = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.'; };
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    const auto length = std::max<size_t>(std::ranges::find_if_not(text, in_name) - text.begin(), 1);
    tokens.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return tokens;
}

/// The step that a token stands for, or -1.
int operand_named(std::string_view token, const Step& step) {
  return token == "x" || token == "y" || token == "z" ? step.operands[token[0] - 'x'] : -1;
}

std::string with_parameter(std::string_view token, const Parameters& p) {
  if (token == "p.axes") return fmt::format("{{{}}}", fmt::join(p.axes, ", "));
  if (token == "p.shape") return fmt::format("{{{}}}", fmt::join(p.shape, ", "));
  if (token == "p.dtype") return std::string(kiln::name_of(p.dtype));
  if (token == "p.axis") return std::to_string(p.axis);
  if (token == "p.n") return std::to_string(p.n);
  if (token == "p.stride") return std::to_string(p.stride);
  if (token == "p.padding") return std::to_string(p.padding);
  if (token == "p.dilation") return std::to_string(p.dilation);
  if (token == "p.groups") return std::to_string(p.groups);
  return std::string(token);
}

/// Whether it has a binary operator outside all brackets.
bool is_open(std::string_view expression) {
  int depth = 0;
  for (const char c : expression) {
    depth += c == '(' ? 1 : c == ')' ? -1 : 0;
    if (c == ' ' && depth == 0) return true;
  }
  return false;
}

std::string expression_of(const Step& step, const std::vector<std::string>& texts) {
  const std::vector<std::string_view> tokens = tokens_of(step.form.text);
  std::string text;
  for (size_t k = 0; k < tokens.size(); ++k) {
    const int operand = operand_named(tokens[k], step);
    if (operand < 0) {
      text += with_parameter(tokens[k], step.parameters);
      continue;
    }
    const bool opens = text.ends_with('(') || text.ends_with('{') || text.ends_with(", ");
    const bool whole_argument = opens && k + 1 < tokens.size() && tokens[k + 1].find_first_of(",)}") == 0;
    text += is_open(texts[operand]) && !whole_argument ? "(" + texts[operand] + ")" : texts[operand];
  }
  return text;
}

std::string declaration_of(const Input& input) {
  const std::string type = fmt::format("{}{}", input.dtype, input.shape);
  if (input.fill == Fill::numbers) return type;
  const char* order = input.fill == Fill::indices ? "" : input.fill == Fill::sorted_indices ? " sorted" : " skewed";
  return fmt::format("{}{} below {}", type, order, input.n);
}

std::vector<int> count_uses(const Program& program) {
  std::vector<int> uses(program.steps.size());
  for (const int output : program.outputs) ++uses[output];
  for (const Step& step : program.steps) {
    for (const std::string_view token : tokens_of(step.form.text)) {
      if (const int operand = operand_named(token, step); operand >= 0) ++uses[operand];
    }
  }
  return uses;
}

}  // namespace

std::string to_string(const Program& program) {
  const std::vector<int> uses = count_uses(program);
  std::vector<std::string> texts, inputs, floats, outputs;
  std::string code = program.arithmetic.tf32 ? "set_matmul_precision(Precision::tf32); " : "";
  char next_name = 'a';
  for (const Step& step : program.steps) {
    if (step.input >= 0) {
      const Input& input = program.inputs[step.input];
      texts.emplace_back(1, next_name++);
      inputs.push_back(fmt::format("{} = {}", texts.back(), declaration_of(input)));
      if (kiln::is_float(input.dtype)) floats.push_back(texts.back());
    } else if (std::string expression = expression_of(step, texts); uses[texts.size()] == 1) {
      texts.push_back(std::move(expression));
    } else {
      texts.emplace_back(1, next_name++);
      code += fmt::format("{} = {}; ", texts.back(), expression);
    }
  }
  for (const int output : program.outputs) outputs.push_back(texts[output]);
  code += program.gradient ? fmt::format("vjp({}, {{{}}})", outputs[0], fmt::join(floats, ", "))
                           : fmt::format("eval({})", fmt::join(outputs, ", "));
  return fmt::format("{}: {}", fmt::join(inputs, ", "), code);
}

}  // namespace bench::sweep
