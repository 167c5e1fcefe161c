#pragma once

#include <algorithm>

#include "../base/format.hpp"
#include "../fuse/operand.hpp"
#include "lanes.hpp"

namespace kiln::detail {

namespace lane_memory {

// S is the stored type, V its vector, I a position and IV a vector of them.
inline const std::map<std::string_view, std::string_view> movers{
    {"load", R"(V NAME(SPACE const S* from, I room) {
  if (room >= WIDTH) return VLOAD(0, from);
  S lanes[WIDTH];
  for (int k = 0; k < WIDTH; ++k) lanes[k] = from[k < room ? k : 0];
  return VLOAD(0, lanes);
}
)"},
    {"store", R"(void NAME(V value, SPACE S* to, I room) {
  if (room >= WIDTH) {
    VSTORE(value, 0, to);
    return;
  }
  S lanes[WIDTH];
  VSTORE(value, 0, lanes);
  for (int k = 0; k < room; ++k) to[k] = lanes[k];
}
)"},
    {"run", R"(V NAME(SPACE const S* from) {
  return (size_t)from % sizeof(V) == 0 ? *(SPACE const V*)from : VLOAD(0, from);
}
)"},
    {"gather", "V NAME(SPACE const S* from, IV at) {\n  return (V)(GATHERED);\n}\n"},
    {"scatter", "void NAME(V value, SPACE S* to, IV at) {\n  SCATTERED;\n}\n"},
};

// A CPU's own prefetcher stops at the end of each page, and rests while a row is computed on. A whole page ahead, the
// lines of many arrays would crowd out those in use. OpenCL's prefetch() does nothing on PoCL.
inline constexpr std::string_view fetch_early = R"(void fetch_early(global const void* at) {
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
  __builtin_prefetch((const void*)((size_t)at + 2048));
#endif
}
)";

inline void add_term(std::string& sum, const std::string& term) {
  if (!term.empty()) sum += sum.empty() ? term : " + " + term;
}

}  // namespace lane_memory

KILN_INLINE Size widest_vector(const Graph& graph, const Access& access, int limit) {
  const auto [size, stride] = access.layout.innermost();
  if (limit == 1 || access.layout.uniform()) return limit;
  Size width = access.layout.contiguous() ? Size(limit) : gcd_of(size, limit);
  if (stride != 1) return stride == 0 ? width : Size(1);
  const Value& value = graph[access.value];
  for (const Layout::Axis& axis : access.layout.axes().first(access.layout.axes().size() - 1))
    width = gcd_of(width, axis.stride);
  return lesser(width, alignment_of(value, access.layout.offset) / size_of(value.dtype));
}

KILN_INLINE bool LaneMemory::is_aligned(const Access& access) const {
  return out_.target.gpu && out_.divides(lanes_.width, widest_vector(out_.graph, access, lanes_.width));
}

KILN_INLINE std::string LaneMemory::declared(std::string_view stem, const std::string& expression, int width) {
  if (expression.find(' ') == std::string::npos) return expression;
  std::string& name = declared_[expression];
  if (name.empty()) name = out_.position(stem, expression, width);
  return name;
}

KILN_INLINE std::string LaneMemory::lane_offsets(const std::string& type) const {
  return formatted("({})({})", type, listed(lanes_.width, [&](int lane) { return lane * lanes_.step; }));
}

// How far each lane lies from the first; 0 for those that are not real.
KILN_INLINE std::string LaneMemory::real_offsets() {
  const std::string type = out_.index(lanes_.width);
  if (lanes_.room.empty()) return lane_offsets(type);
  const std::string offsets = declared("lanes", lane_offsets(type), lanes_.width);
  return formatted("({0} < {1} ? {0} : ({2})0)", offsets, lanes_.room, type);
}

KILN_INLINE std::string LaneMemory::real_lanes() const {
  if (lanes_.room.empty() || lanes_.width == 1) return {};
  return formatted("{} < (int)min({}, ({}){})", lane_offsets(vector_of("int", lanes_.width)), lanes_.room, out_.index(),
                   lanes_.width * lanes_.step);
}

