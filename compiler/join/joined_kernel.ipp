#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "../base/format.hpp"
#include "../base/source_text.hpp"
#include "../emit/writer.hpp"
#include "../form/render.hpp"
#include "joined_kernel.hpp"
#include "mail.hpp"
#include "ordering.hpp"

namespace kiln::detail {

namespace joined_kernels {

/// Of its phase's weights, a work-group asks for at most so many bytes while it waits. All that wait then ask for half
/// of an H100's shared cache.
inline constexpr int most_fetched = 48 << 10;

inline constexpr std::string_view text = R"(kernel __attribute__((reqd_work_group_size($GROUP, 1, 1)))
void $NAME($BUFFERS, PackedNumbers numbers) {
  local uint4 memory[$MEMORY] __attribute__((aligned(128)));
  local ulong row[$PITCH];
  local uint ticket, phase, share, shares;
  global uint *const drawn = (global uint*)(table + $DRAWN), *const done = (global uint*)(table + $DONE);
  const int me = (int)get_local_id(0);
$LIMIT
  ulong spans[$SPANS_EACH];
  for (int k = 0; k < $SPANS_EACH; ++k) spans[k] = table[$SPANS + min(k * $GROUP + me, $PHASES - 1)];
  if (me == 0) ticket = atomic_inc(drawn);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int k = 0; k < $SPANS_EACH; ++k) {
    const uint place = ticket - (uint)spans[k], count = (uint)(spans[k] >> 32);
    if (place < count && k * $GROUP + me < $PHASES) phase = k * $GROUP + me, share = place, shares = count;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int k = me; k < $PITCH; k += $GROUP) {
    ulong word = table[$ROWS + phase * $PITCH + k];
    switch (word >> 32 == 0x80000000 ? (int)word : -1) {
$REFERENCES    }
    row[k] = word;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  // No phase has to finish before the weights can be on their way.
  global const char* const weights = (global const char*)(row[$WEIGHTS] + row[$OFFSET] * row[$ELEMENT]);
  const uint bytes = (uint)row[$BYTES], portion = (bytes / shares + 127) & ~127u, start = share * portion;
  for (uint at = start + me * 128; at < min(start + min(portion, (uint)$FETCHED), bytes); at += $GROUP * 128)
    fetch_ahead(weights + at);
  if (me == 0) await_count(done, (uint)row[$AWAITED]);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

  const int body = (int)row[$BODY];
$CALLS
  if (me != 0) return;
  if (ticket + 1 < get_num_groups(0)) {
    count_as_done(done);
  } else {
    await_count(done, ticket);
    *drawn = *done = 0;
  }
}
)";

// The row and the buffers are read as other types than they were written as, so the compiler must move nothing between.
// Nor may the processor read a letter before the count, and PoCL's atomics and mem_fence() leave that open.
inline constexpr std::string_view keep_order = R"(void keep_order(void) {
#if defined(__x86_64__)
  __asm__ volatile("" ::: "memory");
#elif defined(POCL_DEVICE_ADDRESS_BITS)
  __sync_synchronize();
#else
  mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#endif
}
)";

inline constexpr std::string_view serial_text =
    R"(kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float16)))
void $NAME($BUFFERS, global ulong* boxes, PackedNumbers numbers) {
  local uint4 memory[$MEMORY] __attribute__((aligned(128)));
  local ulong row[$PITCH];
  const ulong buffers[] = {$ADDRESSES};
  const ulong box = numbers.at[$ARGUMENTS - $POINTERS] * $BOX;
  ulong arguments[$ARGUMENTS];
  for (int k = 0; k < $ARGUMENTS; ++k) arguments[k] = k < $POINTERS ? buffers[k] : numbers.at[k - $POINTERS];
  for (uint runs = 1;; ++runs) {
    for (int phase = 0; phase < $PHASES && table[$SPANS + phase] != 0; ++phase) {
      for (int k = 0; k < $PITCH; ++k) {
        const ulong word = table[$ROWS + phase * $PITCH + k];
        row[k] = word >> 32 == 0x80000000 ? arguments[1 + (int)word] : word;
      }
      keep_order();
      const int body = (int)row[$BODY], groups = (int)row[$GROUPS];
$CALLS      keep_order();
    }
    if (box == 0 || atomic_cmpxchg((global uint*)(boxes + box), runs, 0) <= runs) return;
    keep_order();
    volatile global const ulong* const letter = boxes + box + 1 + (runs - 1) * $ARGUMENTS;
    for (int k = 0; k < $ARGUMENTS; ++k) arguments[k] = k < $POINTERS ? buffers[letter[k]] : letter[k];
  }
}
)";

inline std::string arguments_of(const KernelForm& body) {
  return listed(body.parameters.size(), [&](int k) {
    return formatted("*({} local*)&row[{}]", type_of(body.parameters[k]), PhaseTable::fields + k);
  });
}

/// NVIDIA's barriers do not wait for warps that have left, so a body may have a smaller work-group than the kernel.
inline std::string call(const KernelForm& body, size_t number, int group_size) {
  const int own = body.source.group_size;
  return formatted(
      "{}if (body == {}) {{\n{}    for (int group = share; group < (int)row[{}]; group += shares) {{\n"
      "      {}_{}(group, memory,\n        {});\n      barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n    }}\n  "
      "}}",
      number == 0 ? "  " : " else ", number, own < group_size ? formatted("    if (me >= {}) return;\n", own) : "",
      int{PhaseTable::groups}, body.source.name, number, arguments_of(body));
}

