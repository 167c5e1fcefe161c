#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "../base/format.hpp"
#include "../base/source_text.hpp"
#include "homes.hpp"
#include "render.hpp"

namespace kiln::detail {

namespace rendering {

/// Where an array starts in a phase's memory, if those before it end at `end`. That memory is aligned to 128 bytes.
inline int64_t start_of(const LocalArray& array, int64_t end) {
  int64_t element_bytes = array.bytes;
  for (const int64_t extent : array.extents) element_bytes /= std::max<int64_t>(extent, 1);
  const int64_t alignment = std::max({int64_t{array.alignment}, element_bytes, int64_t{16}});
  return (end + alignment - 1) / alignment * alignment;
}

inline bool takes_homes(const KernelForm& form, KernelRole role) {
  return form.homes > 0 && role == KernelRole::kernel;
}

inline bool is_packed(const Parameter& parameter, const KernelForm& form, KernelRole role) {
  return form.packs_values && role == KernelRole::kernel && parameter.use == Parameter::Use::value;
}

/// The type of the struct.
inline constexpr const char* values_type = "PackedValues";

class Renderer {
 public:
  explicit Renderer(KernelRole role) : role_(role) {}

  void statements(const std::vector<Statement>& block, int depth) {
    for (const Statement& each : block) statement(each, depth);
  }

  void whole(const KernelForm& form, std::string_view suffix) {
    put({"// ", replaced(form.source.expression, "\n", "\n// "), "\n"});
    if (!suffix.empty()) {
      for (const std::string& symbol : form.source.symbols) macro(symbol, symbol + std::string(suffix));
    }
    if (form.read_only_loads)
      macro("READ_ONLY_LOAD", role_ == KernelRole::kernel ? "\"ld.global.nc\"" : "\"ld.global\"");
    for (const KernelFunction& each : form.functions) function(each);
    statements(form.preamble, 0);
    head(form, suffix);
    if (form.opaque.empty()) {
      body(form);
    } else {
      put({form.parameters.empty() ? "" : ",", form.opaque, "\n"});
    }
    text += undefines_;
  }

  std::string text;

 private:
  static constexpr size_t widest = 117;

  void put(std::initializer_list<std::string_view> pieces) {
    for (const std::string_view piece : pieces) text += piece;
  }

  void line(int depth, std::initializer_list<std::string_view> pieces) {
    text.append(size_t{2} * depth, ' ');
    put(pieces);
    text += '\n';
  }

  /// What stands between a type and a name.
  const char* qualifier(bool unaliased) const { return unaliased && role_ == KernelRole::kernel ? " restrict " : " "; }

  void macro(std::string_view head, std::string_view meaning) {
    line(0, {"#define ", head, " ", meaning});
    undefines_.append("#undef ").append(head.substr(0, head.find('('))) += '\n';
  }

  void statement(const Statement& s, int depth) {
    switch (s.kind) {
      case Statement::Kind::text:
        for (size_t at = 0, end = 0; at < s.text.size(); at = end + 1) {
          end = s.text.find('\n', at);
          line(end == at || s.text[at] == '#' ? 0 : depth, {std::string_view(s.text).substr(at, end - at)});
        }
        return;
      case Statement::Kind::value: return line(depth, {"const ", s.type, " ", s.name, " = ", s.text, ";"});
      case Statement::Kind::variable:
        return line(depth, {s.type, qualifier(s.unaliased), s.name, s.text.empty() ? "" : " = ", s.text, ";"});
      case Statement::Kind::macro: return macro(s.name, s.text);
      case Statement::Kind::barrier: return line(depth, {"barrier(CLK_LOCAL_MEM_FENCE);"});
      case Statement::Kind::block:
      case Statement::Kind::branch:
      case Statement::Kind::loop:
        line(depth, {s.text, s.text.empty() ? "{" : " {"});
        statements(s.body, depth + 1);
        return line(depth, {"}", s.tail});
    }
  }

  /// They follow an opening bracket, or other parameters.
  void parameters(const std::vector<Parameter>& list) {
    size_t line_start = text.rfind('\n');
    for (const Parameter& parameter : list) {
      const std::string declaration = type_of(parameter) + qualifier(parameter.unaliased) + parameter.name;
      if (!text.ends_with('(')) text += ", ";
      if (text.size() - line_start + declaration.size() > widest) {
        if (text.ends_with(' ')) text.pop_back();
        line_start = text.size();
        text += "\n    ";
      }
      text += declaration;
    }
  }