KILN_INLINE std::string LaneMemory::term(const Layout& layout, std::string position, int width) {
  std::string sum;
  Size period = layout.size();
  const auto axes = layout.axes();
  for (size_t k = 0; k < axes.size() && !layout.uniform(); ++k) {
    period /= axes[k].size;
    const std::string coordinate =
        period == 1 ? position : declared("q", out_.quotient(position, period, width), width);
    if (axes[k].stride == 1) lane_memory::add_term(sum, coordinate);
    if (axes[k].stride != 0 && axes[k].stride != 1) {
      lane_memory::add_term(sum, formatted("{} * {}", coordinate, out_.size("stride", axes[k].stride)));
    }
    if (period == 1 || (k + 2 == axes.size() && axes[k + 1].stride == 0)) break;
    position = declared("r", formatted("{} - {} * {}", position, coordinate, out_.size("period", period)), width);
  }
  return sum;
}

// Lanes that pass the end of at most one run need the divisions of two positions, and not of each.
KILN_INLINE std::string LaneMemory::two_runs(const Layout& layout, const std::string& position) {
  const auto [size, stride] = layout.innermost();
  const Layout starts = cut(layout, size).value().outer;
  const std::string type = out_.index(lanes_.width), period = out_.size("period", size);
  const std::string run = declared("q", out_.quotient(position, size), 1);
  const std::string within = declared("r", formatted("{} - {} * {}", position, run, period), 1);
  const std::string along = declared("along", within + " + " + real_offsets(), lanes_.width);
  const std::string step = stride == 0 || stride == 1 ? "" : " * " + out_.size("stride", stride);
  std::string here = term(starts, run, 1), next = term(starts, declared("next_run", run + " + 1", 1), 1);
  if (starts.uniform()) here = next = "0";
  if (stride != 0) next += formatted(" - {}{}", period, step);
  const std::string start = formatted("({0} < {1} ? ({2})({3}) : ({2})({4}))", along, period, type, here, next);
  return stride == 0 ? start : formatted("{} + {}{}", start, along, step);
}

// The layout is cut into a term for each coordinate, so that loops do not divide what they have just multiplied.
// Coordinates between which it cannot be cut are joined.
KILN_INLINE LaneMemory::Address LaneMemory::address(Layout layout, Size rows) {
  std::vector<Coordinate> at = lanes_.at;
  if (rows > 0) {
    layout = cut(layout, layout.size() / rows).value().inner;
    at.erase(at.begin());
  }
  std::string outer_terms;
  Layout last;
  Coordinate along{"0", 1};
  bool aligned = lanes_.aligned;
  for (bool innermost = true; !at.empty(); innermost = false) {
    Coordinate coordinate = at.back();
    at.pop_back();
    auto parts = cut(layout, coordinate.extent);
    for (; !parts; at.pop_back(), parts = cut(layout, coordinate.extent)) {
      if (innermost) aligned = aligned && out_.divides(lanes_.width, coordinate.extent);
      const std::string joined =
          formatted("{} * {} + {}", at.back().name, out_.size("extent", coordinate.extent), coordinate.name);
      coordinate = {declared("p", joined, 1), at.back().extent * coordinate.extent};
    }
    layout = parts->outer;
    if (innermost) {
      last = parts->inner;
      along = coordinate;
    } else {
      lane_memory::add_term(outer_terms, term(parts->inner, coordinate.name, 1));
    }
  }

  const int width = lanes_.width;
  const auto [size, stride] = last.innermost();
  const bool one_run = lanes_.step == 1 && (last.axes().size() == 1 || (aligned && out_.divides(width, size)));
  if (width == 1 || last.uniform() || (one_run && (stride == 0 || stride == 1))) {
    lane_memory::add_term(outer_terms, term(last, along.name, 1));
    const bool adjacent = width > 1 && stride == 1;
    return {adjacent ? Address::Form::adjacent : Address::Form::one,
            outer_terms.empty() ? "0" : declared("at", outer_terms, 1)};
  }
  if (one_run && !out_.target.gpu) {
    lane_memory::add_term(outer_terms, term(last, along.name, 1));
    return {Address::Form::strided, declared("at", outer_terms, 1), stride};
  }
  const std::string offsets = real_offsets();
  if (one_run) {
    lane_memory::add_term(outer_terms, term(last, along.name, 1));
    lane_memory::add_term(outer_terms, formatted("{} * {}", offsets, out_.size("stride", stride)));
  } else if (out_.target.gpu && last.axes().size() > 1 && width >= 4 && size >= width * lanes_.step) {
    lane_memory::add_term(outer_terms, two_runs(last, along.name));
  } else {
    lane_memory::add_term(outer_terms, term(last, declared("each", along.name + " + " + offsets, width), width));
  }
  return {Address::Form::scattered, declared("at", outer_terms, width)};
}