inline void add_body(KernelSource& all, const KernelSource& own) {
  all.expression += formatted("{}{}", all.expression.empty() ? "" : "\n", own.expression);
  all.text += own.text + "\n";
  all.symbols.push_back(own.name);
  all.symbols.insert(all.symbols.end(), own.symbols.begin(), own.symbols.end());
  all.group_size = std::max(all.group_size, own.group_size);
  take_needs(all, own);
}

/// The bodies, as functions.
inline KernelSource phases_of(std::span<const KernelForm* const> bodies, JoinedArguments arguments) {
  KernelSource all;
  all.name = formatted("joined_{}_kernels", bodies.size());
  all.kind = "joined";
  for (size_t k = 0; k < bodies.size(); ++k) add_body(all, render(*bodies[k], KernelRole::phase, formatted("_{}", k)));
  all.signature = formatted("bodies: {}\nwork-group: {}\n", bodies.size(), all.group_size);
  all.packed.assign(1 + arguments.buffers, false);
  all.packed.resize(all.packed.size() + arguments.numbers, true);
  return all;
}

/// Adds the kernel that calls them.
inline void add_frame(KernelSource& all, std::string_view frame, std::span<const KernelForm* const> bodies,
                      JoinedArguments arguments, const std::string& calls) {
  int64_t local_bytes = 16;
  for (const KernelForm* body : bodies) local_bytes = std::max(local_bytes, local_bytes_of(*body));
  std::string buffers = "global ulong* table";
  for (size_t k = 0; k < arguments.buffers; ++k)
    buffers += formatted(",{}global void* a{}", k % 4 == 0 ? "\n    " : " ", k);
  all.text += formatted("typedef struct {{ ulong at[{}]; }} PackedNumbers;\n", std::ranges::count(all.packed, true));
  all.symbols.emplace_back("PackedNumbers");
  using Table = PhaseTable;
  const auto number = [](int64_t value) { return std::to_string(value); };
  all.text += substitute(frame, {{"$NAME", all.name},
                                 {"$BUFFERS", buffers},
                                 {"$CALLS", calls},
                                 {"$GROUP", number(all.group_size)},
                                 {"$MEMORY", number(local_bytes / 16)},
                                 {"$PITCH", std::to_string(row_pitch(bodies))},
                                 {"$FETCHED", number(most_fetched)},
                                 {"$PHASES", number(Table::most_phases)},
                                 {"$SPANS_EACH", number(ceil_div(Table::most_phases, all.group_size))},
                                 {"$DRAWN", number(Table::drawn)},
                                 {"$DONE", number(Table::done)},
                                 {"$SPANS", number(Table::spans)},
                                 {"$ROWS", number(Table::rows)},
                                 {"$BODY", number(Table::body)},
                                 {"$GROUPS", number(Table::groups)},
                                 {"$AWAITED", number(Table::awaited)},
                                 {"$WEIGHTS", number(Table::weights)},
                                 {"$OFFSET", number(Table::weights_offset)},
                                 {"$ELEMENT", number(Table::weights_element)},
                                 {"$BYTES", number(Table::weights_bytes)}});
}

}  // namespace joined_kernels

KILN_INLINE size_t row_pitch(std::span<const KernelForm* const> bodies) {
  size_t most = 0;
  for (const KernelForm* body : bodies) most = std::max(most, body->parameters.size());
  return PhaseTable::fields + most;
}

KILN_INLINE KernelSource joined_kernel(std::span<const KernelForm* const> bodies, JoinedArguments arguments,
                                       int registers, const Target& target) {
  using namespace joined_kernels;
  KernelSource all = phases_of(bodies, arguments);
  all.helpers.emplace(all.helpers.begin(), target.ptx > 0 ? ordering_by_ptx : ordering_by_atomics);
  all.needs_sm_90a |= registers > 0;
  const std::string limit = registers > 0 ? formatted("  asm volatile(\"//maxnreg {}\");\n", registers) : "";
  std::string calls;
  for (size_t k = 0; k < bodies.size(); ++k) calls += call(*bodies[k], k, all.group_size);
  std::string references;
  for (size_t k = 0; k < arguments.buffers; ++k)
    references += formatted("      case {0}: word = (ulong)a{0}; break;\n", k);
  for (size_t k = 0; k < arguments.numbers; ++k)
    references += formatted("      case {}: word = numbers.at[{}]; break;\n", arguments.buffers + k, k);
  add_frame(all, replaced(replaced(text, "$LIMIT", limit), "$REFERENCES", references), bodies, arguments, calls);
  return all;
}

KILN_INLINE KernelSource serial_kernel(std::span<const KernelForm* const> bodies, JoinedArguments arguments) {
  using namespace joined_kernels;
  KernelSource all = phases_of(bodies, arguments);
  all.helpers.emplace_back(keep_order);
  std::string calls;
  for (size_t k = 0; k < bodies.size(); ++k) {
    calls += formatted(
        "      for (int group = 0; body == {0} && group < groups; ++group)\n        {1}_{0}(group, memory, {2});\n", k,
        bodies[k]->source.name, arguments_of(*bodies[k]));
  }
  all.packed.insert(all.packed.end(), {false, true});  // the boxes, and which is the launch's
  std::string frame =
      replaced(serial_text, "$ADDRESSES",
               "(ulong)table, " + listed(arguments.buffers, [](int k) { return formatted("(ulong)a{}", k); }));
  frame = replaced(frame, "$POINTERS", std::to_string(1 + arguments.buffers));
  frame = replaced(frame, "$ARGUMENTS", std::to_string(1 + arguments.buffers + arguments.numbers));
  add_frame(all, replaced(frame, "$BOX", std::to_string(mail::box_words)), bodies, arguments, calls);
  return all;
}

}  // namespace kiln::detail
