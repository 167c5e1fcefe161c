#pragma once

#include <algorithm>
#include <bit>

#include "../base/convert.hpp"
#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "../base/sort_stably.hpp"
#include "../form/homes.hpp"
#include "../form/render.hpp"
#include "writer.hpp"

namespace kiln::detail {

namespace writing {

/// The multiplier, with the shift in the high word.
inline int64_t reciprocal(int64_t divisor, int64_t /*unused*/) {
  const auto d = static_cast<uint64_t>(std::clamp<int64_t>(divisor, 1, INT32_MAX));
  return static_cast<int64_t>(division_multiplier(d) | static_cast<uint64_t>(std::bit_width(d - 1)) << 32);
}

}  // namespace writing

KILN_INLINE Writer::Writer(const Graph& graph, const Target& target, bool wide) : graph(graph), target(target) {
  attach(draft);
  draft.index = wide ? "long" : "int";
  draft.group = "group";
}

KILN_INLINE std::string Writer::fresh(std::string_view stem) {
  const int earlier = uses_of_stem_[std::string(stem)]++;
  return earlier == 0 && stem.size() > 1 ? std::string(stem) : formatted("{}{}", stem, earlier);
}

KILN_INLINE std::string Writer::position(std::string_view stem, std::string_view expression, int width) {
  return let(index(width), fresh(stem), std::string(expression));
}

KILN_INLINE std::string Writer::parameter(std::string_view type, std::string_view stem, const PlanArgument& argument) {
  return add_parameter(type, prefix + fresh(stem), argument);
}

KILN_INLINE std::string Writer::shared(const std::string& key, std::string_view type, std::string_view stem,
                                       const PlanArgument& argument) {
  std::string& name = shared_[key];
  if (name.empty()) name = parameter(type, stem, argument);
  return name;
}

KILN_INLINE std::string Writer::size(std::string_view stem, Size value) {
  const bool wide = draft.index == "long";
  if (exact_sizes) return formatted("{}{}", value, wide ? "L" : "");
  return shared(formatted("{} {}", stem, key_of(value)), index(), stem,
                {.size = static_cast<uint8_t>(wide ? 8 : 4), .value = value});
}

KILN_INLINE std::string Writer::quotient(const std::string& position, Size divisor, int width) {
  if (exact_sizes || draft.index == "long") return formatted("{} / {}", position, size("period", divisor));
  const std::string name = vector_of("quotient_of", width);
  helper(formatted(
      "{0} {1}({0} i, uint2 by) {{\n  return as_{0}((mul_hi(as_u{0}(i), (u{0})(by.x)) + as_u{0}(i)) >> by.y);\n}}\n",
      index(width), name));
  const std::string by = shared(formatted("by {}", key_of(divisor)), "uint2", "reciprocal",
                                {.value = formula_of(writing::reciprocal, divisor)});
  return formatted("{}({}, {})", name, position, by);
}

KILN_INLINE bool Writer::divides(int width, Size size) const {
  return safe_width(gcd_of(size, width), elements, hardware::filling(target)) == width;
}

KILN_INLINE std::string Writer::scalar(int value) {
  return shared(formatted("scalar {}", value), type(graph[value].dtype), "s", scalar_argument(graph[value]));
}

KILN_INLINE std::string Writer::reports() {
  return shared("reports", "global long*", "reports", {.kind = PlanArgument::Kind::reports});
}

KILN_INLINE std::string Writer::first_check() {
  return shared("first check", "long", "first_check", {.kind = PlanArgument::Kind::check});
}

KILN_INLINE Storage Writer::storage(int value, bool written) {
  if (const auto placed = placed_.find(value); placed != placed_.end()) return placed->second;
  std::vector<int>& touched = written ? draft.launch.writes : draft.launch.reads;
  if (std::ranges::find(touched, value) == touched.end()) touched.push_back(value);
  // Windows on one buffer share its pointer.
  const bool input = graph[value].kind == Kind::buffer;
  const std::string key = input ? formatted("buffer {}", graph[value].window().buffer) : formatted("value {}", value);
  const std::string type = formatted("global {}{}*{}", written ? "" : "const ", stored_type(graph[value].dtype),
                                     no_aliases ? " restrict" : "");
  return {shared(key + type, type, written ? "y" : "x", {.kind = PlanArgument::Kind::buffer, .index = value})};
}

KILN_INLINE std::string Writer::pointer(const Storage& storage, const Access& access) {
  const Value& value = graph[access.value];
  const Size offset = access.layout.offset;
  if (exact_sizes) return offset == 0 ? storage.pointer : formatted("({} + {})", storage.pointer, offset);
  if (!value.floating() && access.layout.is_identity(value.size)) return storage.pointer;
  const PlanArgument argument{.kind = value.floating() ? PlanArgument::Kind::offset : PlanArgument::Kind::constant,
                              .index = value.floating() ? static_cast<int>(value.number) : -1,
                              .value = offset};
  return formatted("({} + {})", storage.pointer,
                   shared(formatted("offset {} {}", access.value, key_of(offset)), "long", "offset", argument));
}

KILN_INLINE std::string Writer::type(DType dtype, int width) { return stored_type(register_dtype(dtype), width); }

KILN_INLINE std::string Writer::stored_type(DType dtype, int width) {
  draft.source.needs_f64 |= dtype == f64;
  return vector_of(row_of(dtype).stored, width);
}

KILN_INLINE std::string Writer::index(int width) const { return vector_of(draft.index, width); }

KILN_INLINE Launch finish(Draft draft, const Target& target) {
  Launch launch = std::move(draft.launch);
  sort_stably(draft.parameters, goes_before, &Parameter::argument);
  for (const Parameter& parameter : draft.parameters) launch.command.arguments.push_back(parameter.argument);
  if (draft.scratch_bytes > 0) {
    const int64_t words = ceil_div(draft.scratch_bytes, 32);
    draft.locals.insert(draft.locals.begin(), {"ulong4", "scratch", {words}, 0, 32 * words});
  }
  draft.source.signature += formatted("index: {}\nwork-group: {}\n", draft.index, draft.source.group_size);
  // A lone work-item has its own vectors. Unless told so, Intel's compiler makes more, and crashes on some loops.
  draft.own_vectors = draft.source.group_size == 1;
  const bool has_room = 8 * std::ssize(draft.parameters) < target.argument_bytes;
  if (target.homes && draft.source.group_size == 1 && !draft.bound_to_launch && has_room)
    draft.homes = std::min(target.compute_units, homes::most);
  const auto values = std::ranges::count(draft.parameters, Parameter::Use::value, &Parameter::use);
  draft.packs_values = (target.ptx > 0 || !target.gpu) && values >= hardware::values_worth_packing;
  launch.source = std::make_shared<const KernelSource>(rendered_kernel(std::move(draft)));
  return launch;
}

}  // namespace kiln::detail
