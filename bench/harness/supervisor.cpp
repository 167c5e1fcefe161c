#include "supervisor.hpp"

#include <algorithm>
#include <iostream>
#include <optional>
#include <stdexcept>

#include "child.hpp"
#include "figure.hpp"
#include "table.hpp"

namespace bench {

bool supervise(Options options) {
  std::ostream& out = options.json ? std::cerr : std::cout;
  std::optional<Setup> setup;
  std::vector<Figure> figures;
  Table table(out);

  // From the first worker's Setup on, options.names holds the workloads that are still to run.
  const auto on_line = [&](const std::string& line) {
    if (const std::optional<Figure> figure = parse_figure(line)) {
      if (figure->by.empty()) {
        std::erase(options.names, figure->workload);
      } else {
        table.add(figures.emplace_back(*figure));
      }
    } else if (const std::optional<Setup> sent = parse_setup(line)) {
      if (!setup) table.begin(setup.emplace(*sent));
      options.names = sent->workloads;
      options.no_bare = true;
    } else {
      out << line << '\n';
    }
  };

  bool clean_exit = true;
  do {
    const std::string ending = run_child(options, {}, on_line);
    if (!setup) throw std::runtime_error("the worker " + ending + " before its first workload");
    if (ending.empty()) continue;
    if (options.names.empty()) {
      std::cerr << "kiln_bench: the worker " << ending << " after its last workload\n";
      clean_exit = false;
    } else {
      table.add(figures.emplace_back(Figure{.workload = options.names.front(), .error = ending}));
      options.names.erase(options.names.begin());
    }
  } while (!options.names.empty());

  if (options.json) std::cout << result_file(*setup, figures) << '\n';
  return clean_exit && std::ranges::all_of(figures, [](const Figure& figure) { return figure.error.empty(); });
}

}  // namespace bench
