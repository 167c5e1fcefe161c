#pragma once

#include <algorithm>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "../base/format.hpp"
#include "../base/sort_stably.hpp"
#include "merge.hpp"

namespace kiln::detail {

namespace merging {

// Keeps compiles short.
inline constexpr size_t max_text = 24 << 10;

// A sum of work-groups stays within 32 bits.
inline constexpr int64_t max_groups = 1 << 22;

inline bool same_text(const Draft& a, const Draft& b) {
  const auto same = [](const Parameter& x, const Parameter& y) {
    return x.element == y.element && x.name == y.name && x.use == y.use && x.unaliased == y.unaliased;
  };
  return &a == &b || (a.likeness == b.likeness && std::ranges::equal(a.parameters, b.parameters, same));
}

/// Sizes are left out, for they coincide by chance.
inline bool same_argument(const PlanArgument& a, const PlanArgument& b) {
  return a.kind != PlanArgument::Kind::constant && a.kind == b.kind && always_equal(b.value, a.value) &&
         (a.kind == PlanArgument::Kind::scalar || a.index == b.index);
}

inline bool may_share(const Part& a, const Part& b) {
  const auto fits = [](const Part& part) {
    return part.draft->mergeable && part.draft->index == "int" && part.launch.command.groups <= max_groups;
  };
  return fits(a) && fits(b) && a.draft->source.group_size == b.draft->source.group_size;
}

/// Parts with one text.
struct Family {
  explicit Family(const Part& first) : members{&first}, common(first.draft->parameters.size(), true) {}

  const Draft& model() const { return *members[0]->draft; }

  void add(const Part& part) {
    const std::vector<PlanArgument>&first = members[0]->launch.command.arguments, &own = part.launch.command.arguments;
    for (size_t k = 0; k < common.size(); ++k) common[k] = common[k] && same_argument(first[k], own[k]);
    members.push_back(&part);
  }

  size_t argument_bytes(const Target& target) const {
    size_t bytes = target.bytes_of_argument(4) * members.size();
    for (size_t k = 0; k < common.size(); ++k)
      bytes += target.bytes_of_argument(model().parameters[k].argument.size) * (common[k] ? 1 : members.size());
    return bytes;
  }

  bool has_common_buffer(size_t k) const { return common[k] && model().parameters[k].use != Parameter::Use::value; }

  /// Whether `other` has that same buffer as its parameter `twin`, and uses it in the same way.
  bool shares_buffer(size_t k, const Family& other, size_t twin) const {
    const Parameter &a = model().parameters[k], &b = other.model().parameters[twin];
    return other.common[twin] && a.use == b.use && a.unaliased == b.unaliased && a.element == b.element &&
           same_argument(members[0]->launch.command.arguments[k], other.members[0]->launch.command.arguments[twin]);
  }

  std::vector<const Part*> members;
  std::vector<bool> common;  // by parameter: whether it has one value throughout
};

/// A parameter of one of a launch's families.
struct Slot {
  size_t family, parameter;
};

/// The families of one launch. Each has as arguments the common ones, then for each member its own and where its
/// work-groups end. A driver takes longest over buffers, so one that is common in several families is passed once.
class Bundle {
 public:
  explicit Bundle(const Part& first) : families_{Family(first)} {}

  /// Takes the part in, if the limits allow.
  bool admit(const Part& part, const Target& target) {
    if (!may_share(first(), part)) return false;
    const auto kin =
        std::ranges::find_if(families_, [&](const Family& f) { return same_text(f.model(), *part.draft); });
    Family grown = kin == families_.end() ? Family(part) : *kin;
    if (kin != families_.end()) grown.add(part);
    size_t text = grown.model().likeness.size(), bytes = grown.argument_bytes(target);
    for (auto other = families_.begin(); other != families_.end(); ++other) {
      if (other != kin) text += other->model().likeness.size(), bytes += other->argument_bytes(target);
    }
    if (text > max_text || std::cmp_greater(bytes, target.argument_bytes)) return false;
    if (kin == families_.end()) {
      families_.push_back(std::move(grown));
    } else {
      *kin = std::move(grown);
    }
    ++members_;
    return true;
  }

