#include "report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kinds.hpp"

namespace bench::sweep {
namespace {

constexpr std::string_view row = "{:>6} {:13} {:>10} {:>10} {:6} {:>6} {:>9} {:>8}  {}\n";
constexpr std::string_view kind_row = "{:13} {:>8} {:>7} {:>7} {:>19}\n";

using Selection = std::vector<const Outcome*>;

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

const char* limit_of(const Outcome& outcome) {
  return outcome.memory_bound() ? "memory" : outcome.computing > outcome.launch ? "flops" : "launch";
}

/// Those that were timed, the worst first. An empty kind stands for all.
Selection ranked(const std::vector<Outcome>& outcomes, const std::string& kind) {
  Selection chosen;
  for (const Outcome& outcome : outcomes) {
    if (outcome.error.empty() && outcome.fused > 0 && (kind.empty() || outcome.kind == kind))
      chosen.push_back(&outcome);
  }
  std::ranges::sort(chosen, {}, &Outcome::share);
  return chosen;
}

std::string figures_of(const std::string& name, const Selection& ranking) {
  const size_t count = ranking.size();
  const auto memory_bound = std::ranges::find_if(ranking, &Outcome::memory_bound);
  return fmt::format(
      kind_row, name, count, percent((ranking[(count - 1) / 2]->share() + ranking[count / 2]->share()) / 2),
      percent(ranking[0]->share()), memory_bound == ranking.end() ? "" : percent((*memory_bound)->share()));
}

std::string slower_than_unfused(const Selection& ranking) {
  std::string text;
  int count = 0;
  for (const Outcome* outcome : ranking) {
    if (outcome->slowdown() <= slowdown_allowed) continue;
    ++count;
    text += row_of(*outcome);
    text += fmt::format("{:7}from {:.2f} to {:.2f} x unfused in {} alternating rounds\n", "",
                        outcome->slowdowns.front(), outcome->slowdowns.back(), outcome->slowdowns.size());
  }
  return fmt::format("\nOver {:.2f} x unfused when timed again: {}\n{}", slowdown_allowed, count, text);
}

}  // namespace

std::string heading() {
  return fmt::format(row, "number", "kind", "us a call", "bound", "by", "share", "x unfused", "launches", "program");
}

std::string row_of(const Outcome& o) {
  if (!o.error.empty()) return fmt::format("{:6} {:13} FAILED  {}\n{:7}{}\n", o.number, o.kind, o.program, "", o.error);
  if (o.fused == 0) return fmt::format(row, o.number, o.kind, "", "", "", "", "", o.launches, o.program);
  return fmt::format(row, o.number, o.kind, fmt::format("{:.1f}", o.fused), fmt::format("{:.1f}", o.bound()),
                     limit_of(o), percent(o.share()), fmt::format("{:.2f}", o.slowdown()), o.launches, o.program);
}

std::string summary_of(const std::vector<Outcome>& outcomes) {
  std::string text, figures, failures;
  for (const std::string& kind : kind_names()) {
    const Selection ranking = ranked(outcomes, kind);
    if (ranking.empty()) continue;
    text += fmt::format("\nThe worst {}:\n{}{}", kind, row_of(*ranking[0]), ranking[0]->plan);
    figures += figures_of(kind, ranking);
  }
  if (const Selection all = ranked(outcomes, ""); !all.empty()) {
    text += "\nThe worst of all:\n";
    for (size_t k = 0; k < std::min<size_t>(all.size(), 5); ++k) text += row_of(*all[k]);
    text += slower_than_unfused(all);
    figures = fmt::format("\nShares of the bound:\n{}{}{}",
                          fmt::format(kind_row, "kind", "programs", "median", "least", "least memory-bound"), figures,
                          figures_of("all", all));
  }
  int failed = 0;
  for (const Outcome& outcome : outcomes) {
    if (outcome.error.empty()) continue;
    ++failed;
    failures += row_of(outcome);
  }
  return fmt::format("{}\nFailed: {} of {}\n{}{}", text, failed, outcomes.size(), failures, figures);
}

}  // namespace bench::sweep
