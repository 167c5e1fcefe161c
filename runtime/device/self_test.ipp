#pragma once

#include <array>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../settings/settings.hpp"
#include "probe.hpp"
#include "self_test.hpp"

namespace kiln::detail {
namespace self_test {

struct Check {
  std::string_view fault;  // "it ..."
  std::string_view text;   // sets `right`. The compiler does not know that `zero` is 0
  bool spares_cpus = false;
};

// The first is also the fault of a device whose answer makes no sense.
inline constexpr std::array<Check, 8> checks{{
    {"does not compute what a kernel says", "right = zero == 0;"},
    {"gets 64-bit integers wrong", R"(const ulong wide = (ulong)(zero + 0x7654321) * 0x123456789UL;
    right = wide == 0x86a1c974e1833a9UL && wide / (zero + 0x7654321) == 0x123456789UL;
    const long below = zero - 3, three = out[id + 384] + 3;
    right = right && (below < 0 ? below + three : below) == 0;)"},
    {"has no NaN or no infinity", R"(const float none = (float)zero, nan = none / none;
    right = nan != nan && !(nan < 1.0f) && 1.0f / none > FLT_MAX;)"},
    {"does not share local memory across a barrier", R"(cells[id] = id + zero;
    barrier(CLK_LOCAL_MEM_FENCE);
    right = cells[opposite] == opposite;)"},
    {"loses a byte when work-items store side by side", R"(global uchar* bytes = (global uchar*)(out + 128);
    bytes[id] = (uchar)(id + 1);
    barrier(CLK_GLOBAL_MEM_FENCE);
    right = bytes[opposite] == opposite + 1;)"},
    {"gets atomic_xchg wrong", R"(const int before = atomic_xchg(out + 256 + id, 7);
    right = before == 0 && atomic_xchg(out + 256 + id, 0) == 7;)"},
    // Mesa's llvmpipe allows a kernel 65,535 turns in all. This generator comes back to 0 after 2^17, and no sooner.
    {"ends long loops early", R"(uint state = zero;
    for (int turn = id == 0 ? 1 << 17 : zero; turn > 0; --turn) state = state * 5u + 1u;
    right = (state & 0x1ffffu) == 0;)"},
    // Intel's compiler for CPUs takes a negated float to be the same in all work-items, and keeps one copy of what
    // follows from it. The store makes it compute that before the barrier. A CPU's code shapes have no barriers.
    {"gives a work-item another's value across a barrier", R"(const int negated = (int)-(float)(id + zero);
    out[id + 384] = negated;
    barrier(CLK_GLOBAL_MEM_FENCE);
    right = negated == -id;)",
     true},
}};

inline Probe probe(const DeviceInfo& device) {
  std::string body = R"(
  local int cells[128];
  const int zero = out[id], opposite = (int)get_local_size(0) - 1 - id;
  bool right;
  answer = id ^ 1;)";
  for (size_t k = 0; k < checks.size(); ++k) {
    if (checks[k].spares_cpus && device.kind == DeviceKind::cpu) continue;
    body += formatted("\n  {{\n    {}\n    if (!right) answer = -{};\n  }}", checks[k].text, k + 1);
  }
  return {body};
}

}  // namespace self_test

// A build that fails is not remembered: a full disk can cause that, and the device would stay refused.
KILN_INLINE void require_self_test(const Queue& queue, const DeviceInfo& device) {
  if (!self_test_enabled()) return;
  const Probe probe = self_test::probe(device);
  const std::optional<int> known = probe.recall(device);
  const int outcome = known ? *known : probe.remember(device, probe.run(queue));
  if (outcome == Probe::passed) return;
  const auto& checks = self_test::checks;
  throw DeviceError(formatted(
      "{} ({}, driver {}) fails Kiln's self-test: it {}, so results would be wrong. Choose another device with "
      "KILN_DEVICE, or install another driver, such as PoCL for the CPU (pocl-opencl-icd). `kiln doctor` runs the test "
      "again.",
      device.name, device.platform, device.driver, checks[outcome <= std::ssize(checks) ? outcome - 1 : 0].fault));
}

KILN_INLINE int take_self_test(const DeviceRecord& device) {
  const Probe probe = self_test::probe(device.info);
  return probe.remember(device.info, probe.run(open_queue(device.id)));
}

KILN_INLINE bool fails_self_test(const DeviceRecord& device) {
  if (!self_test_enabled()) return false;
  try {
    const std::optional<int> known = self_test::probe(device.info).recall(device.info);
    return (known ? *known : take_self_test(device)) != Probe::passed;
  } catch (const Error&) {  // opening the device tries again, and then throws
    return false;
  }
}

}  // namespace kiln::detail