  /// Declares the packed values, each as `declarator` spells it for a name. Neighbours of one type share a line.
  void declare_packed(std::string_view declarator) {
    size_t line_start = text.size();
    for (size_t k = 0; k < packed_.size(); ++k) {
      const std::string piece = replaced(declarator, "$", packed_[k].name);
      if (k == 0 || packed_[k].element != packed_[k - 1].element || text.size() - line_start + piece.size() >= widest) {
        line_start = text.size();
        put({"\n  ", packed_[k].element});
      } else {
        text.back() = ',';
      }
      put({" ", piece, ";"});
    }
    text += '\n';
  }

  void function(const KernelFunction& f) {
    put({"__attribute__((always_inline)) ", f.result, " ", f.name, "("});
    parameters(f.parameters);
    text += ") {\n";
    statements(f.body, 1);
    text += "}\n";
  }

  void head(const KernelForm& form, std::string_view suffix) {
    std::vector<Parameter> passed;
    if (takes_homes(form, role_)) passed.push_back({"uint", "homes", {}, Parameter::Use::written});
    for (const Parameter& parameter : form.parameters)
      (is_packed(parameter, form, role_) ? packed_ : passed).push_back(parameter);
    if (!packed_.empty()) {
      text += "typedef struct {";
      declare_packed("$");
      put({"} ", values_type, ";\n"});
      passed.push_back({values_type, "pack", {}});
    }
    if (role_ == KernelRole::kernel) {
      text += formatted("kernel __attribute__((reqd_work_group_size({}, 1, 1){}))\n", form.source.group_size,
                        form.own_vectors ? ", vec_type_hint(float16)" : "");
    } else {
      text += "__attribute__((always_inline))\n";
    }
    put({"void ", form.source.name, suffix,
         role_ == KernelRole::kernel ? "(" : "(int own_group, local uint4* own_memory"});
    parameters(passed);
  }

  /// A function can have no local array, so a phase has a pointer, which is indexed as the array would be.
  void local_array(const LocalArray& array, int64_t start) {
    std::string inner;
    for (size_t axis = 1; axis < array.extents.size(); ++axis) inner += formatted("[{}]", array.extents[axis]);
    if (role_ == KernelRole::kernel) {
      const std::string aligned =
          array.alignment > 0 ? formatted(" __attribute__((aligned({})))", array.alignment) : "";
      text += formatted("  local {} {}[{}]{}{};\n", array.element, array.name, array.extents[0], inner, aligned);
    } else {
      text += formatted("  local {0} (*const {1}){2} = (local {0} (*){2})(own_memory + {3});\n", array.element,
                        array.name, inner, start / 16);
    }
  }

  void body(const KernelForm& form) {
    text += ") {";
    declare_packed("$ = pack.$");
    const std::string_view own = form.homes > 0 ? homes::claim : "get_group_id(0)";
    const std::string_view number = role_ == KernelRole::kernel ? own : "own_group";
    if (!form.group.empty()) line(1, {form.index, " ", form.group, " = (", form.index, ")", number, ";"});
    int64_t end = 0;
    for (const LocalArray& array : form.locals) {
      const int64_t start = start_of(array, end);
      local_array(array, start);
      end = start + array.bytes;
    }
    statements(form.body, 1);
    text += "}\n";
  }

  KernelRole role_;
  std::string undefines_;
  std::vector<Parameter> packed_;
};

}  // namespace rendering

KILN_INLINE KernelSource render(const KernelForm& form, KernelRole role, std::string_view suffix) {
  rendering::Renderer renderer(role);
  renderer.whole(form, suffix);
  KernelSource source = form.source;
  source.text = std::move(renderer.text);
  source.name += suffix;
  if (rendering::takes_homes(form, role)) source.homes = form.homes, source.helpers.push_back(homes::helper());
  for (std::string& symbol : source.symbols) symbol += suffix;
  if (form.packs_values && role == KernelRole::kernel) {
    source.symbols.emplace_back(rendering::values_type);
    for (const Parameter& parameter : form.parameters)
      source.packed.push_back(rendering::is_packed(parameter, form, role));
  }
  return source;
}

KILN_INLINE KernelSource rendered_kernel(KernelForm form) {
  KernelSource source = render(form, KernelRole::kernel);
  source.form = std::make_shared<const KernelForm>(std::move(form));
  return source;
}

KILN_INLINE std::string render(const std::vector<Statement>& statements) {
  rendering::Renderer renderer(KernelRole::kernel);
  renderer.statements(statements, 1);
  return std::move(renderer.text);
}

KILN_INLINE std::string type_of(const Parameter& parameter) {
  if (parameter.use == Parameter::Use::value) return parameter.element;
  return (parameter.use == Parameter::Use::read ? "global const " : "global ") + parameter.element + "*";
}

KILN_INLINE int64_t local_bytes_of(const KernelForm& form) {
  int64_t end = 0;
  for (const LocalArray& array : form.locals) end = rendering::start_of(array, end) + array.bytes;
  return (end + 15) / 16 * 16;
}

}  // namespace kiln::detail
