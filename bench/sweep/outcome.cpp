#include "outcome.hpp"

#include "../harness/json_lines.hpp"

namespace bench::sweep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, number, kind, program, plan, error, bytes, flops, launches, peak_bytes,
                                   rounding, fused, unfused, launch, moving, computing, slowdowns, compiles, seconds)

std::string to_json_line(const Outcome& outcome) {
  nlohmann::json value = outcome;
  if (outcome.fused > 0) {
    value["share"] = outcome.share();
    value["slowdown"] = outcome.slowdown();
    value["memory_bound"] = outcome.memory_bound();
  }
  return text_of(value);
}

std::optional<Outcome> parse_outcome(const std::string& line) { return parse<Outcome>(line, "program"); }

}  // namespace bench::sweep