KILN_INLINE CpuVectors LaneMemory::vectors(const Storage& storage, DType dtype) {
  return {out_, out_.stored_type(dtype), lanes_.width, storage.space};
}

KILN_INLINE std::string LaneMemory::mover(std::string_view name, const Storage& storage, DType dtype) {
  const int width = lanes_.width;
  const std::string full =
      formatted("{}_{}_{}_by_{}", name, storage.space, out_.stored_type(dtype, width), out_.index());
  const auto element = [&](std::string_view array, int lane) {
    return formatted("{}[{}]", array, lane_of("at", lane, width));
  };
  out_.helper(substitute(lane_memory::movers.at(name),
                         {{"NAME", full},
                          {"SPACE", std::string(storage.space)},
                          {"WIDTH", std::to_string(width)},
                          {"S", out_.stored_type(dtype)},
                          {"V", out_.stored_type(dtype, width)},
                          {"I", out_.index()},
                          {"IV", out_.index(width)},
                          {"VLOAD", vector_of("vload", width)},
                          {"VSTORE", vector_of("vstore", width)},
                          {"GATHERED", listed(width, [&](int lane) { return element("from", lane); })},
                          {"SCATTERED", listed(width, [&](int lane) {
                             return element("to", lane) + " = " + lane_of("value", lane, width);
                           })}}));
  return full;
}

KILN_INLINE std::string LaneMemory::gathered(const Storage& storage, DType dtype, const std::string& pointer,
                                             const std::string& index) {
  if (!out_.target.gpu) return vectors(storage, dtype).gather(pointer, index, out_.index());
  return formatted("{}({}, {})", mover("gather", storage, dtype), pointer, index);
}

KILN_INLINE void LaneMemory::fetch_ahead(const Storage& storage, const std::string& pointer, const std::string& index) {
  if (!lanes_.streams || storage.space != "global") return;
  out_.helper(std::string(lane_memory::fetch_early));
  out_.write("fetch_early({} + {});", pointer, index);
}

KILN_INLINE void LaneMemory::anticipate(const Access& access, bool written) {
  const Storage storage = out_.storage(access.value, written);
  const auto [form, index, stride] = address(access.layout, storage.rows);
  if (form == Address::Form::adjacent) fetch_ahead(storage, out_.pointer(storage, access), index);
}

KILN_INLINE std::string LaneMemory::misalignment(const Access& access) {
  const Storage storage = out_.storage(access.value, true);
  const auto [form, index, stride] = address(access.layout, storage.rows);
  if (form != Address::Form::adjacent) return "0";
  return formatted("(int)((size_t)({} + {}) / {} % {})", out_.pointer(storage, access), index,
                   size_of(out_.graph[access.value].dtype), lanes_.width);
}

KILN_INLINE std::string LaneMemory::load(const Access& access) {
  const DType dtype = out_.graph[access.value].dtype;
  const Storage storage = out_.storage(access.value, false);
  const auto [form, index, stride] = address(access.layout, storage.rows);
  const std::string pointer = out_.pointer(storage, access), vector = out_.stored_type(dtype, lanes_.width);
  if (form == Address::Form::scattered) return gathered(storage, dtype, pointer, index);
  if (lanes_.width == 1) return formatted("{}[{}]", pointer, index);
  if (form == Address::Form::one) return formatted("({})({}[{}])", vector, pointer, index);
  if (form == Address::Form::strided) {
    const std::string first = formatted("{} + {}", pointer, index);
    if (magnitude(stride) <= CpuVectors::near_stride)
      return vectors(storage, dtype).load_near(first, static_cast<int>(stride), lanes_.room);
    return vectors(storage, dtype).load_apart(first, out_.size("stride", stride), lanes_.room);
  }
  fetch_ahead(storage, pointer, index);
  if (!out_.target.gpu) return vectors(storage, dtype).load(formatted("{} + {}", pointer, index), lanes_.room);
  if (!lanes_.room.empty())
    return formatted("{}({} + {}, {})", mover("load", storage, dtype), pointer, index, lanes_.room);
  if (is_aligned(access)) {
    return formatted("*({} const {}*)({} + {})", storage.space, vector, pointer, index);
  }
  return formatted("vload{}(0, {} + {})", lanes_.width, pointer, index);
}

