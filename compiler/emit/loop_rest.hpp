// Ends a work-item's loop once its row has come to rest, as the points of a masked iteration do one by one.
//
// If a step reads nothing that moves, and leaves every bit of the carries as it was, so will all later steps. The loop
// runs in stretches that double, and between two of them it takes a single step and looks. So one that never rests
// loses next to nothing.
#pragma once

#include <algorithm>
#include <string>

#include "../base/format.hpp"
#include "../loop/schedule.hpp"
#include "writer.hpp"

namespace kiln::detail::resting {

// A GPU keeps the copy of the carries in registers.
inline constexpr int64_t most_gpu_bytes = 64;

/// Whether some step may choose to keep a carry. Nothing in the loop may differ from step to step.
inline bool is_likely(const Schedule& schedule, const Target& target) {
  const LoopBody& body = schedule.body;
  int64_t bytes = 0;
  for (const LoopBody::Carry& carry : body.carries) bytes += body.graph[carry.now].bytes() / schedule.rows;
  if (schedule.team > 1 || (target.gpu && bytes > most_gpu_bytes)) return false;
  for (const Section& phase : schedule.phases) {
    const auto is_carry = [&](int id) {
      return phase.code[id].code == Instruction::Code::load &&
             std::ranges::count(body.carries, phase.code[id].access.value, &LoopBody::Carry::now) > 0;
    };
    for (const Instruction& choice : phase.code) {
      if (choice.code == Instruction::Code::apply && choice.op == Op::where &&
          (is_carry(choice.operands[1]) || is_carry(choice.operands[2])))
        return true;
    }
  }
  return false;
}

inline void each_element(Writer& out, int64_t size, const std::string& statement) {
  if (out.target.gpu) out.write("#pragma unroll");
  out.write("for (int i = 0; i < {}; ++i) {};", size, statement);
}

/// Opens the loop over stretches. Each is to take `step` up to `stop`. The carries are the arrays carry0, carry1, ...
inline void open_stretch(Writer& out, const Schedule& schedule, const std::string& counter, const std::string& length) {
  out.open("for (bool looks = false; step < {}; looks = !looks)", length);
  out.write("const {0} stop = step + (looks ? 1 : min(max(step, ({0})8), {1} - step));", counter, length);
  for (size_t k = 0; k < schedule.body.carries.size(); ++k) {
    const Value& carry = schedule.body.graph[schedule.body.carries[k].now];
    const std::string bits = out.stored_type(integer_of(size_of(carry.dtype), false));
    out.write("private {} before{}[{}];", bits, k, int64_t{carry.size / schedule.rows});
    each_element(out, carry.size / schedule.rows, formatted("before{0}[i] = as_{1}(carry{0}[i])", k, bits));
  }
}

inline void close_stretch(Writer& out, const Schedule& schedule) {
  out.write("int moved = !looks;");
  for (size_t k = 0; k < schedule.body.carries.size(); ++k) {
    const Value& carry = schedule.body.graph[schedule.body.carries[k].now];
    const std::string bits = out.stored_type(integer_of(size_of(carry.dtype), false));
    each_element(out, carry.size / schedule.rows, formatted("moved |= before{0}[i] != as_{1}(carry{0}[i])", k, bits));
  }
  out.write("if (!moved) break;");
  out.close();
}

}  // namespace kiln::detail::resting
