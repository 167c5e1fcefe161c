// Graphs of very many operations on tiny arrays, built and evaluated whole: the host's cost should be linear.
#include <fmt/format.h>

#include <fstream>

#include "../harness/check.hpp"
#include "groups.hpp"

namespace bench {
namespace {

using namespace kiln;

constexpr int64_t length = 16;

struct Graph {
  const char* name;
  Array (*build)(const Array& ones, int64_t nodes);
  int64_t (*value)(int64_t nodes);
};

Array deep(const Array& ones, int64_t nodes) {
  Array x = ones;
  for (int64_t i = 0; i < nodes; ++i) x = x + 1;
  return x;
}

/// Half of the nodes are distinct terms, all alive at once; the other half add them up in pairs.
Array wide(const Array& ones, int64_t nodes) {
  Arrays terms;
  for (int64_t i = 0; i < nodes / 2; ++i) terms.push_back(ones + (i % 2 == 0 ? -i : i));
  while (terms.size() > 1) {
    Arrays sums;
    for (size_t i = 0; i < terms.size(); i += 2)
      sums.push_back(i + 1 < terms.size() ? terms[i] + terms[i + 1] : terms[i]);
    terms = std::move(sums);
  }
  return terms[0];
}

// The process's peak of resident memory, where Linux's /proc tells it.

void reset_host_peak() { std::ofstream("/proc/self/clear_refs") << "5"; }

int64_t host_peak_bytes() {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

void evaluate(const Bench& bench, const Graph& graph, int64_t nodes) {
  const Array ones = array(std::vector<int32_t>(length, 1));
  const auto check = [&](const Arrays& results) {
    check_close("total", to_host(results[0]), Vector(length, static_cast<double>(graph.value(nodes))), 0);
  };
  reset_host_peak();
  Figure figure =
      bench.measure({.build = [&] { return Arrays{graph.build(ones, nodes)}; }, .check = check, .calls = 1});
  figure.host_peak_bytes = host_peak_bytes();
  bench.record(figure);
}

}  // namespace

Group graphs_group() {
  const std::vector<Graph> graphs{{"deep", deep, [](int64_t nodes) { return nodes + 1; }},
                                  {"wide", wide, [](int64_t nodes) { return nodes / 2 + nodes / 4; }}};
  Group group{"graphs", {}};
  for (const Graph& graph : graphs) {
    for (int64_t power = 4, nodes = 10'000; power <= 6; ++power, nodes *= 10) {
      const auto run = [=](const Bench& bench) { evaluate(bench, graph, bench.size(nodes, 100)); };
      group.workloads.push_back({fmt::format("graph_{}_1e{}", graph.name, power), Suits::any, run});
    }
  }
  return group;
}

}  // namespace bench
