#pragma once

#include <algorithm>
#include <bit>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../host/text.hpp"
#include "narrowing.hpp"

namespace kiln::detail {
namespace narrowing {

template <class T>
void lower(T& limit, std::string_view key, std::string_view text, int64_t least) {
  const int64_t value = parse_bytes(formatted("KILN_TARGET: {}", key), text);
  if (value < least) throw Error(formatted("KILN_TARGET: {} must be at least {}, not {}.", key, least, text));
  limit = static_cast<T>(std::min<int64_t>(limit, value));
}

inline void apply_item(Target& target, std::string_view item) {
  const size_t equals = item.find('=');
  const std::string_view key = item.substr(0, equals), value = item.substr(equals + 1);
  if (const auto* const named = std::ranges::find(named_targets, item, &NamedTarget::name);
      named != named_targets.end()) {
    target = narrowed(target, formatted("shapes=gpu,ptx=0,{}", named->narrowing));
    target.count_arguments();
  } else if (item == "shapes=gpu" || item == "shapes=cpu") {
    target.joins = target.joins && target.gpu == (value == "gpu");
    target.gpu = value == "gpu";
    target.vector_bytes = target.gpu ? 16 : 64;
  } else if (key == "f64") {
    lower(target.f64, key, value, 0);
  } else if (key == "fma") {
    lower(target.fma, key, value, 0);
  } else if (key == "ptx") {
    lower(target.ptx, key, value, 0);
    target.joins = target.joins && (!target.gpu || target.ptx >= 70);
  } else if (key == "wgmma") {
    lower(target.wgmma, key, value, 0);
  } else if (item == "join=0" || item == "join=1") {
    target.joins = value == "1";  // the device's opening decides whether it may
  } else if (key == "units") {
    lower(target.compute_units, key, value, 1);
  } else if (key == "group") {
    lower(target.max_group_size, key, value, 1);
  } else if (key == "lanes") {
    lower(target.map_lanes, key, value, 1);
  } else if (key == "team") {
    lower(target.row_team, key, value, 1);
  } else if (key == "sums") {
    lower(target.sum_registers, key, value, 1);
  } else if (key == "local") {
    lower(target.local_bytes, key, value, 1024);
  } else if (key == "arguments") {
    lower(target.argument_bytes, key, value, 256);
  } else {
    std::string names;
    for (const NamedTarget& known : named_targets) names += formatted("{}, ", known.name);
    throw Error(
        formatted("KILN_TARGET: cannot read '{}'. Write {}shapes=gpu, shapes=cpu, or a number for f64, fma, ptx, "
                  "wgmma, join, units, group, "
                  "lanes, team, sums, local or arguments, as in group=64,local=16K.",
                  item, names));
  }
}

}  // namespace narrowing

KILN_INLINE Target narrowed(Target target, std::string_view narrowing) {
  for (const std::string& item : split_list(narrowing)) narrowing::apply_item(target, item);
  for (int* limit : {&target.max_group_size, &target.map_lanes})
    *limit = static_cast<int>(std::bit_floor(static_cast<unsigned>(*limit)));
  target.wgmma = target.wgmma && target.ptx == 90;
  target.bulk_copies = target.bulk_copies && target.wgmma;
  return target;
}

}  // namespace kiln::detail
