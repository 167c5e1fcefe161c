#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

#include "../base/format.hpp"
#include "../base/source_text.hpp"
#include "../emit/writer.hpp"
#include "body.hpp"

namespace kiln::detail {

namespace phase_bodies {

inline constexpr size_t nowhere = std::string::npos;

/// What would mean something else in a joined launch, or read stale values.
inline bool is_bound_to_its_launch(std::string_view text) {
  constexpr std::array signs{"get_global_", "get_group_id", "get_num_groups", "get_local_size", "restrict", ".nc",
                             "%%",          "bar.",         "barrier.",       "maxnreg",        ".shared ", "exit;"};
  return std::ranges::any_of(signs, [&](const char* sign) { return text.find(sign) != nowhere; });
}

/// Makes a pointer of the declaration of the local array, which a function cannot have. False for a second one, or one
/// of another form.
inline bool borrow_local_memory(PhaseBody& body) {
  std::string& text = body.source.text;
  for (size_t at = 0; (at = text.find(" local ", at + 1)) != nowhere;) {
    if (text.find_last_not_of(' ', at) != text.rfind('\n', at)) continue;
    const size_t type = at + 7, mark = text.find_first_of("*[;", type), name = text.rfind(' ', mark) + 1;
    if (text[mark] == '*') continue;
    const std::string element = text.substr(type, name - 1 - type);
    char* rest = nullptr;
    const int64_t count = std::strtoll(&text[mark + 1], &rest, 10);
    const bool plain = text[mark] == '[' && rest[0] == ']' && rest[1] != '[';
    if (!plain || body.local_bytes > 0 || (element != "uint4" && element != "ulong4")) return false;
    body.local_bytes = count * (element == "uint4" ? 16 : 32);
    text.replace(type, text.find(';', type) - type,
                 formatted("{0}* const {1} = (local {0}*)own_memory", element, text.substr(name, mark - name)));
  }
  return true;
}

inline std::vector<std::string> types_in(std::string_view parameters) {
  std::vector<std::string> types;
  while (!parameters.empty()) {
    parameters.remove_prefix(parameters.find_first_not_of(", \n"));
    const std::string_view declaration = parameters.substr(0, parameters.find(','));
    types.emplace_back(declaration.substr(0, declaration.rfind(' ')));
    parameters.remove_prefix(declaration.size());
  }
  return types;
}

}  // namespace phase_bodies

KILN_INLINE std::optional<PhaseBody> as_phase_body(const KernelSource& kernel) {
  using namespace phase_bodies;
  PhaseBody body{kernel, {}};
  std::string& text = body.source.text;
  text =
      replaced(replaced(replaced(text, " restrict", ""), "ld.global.nc", "ld.global"), "get_group_id(0)", "own_group");
  const size_t head = text.find("\nkernel "), open = text.find(formatted("\nvoid {}(", kernel.name), head);
  if (open == nowhere) return std::nullopt;
  const size_t first = text.find('(', open) + 1;
  body.types = types_in(std::string_view(text).substr(first, text.find(')', first) - first));
  text.insert(first, "int own_group, local uint4* own_memory,\n    ");
  text.replace(head, open - head, "\n__attribute__((always_inline))");
  if (is_bound_to_its_launch(text) || std::ranges::any_of(kernel.helpers, is_bound_to_its_launch) ||
      !borrow_local_memory(body))
    return std::nullopt;
  return body;
}

KILN_INLINE void rename(PhaseBody& body, std::string_view suffix) {
  std::map<std::string, std::string, std::less<>> names;
  const auto extend = [&](std::string& name) { name = names[name] = name + std::string(suffix); };
  extend(body.source.name);
  std::ranges::for_each(body.source.symbols, extend);
  body.source.text = substitute(body.source.text, names);
}

}  // namespace kiln::detail
