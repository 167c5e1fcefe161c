#pragma once

#include <algorithm>
#include <utility>

#include "merge.hpp"

namespace kiln::detail {

namespace merging {

// Keeps compiles short.
inline constexpr size_t max_text = 24 << 10;

// A sum of work-groups stays within 32 bits.
inline constexpr int64_t max_groups = 1 << 22;

/// Drafts with one text.
using Family = std::vector<const Draft*>;

inline bool same_text(const Draft& a, const Draft& b) {
  const auto same = [](const Parameter& x, const Parameter& y) { return x.type == y.type && x.name == y.name; };
  return a.body == b.body && std::ranges::equal(a.parameters, b.parameters, same);
}

/// Whether a parameter has one value throughout a family. Sizes are left out, for they coincide by chance.
inline bool common(const Family& family, size_t parameter) {
  const PlanArgument& first = family[0]->parameters[parameter].argument;
  if (family.size() == 1) return true;
  return first.kind != PlanArgument::Kind::constant && std::ranges::all_of(family, [&](const Draft* draft) {
           const PlanArgument& own = draft->parameters[parameter].argument;
           return own.kind == first.kind && always_equal(own.value, first.value) &&
                  (own.kind == PlanArgument::Kind::scalar || own.index == first.index);
         });
}

class Bundle {
 public:
  /// Takes the draft in, if the limits allow.
  bool admit(const Draft& draft, const Target& target) {
    if (!families_.empty()) {
      const Draft& first = *families_[0][0];
      const auto fits = [](const Draft& d) {
        return d.mergeable && d.index == "int" && d.launch.command.groups <= max_groups;
      };
      if (!fits(first) || !fits(draft) || first.launch.source.group_size != draft.launch.source.group_size)
        return false;
    }
    auto family = std::ranges::find_if(families_, [&](const Family& f) { return same_text(*f[0], draft); });
    if (family == families_.end()) family = families_.emplace(families_.end());
    family->push_back(&draft);
    if (++members_ == 1 || within(target)) return true;
    --members_;
    family->pop_back();
    if (family->empty()) families_.pop_back();
    return false;
  }

  Draft merged() const {
    if (members_ == 1) return *families_[0][0];
    Draft all;
    KernelSource& source = all.launch.source;
    const KernelSource& first = families_[0][0]->launch.source;
    source.kind = first.kind;
    source.group_size = first.group_size;
    source.name = fmt::format("{}_and_{}_more", first.name, members_ - 1);
    source.signature = fmt::format("parts: {}\n", members_);
    all.launch.command.groups = 0;
    all.launch.command.reason = families_[0][0]->launch.command.reason;
    for (const Family& family : families_) add_family(all, family);
    source.expression.pop_back();
    return all;
  }

 private:
  bool within(const Target& target) const {
    size_t text = 0, bytes = 0;
    for (const Family& family : families_) {
      text += family[0]->body.size();
      bytes += 4 * family.size();
      for (size_t k = 0; k < family[0]->parameters.size(); ++k) {
        bytes += family[0]->parameters[k].argument.size * (common(family, k) ? 1 : family.size());
      }
    }
    return text <= max_text && std::cmp_less_equal(bytes, target.argument_bytes);
  }

  static void add_effects(Launch& all, const Launch& part) {
    const auto append = [](auto& to, const auto& from) { to.insert(to.end(), from.begin(), from.end()); };
    append(all.reads, part.reads);
    append(all.writes, part.writes);
    append(all.in_place, part.in_place);
    append(all.bases, part.bases);
    all.command.groups += part.command.groups;
    all.command.bytes += part.command.bytes;
    all.source.needs_f64 |= part.source.needs_f64;
    for (const std::string& helper : part.source.helpers) {
      if (std::ranges::find(all.source.helpers, helper) == all.source.helpers.end())
        all.source.helpers.push_back(helper);
    }
  }

  static void add_family(Draft& all, const Family& family) {
    const Draft& model = *family[0];
    const size_t base = all.parameters.size();
    all.scratch_bytes = std::max(all.scratch_bytes, model.scratch_bytes);
    const auto add_parameter = [&](const Parameter& parameter) {
      all.parameters.push_back(
          {parameter.type, fmt::format("{}_{}", parameter.name, all.parameters.size()), parameter.argument});
      return all.parameters.back().name;
    };
    std::string declarations, choice, start = base == 0 ? "" : all.parameters.back().name;
    for (size_t k = 0; k < model.parameters.size(); ++k) {
      const Parameter& parameter = model.parameters[k];
      declarations += fmt::format("    {} {}{};\n", parameter.type, parameter.name,
                                  common(family, k) ? " = " + add_parameter(parameter) : "");
    }
    for (const Draft* draft : family) {
      std::string assignments = start.empty() ? "" : fmt::format(" group -= {};", start);
      for (size_t k = 0; k < model.parameters.size(); ++k) {
        if (!common(family, k))
          assignments += fmt::format(" {} = {};", model.parameters[k].name, add_parameter(draft->parameters[k]));
      }
      add_effects(all.launch, draft->launch);
      start = add_parameter({"int", "end", {.size = 4, .value = all.launch.command.groups}});
      const std::string test = draft == family.back() ? "" : fmt::format("if (group < {}) ", start);
      choice += fmt::format("    {}{}{{{} }}\n", draft == family[0] ? "" : "else ", test, assignments);
    }
    all.body += fmt::format("  {}if (group < {}) {{\n{}{}", base == 0 ? "" : "else ", start, declarations, choice);
    for (size_t at = 0; at < model.body.size();) {
      const size_t next = model.body.find('\n', at) + 1;
      all.body += "  " + model.body.substr(at, next - at);
      at = next;
    }
    // LLVM joins the last stores of two branches. If only one has barriers, PoCL and Intel's runtime then run those
    // stores for work-items that should skip them. So such a branch ends with a barrier.
    if (model.scratch_bytes > 0) all.body += "    barrier(CLK_LOCAL_MEM_FENCE);\n";
    all.body += "  }\n";
    all.launch.source.expression +=
        model.launch.source.expression + (family.size() > 1 ? fmt::format("  ({} times)\n", family.size()) : "\n");
    all.launch.source.signature += model.launch.source.signature;
  }

  std::vector<Family> families_;
  size_t members_ = 0;
};

}  // namespace merging

KILN_INLINE std::vector<Draft> merge_drafts(std::vector<Draft> drafts, const Target& target) {
  std::ranges::stable_sort(
      drafts, {}, [](const Draft& draft) { return std::pair(!draft.mergeable, draft.launch.source.group_size); });
  std::vector<merging::Bundle> launches;
  for (const Draft& draft : drafts) {
    if (launches.empty() || !launches.back().admit(draft, target)) launches.emplace_back().admit(draft, target);
  }
  std::vector<Draft> merged;
  merged.reserve(launches.size());
  for (const merging::Bundle& launch : launches) merged.push_back(launch.merged());
  return merged;
}

}  // namespace kiln::detail
