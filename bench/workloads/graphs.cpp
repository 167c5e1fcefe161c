// Graphs of very many operations on tiny arrays, built and evaluated whole: the host's cost should be linear.
#include <fmt/format.h>

#include <fstream>
#include <string_view>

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

// The process's resident memory and its peak, where Linux's /proc tells them.

void reset_host_peak() { std::ofstream("/proc/self/clear_refs") << "5"; }

int64_t status_bytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == field) status >> kibibytes;
  }
  return kibibytes * 1024;
}

Figure evaluate(const Bench& bench, const Graph& graph, int64_t nodes) {
  const Array ones = array(std::vector<int32_t>(length, 1));
  const auto check = [&](const Arrays& results) {
    check_close("total", to_host(results[0]), Vector(length, static_cast<double>(graph.value(nodes))), 0);
  };
  reset_host_peak();
  Figure figure =
      bench.measure({.build = [&] { return Arrays{graph.build(ones, nodes)}; }, .check = check, .calls = 1});
  figure.host_peak_bytes = status_bytes("VmHWM:");
  return figure;
}

/// In chains too short to be evaluated unasked. It takes a new process, which has no freed memory to use again.
int64_t bytes_of_a_node(int64_t chains) {
  constexpr int64_t depth = 1000;
  const Array ones = array(std::vector<int32_t>(length, 1));
  Arrays ends(static_cast<size_t>(chains), ones);
  const int64_t before = status_bytes("VmRSS:");
  for (Array& end : ends) {
    for (int64_t i = 0; i < depth; ++i) end = end + ones;
  }
  return (status_bytes("VmRSS:") - before) / (chains * depth);
}

void node_size(const Bench& bench, const Graph& graph) {
  const int64_t node_bytes = bytes_of_a_node(bench.size(500, 1));
  Figure figure = evaluate(bench, graph, 100);
  figure.node_bytes = node_bytes;
  bench.record(figure);
}

}  // namespace

Group graphs_group() {
  const std::vector<Graph> graphs{{"deep", deep, [](int64_t nodes) { return nodes + 1; }},
                                  {"wide", wide, [](int64_t nodes) { return nodes / 2 + nodes / 4; }}};
  Group group{"graphs", {}};
  for (const Graph& graph : graphs) {
    for (int64_t power = 4, nodes = 10'000; power <= 6; ++power, nodes *= 10) {
      const auto run = [=](const Bench& bench) { bench.record(evaluate(bench, graph, bench.size(nodes, 100))); };
      group.workloads.push_back({fmt::format("graph_{}_1e{}", graph.name, power), Suits::any, run});
    }
  }
  const auto run = [graph = graphs[0]](const Bench& bench) { node_size(bench, graph); };
  group.workloads.push_back({"graph_node_size", Suits::any, run, Process::fresh});
  return group;
}

}  // namespace bench