KILN_INLINE std::string LaneMemory::gather(const Access& access, const std::string& positions) {
  const Storage storage = out_.storage(access.value, false);
  const std::string pointer = out_.pointer(storage, access);
  std::string index = formatted("convert_{}({})", out_.index(lanes_.width), positions);
  if (access.layout.uniform()) {
    index = formatted("({})0", out_.index(lanes_.width));
  } else if (!access.layout.contiguous()) {
    index = term(access.layout, out_.position("place", index, lanes_.width), lanes_.width);
  }
  if (lanes_.width == 1) return formatted("{}[{}]", pointer, index);
  return gathered(storage, out_.graph[access.value].dtype, pointer, index);
}

// Only the kernel can tell whether the run is aligned.
KILN_INLINE std::string LaneMemory::run(const Access& access, const std::string& first) {
  const DType dtype = out_.graph[access.value].dtype;
  const Storage storage = out_.storage(access.value, false);
  const std::string from = formatted("{} + {}", out_.pointer(storage, access), first);
  if (!out_.target.gpu) return vectors(storage, dtype).load(from, lanes_.room);
  if (!lanes_.room.empty()) return formatted("{}({}, {})", mover("load", storage, dtype), from, lanes_.room);
  return formatted("{}({})", mover("run", storage, dtype), from);
}

KILN_INLINE bool LaneMemory::in_one_run(Size length) const {
  const Size extent = lanes_.at.back().extent;
  if (lanes_.step != 1) return false;
  const bool in_step = lanes_.aligned && (lanes_.at.size() == 1 || out_.divides(lanes_.width, extent));
  return (in_step && out_.divides(lanes_.width, length)) || length % extent == 0;
}

KILN_INLINE bool LaneMemory::in_two_runs(Size length) const {
  return lanes_.step == 1 && lanes_.at.size() == 1 && lanes_.room.empty() && lanes_.width >= 4 &&
         length >= lanes_.width;
}

KILN_INLINE std::string LaneMemory::between(const std::string& ends, Size length) {
  const std::string &position = lanes_.at[0].name, period = out_.size("period", length);
  const std::string run = declared("q", out_.quotient(position, length), 1);
  const std::string within = declared("r", formatted("{} - {} * {}", position, run, period), 1);
  return formatted("({0} + {1} < {2} ? ({3})({4}.x) : ({3})({4}.y - {5})) + {1}", within, real_offsets(), period,
                   out_.index(lanes_.width), ends, lanes_.width - 1);
}

KILN_INLINE void LaneMemory::store(const Access& access, const std::string& value) {
  const DType dtype = out_.graph[access.value].dtype;
  const Storage storage = out_.storage(access.value, true);
  const auto [form, index, stride] = address(access.layout, storage.rows);
  const std::string pointer = out_.pointer(storage, access);
  if (form == Address::Form::adjacent) fetch_ahead(storage, pointer, index);
  if (form == Address::Form::one) {
    out_.write("{}[{}] = {};", pointer, index, lanes_.width == 1 ? value : formatted("({}).s0", value));
  } else if (form == Address::Form::scattered) {
    out_.write("{}({}, {}, {});", mover("scatter", storage, dtype), value, pointer, index);
  } else if (form == Address::Form::strided) {
    const std::string first = formatted("{} + {}", pointer, index);
    out_.write("{};", vectors(storage, dtype).store_apart(value, first, out_.size("stride", stride), lanes_.room));
  } else if (!out_.target.gpu) {
    out_.write("{};", vectors(storage, dtype).store(value, formatted("{} + {}", pointer, index), lanes_.room));
  } else if (!lanes_.room.empty()) {
    out_.write("{}({}, {} + {}, {});", mover("store", storage, dtype), value, pointer, index, lanes_.room);
  } else if (is_aligned(access)) {
    out_.write("*({} {}*)({} + {}) = {};", storage.space, out_.stored_type(dtype, lanes_.width), pointer, index, value);
  } else {
    out_.write("vstore{}({}, 0, {} + {});", lanes_.width, value, pointer, index);
  }
}

KILN_INLINE std::string LaneMemory::iota(const Layout& layout) {
  const auto [form, index, stride] = address(layout, 0);
  const std::string type = out_.index(lanes_.width);
  const std::string start = out_.size("start", layout.offset);
  if (form == Address::Form::strided)
    return formatted("{} + {} + {} * {}", start, index, real_offsets(), out_.size("stride", stride));
  if (form != Address::Form::adjacent) return formatted("({})({} + {})", type, start, index);
  return formatted("{} + {} + {}", start, index, real_offsets());
}

}  // namespace kiln::detail