  Launch launch(const Target& target, MergedKernels& kernels) const {
    Launch all = members_ == 1 ? first().launch : merged_launch();
    sort_stably(all.command.arguments, goes_before);
    std::shared_ptr<const KernelSource>& source = kernels[digest()];
    if (!source) source = finish(members_ == 1 ? *first().draft : merged_draft(), target).source;
    all.source = source;
    return all;
  }

  std::vector<const Part*> members() const {
    std::vector<const Part*> all;
    for (const Family& family : families_) all.insert(all.end(), family.members.begin(), family.members.end());
    return all;
  }

 private:
  const Part& first() const { return *families_[0].members[0]; }

  /// The first slot that has the buffer of `slot`, or else `slot` itself.
  Slot holder_of(Slot slot) const {
    const Family& own = families_[slot.family];
    if (!own.has_common_buffer(slot.parameter)) return slot;
    for (size_t f = 0; f < slot.family; ++f) {
      for (size_t k = 0; k < families_[f].common.size(); ++k) {
        if (own.shares_buffer(slot.parameter, families_[f], k)) return {f, k};
      }
    }
    return slot;
  }

  /// Of all that the text depends on.
  Digest digest() const {
    Signature key;
    for (size_t f = 0; f < families_.size(); ++f) {
      const Family& family = families_[f];
      key.add(reinterpret_cast<uintptr_t>(&family.model()), family.members.size());
      for (size_t k = 0; k < family.common.size(); ++k) {
        const Slot holder = holder_of({f, k});
        key.add(bool{family.common[k]}, holder.family, holder.parameter);
      }
    }
    return key.digest();
  }

  Launch merged_launch() const {
    const auto append = [](auto& to, const auto& from) { to.insert(to.end(), from.begin(), from.end()); };
    Launch all;
    Command& command = all.command;
    command.groups = 0;
    command.reason = first().launch.command.reason;
    for (size_t f = 0; f < families_.size(); ++f) {
      const Family& family = families_[f];
      const auto add_arguments = [&](const Part& part, bool common) {
        for (size_t k = 0; k < family.common.size(); ++k) {
          if (family.common[k] == common && holder_of({f, k}).family == f)
            command.arguments.push_back(part.launch.command.arguments[k]);
        }
      };
      add_arguments(*family.members[0], true);
      for (const Part* part : family.members) {
        for (const auto list : {&Launch::reads, &Launch::writes}) append(all.*list, part->launch.*list);
        for (const auto list : {&Launch::in_place, &Launch::bases}) append(all.*list, part->launch.*list);
        command.groups += part->launch.command.groups;
        command.bytes += part->launch.command.bytes;
        command.operations += part->launch.command.operations;
        add_arguments(*part, false);
        command.arguments.push_back({.size = 4, .value = command.groups});
      }
    }
    return all;
  }

  Draft merged_draft() const {
    Draft all;
    all.group = "group";
    const KernelSource& leader = first().draft->source;
    all.source.kind = leader.kind;
    all.source.group_size = leader.group_size;
    all.source.name = formatted("{}_and_{}_more", leader.name, members_ - 1);
    all.source.signature = formatted("parts: {}\n", members_);
    std::vector<std::vector<std::string>> common_names;
    for (const Family& family : families_) write_family(all, common_names), describe_family(all.source, family);
    all.source.expression.pop_back();
    return all;
  }

  static void describe_family(KernelSource& all, const Family& family) {
    const KernelSource& own = family.model().source;
    const size_t count = family.members.size();
    all.expression += own.expression + (count > 1 ? formatted("  ({} times)\n", count) : "\n");
    all.signature += own.signature;
  }

