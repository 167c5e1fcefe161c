// kiln cache diff
#include <algorithm>
#include <map>
#include <runtime/cache_admin/disk_cache.hpp>
#include <runtime/host/text.hpp>
#include <sstream>

#include "commands.hpp"
#include "json.hpp"

namespace kiln::tool {
namespace {

using Lines = std::vector<std::string>;

struct Difference {
  std::string what;
  Lines first, second;
};

/// The lines of `text` that have no twin in `other`, in their order.
Lines unmatched(const std::string& text, const std::string& other) {
  std::map<std::string, int> twins;
  std::istringstream ours(text), theirs(other);
  for (std::string line; std::getline(theirs, line);) ++twins[line];
  Lines lines;
  for (std::string line; std::getline(ours, line);) {
    if (twins[line]-- <= 0) lines.push_back(line);
  }
  return lines;
}

std::vector<Difference> differences(const cache::Entry& a, const cache::Entry& b) {
  std::vector<Difference> found;
  const auto compare = [&](const char* what, const std::string& first, const std::string& second) {
    if (first != second) found.push_back({what, unmatched(first, second), unmatched(second, first)});
  };
  compare("device", a.device, b.device);
  compare("platform", a.platform, b.platform);
  compare("driver", a.driver, b.driver);
  compare("build options", a.options, b.options);
  compare("kind", a.kind, b.kind);
  compare("expression", a.expression, b.expression);
  compare("signature", a.signature, b.signature);
  compare("work-group size", std::to_string(a.group_size), std::to_string(b.group_size));
  compare("source", a.source, b.source);
  return found;
}

void print_lines(char sign, const Lines& lines) {
  constexpr size_t most = 12;
  for (size_t i = 0; i < std::min(lines.size(), most); ++i) fmt::print("  {} {}\n", sign, detail::printable(lines[i]));
  if (lines.size() > most) fmt::print("  {} ... and {} more lines\n", sign, lines.size() - most);
}

}  // namespace

void diff_kernels(const std::string& first, const std::string& second, bool json) {
  const cache::Entry a = cache::find(first), b = cache::find(second);
  const std::vector<Difference> found = differences(a, b);
  if (json) {
    Json all = Json::array();
    for (const Difference& one : found)
      all.push_back({{"what", one.what}, {"first", one.first}, {"second", one.second}});
    return print_json(all);
  }
  if (a.id == b.id) return fmt::print("These are one kernel.\n");
  fmt::print("- {:.8} {}\n+ {:.8} {}\n", a.id, detail::printable(a.name), b.id, detail::printable(b.name));
  for (const Difference& one : found) {
    const bool reordered = one.first.empty() && one.second.empty();
    fmt::print("\nThey differ in {}{}\n", one.what, reordered ? ", by the order of its lines." : ":");
    print_lines('-', one.first);
    print_lines('+', one.second);
  }
}

}  // namespace kiln::tool
