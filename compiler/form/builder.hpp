// How every generator makes its KernelForm. Types and expressions are given as OpenCL C spells them.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../base/format.hpp"
#include "../base/linkage.hpp"
#include "kernel_form.hpp"

namespace kiln::detail {

/// `type` is that of a value, or such as "global const float* restrict".
KILN_INLINE Parameter parameter_of(std::string_view type, std::string name, const PlanArgument& argument = {});

/// Adds to `all` the helpers and the features that `part` needs.
KILN_INLINE void take_needs(KernelSource& all, const KernelSource& part);

class KernelBuilder {
 public:
  /// Statements go to the end of the form's body, or of its `preamble`.
  explicit KernelBuilder(KernelForm& form, std::vector<Statement> KernelForm::*place = &KernelForm::body)
      : form_(&form), open_{&(form.*place)} {}
  KernelBuilder(const KernelBuilder&) = delete;
  KernelBuilder& operator=(const KernelBuilder&) = delete;

  // ---- Statements

  /// One line of opaque text.
  template <class... Args>
  void write(FormatPattern<Args...> pattern, const Args&... args) {
    add_text(formatted(pattern, args...));
  }

  /// Any number of lines, with no formatting.
  KILN_INLINE void lines(std::string_view text);

  /// Starts a loop or a branch with this head, or for "" a plain block.
  template <class... Args>
  void open(FormatPattern<Args...> pattern, const Args&... args) {
    open_block(formatted(pattern, args...));
  }
  KILN_INLINE void close(std::string_view tail = {});

  /// Declares a constant, and gives its name.
  KILN_INLINE std::string let(std::string type, std::string name, std::string expression);

  /// Declares a variable with the name and the type of a parameter.
  KILN_INLINE void variable(const Parameter& like, std::string initial = {});

  /// Declares constants that are known when the kernel is compiled.
  KILN_INLINE void constants(std::initializer_list<std::pair<std::string, int64_t>> values);

  /// A macro, until the end of the kernel. `head` may have parameters: "LESS(a, b)".
  KILN_INLINE void define(std::string_view head, std::string_view text);

  KILN_INLINE void barrier();

  /// Adds the statements of `part`, with all that they need but its parameters.
  KILN_INLINE void include(const KernelForm& part);

  /// Takes away the statements so far, for a function().
  std::vector<Statement> take() { return std::exchange(*open_.back(), {}); }

  // ---- All else

  /// Gives its name.
  KILN_INLINE std::string add_parameter(std::string_view type, std::string name, const PlanArgument& argument = {});

  /// `element` is a built-in type: a number or a vector.
  KILN_INLINE void local_array(std::string element, std::string name, std::vector<int64_t> extents, int alignment = 0);

  /// A function of `own`, and then of the kernel's parameters so far. Gives the names of those, for a call.
  KILN_INLINE std::string function(std::string result, std::string name, std::vector<Parameter> own,
                                   std::vector<Statement> body);

  /// A function that kernels share. See KernelSource::helpers.
  KILN_INLINE void helper(std::string_view text);

  /// A string literal with PTX's instruction for a load of what the launch never writes.
  std::string_view read_only_load() {
    form_->read_only_loads = true;
    return "READ_ONLY_LOAD";
  }

  /// Adds to the signature, for people.
  template <class T>
  void note(std::string_view property, const T& value) {
    form_->source.signature += formatted("{}: {}\n", property, value);
  }

 protected:
  /// For a class that has the form as a member, and so calls attach() once that exists.
  KernelBuilder() = default;
  void attach(KernelForm& form) { form_ = &form, open_ = {&form.body}; }

 private:
  KILN_INLINE Statement& add(Statement::Kind kind);
  KILN_INLINE void add_text(std::string_view line);
  KILN_INLINE void open_block(std::string head);

  KernelForm* form_ = nullptr;
  std::vector<std::vector<Statement>*> open_;  // the innermost last
};

}  // namespace kiln::detail