  /// The next family's branch, in which its parameters are variables that take one member's arguments.
  /// `common_names` has the launch's names for the common parameters of each family so far.
  void write_family(Draft& all, std::vector<std::vector<std::string>>& common_names) const {
    KernelBuilder out(all);
    const size_t f = common_names.size();
    const Family& family = families_[f];
    const Draft& model = family.model();
    all.scratch_bytes = std::max(all.scratch_bytes, model.scratch_bytes);
    const auto add_parameter = [&](Parameter parameter) {
      parameter.name += formatted("_{}", all.parameters.size());
      return all.parameters.emplace_back(std::move(parameter)).name;
    };
    std::string choice, start = all.parameters.empty() ? "" : all.parameters.back().name;
    std::vector<std::string>& common = common_names.emplace_back(model.parameters.size());
    for (size_t k = 0; k < common.size(); ++k) {
      if (!family.common[k]) continue;
      const Slot holder = holder_of({f, k});
      common[k] =
          holder.family < f ? common_names[holder.family][holder.parameter] : add_parameter(model.parameters[k]);
    }
    for (size_t member = 0; member < family.members.size(); ++member) {
      std::string assignments = start.empty() ? "" : formatted(" group -= {};", start);
      for (size_t k = 0; k < model.parameters.size(); ++k) {
        if (!family.common[k])
          assignments += formatted(" {} = {};", model.parameters[k].name, add_parameter(model.parameters[k]));
      }
      start = add_parameter({"int", "end", {.size = 4}});
      const std::string test = member + 1 == family.members.size() ? "" : formatted("if (group < {}) ", start);
      choice += formatted("{}{}{{{} }}\n", member == 0 ? "" : "else ", test, assignments);
    }
    out.open("{}if (group < {})", all.body.empty() ? "" : "else ", start);
    for (size_t k = 0; k < common.size(); ++k) out.variable(model.parameters[k], common[k]);
    out.lines(choice);
    out.include(model);
    // LLVM joins the last stores of two branches. If only one has barriers, PoCL and Intel's runtime then run those
    // stores for work-items that should skip them. So such a branch ends with a barrier.
    if (model.scratch_bytes > 0) out.barrier();
    out.close();
  }

  std::vector<Family> families_;
  size_t members_ = 1;
};

/// Many long parts, with more text between them than one kernel may have, would fall into ever new mixtures of a few,
/// each of them slow to compile. So they are launched alone, and leave `parts`.
inline std::vector<Bundle> take_long_parts(std::vector<const Part*>& parts) {
  constexpr size_t many_parameters = 64;
  constexpr int many_parts = 16;
  const auto is_long = [](const Part* part) { return part->draft->parameters.size() > many_parameters; };
  if (std::ranges::count_if(parts, is_long) <= many_parts) return {};
  std::vector<Bundle> alone;
  std::unordered_set<std::string_view> texts;
  size_t text = 0;
  for (const Part* part : parts) {
    if (!is_long(part)) continue;
    alone.emplace_back(*part);
    if (text <= max_text && texts.insert(part->draft->likeness).second) text += part->draft->likeness.size();
  }
  if (text <= max_text) return {};
  std::erase_if(parts, is_long);
  return alone;
}

/// Parts with one text that fill a launch keep it to themselves. Such launches have one kernel, where each mixture
/// would have its own. Their parts leave `parts`.
inline std::vector<Bundle> take_full_bundles(std::vector<const Part*>& parts, const Target& target) {
  std::vector<Bundle> full;
  std::unordered_map<std::string_view, Bundle> open;
  std::unordered_set<const Part*> taken;
  for (const Part* part : parts) {
    if (!may_share(*part, *part)) continue;
    const auto [entry, fresh] = open.try_emplace(part->draft->likeness, *part);
    if (fresh || entry->second.admit(*part, target)) continue;
    Bundle bundle = std::exchange(entry->second, Bundle(*part));
    const std::vector<const Part*> members = bundle.members();
    if (members.size() == 1) continue;
    taken.insert(members.begin(), members.end());
    full.push_back(std::move(bundle));
  }
  std::erase_if(parts, [&](const Part* part) { return taken.contains(part); });
  return full;
}

}  // namespace merging

KILN_INLINE std::vector<Launch> merge_parts(const std::vector<Part>& parts, const Target& target,
                                            MergedKernels& kernels) {
  std::vector<const Part*> rest;
  rest.reserve(parts.size());
  for (const Part& part : parts) rest.push_back(&part);
  sort_stably(rest, {},
              [](const Part* part) { return std::pair(!part->draft->mergeable, part->draft->source.group_size); });
  std::vector<merging::Bundle> bundles = merging::take_long_parts(rest);
  for (merging::Bundle& full : merging::take_full_bundles(rest, target)) bundles.push_back(std::move(full));
  for (const Part* part : rest) {
    if (part == rest.front() || !bundles.back().admit(*part, target)) bundles.emplace_back(*part);
  }
  std::vector<Launch> launches;
  launches.reserve(bundles.size());
  for (const merging::Bundle& bundle : bundles) launches.push_back(bundle.launch(target, kernels));
  return launches;
}

}  // namespace kiln::detail
