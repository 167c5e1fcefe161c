// kiln_bench: times Kiln's workloads, by name or by group, or sweeps over random programs.
#include <CLI/CLI.hpp>
#include <cstdlib>
#include <exception>
#include <iostream>

#include "harness/supervisor.hpp"
#include "harness/worker.hpp"
#include "sweep/kinds.hpp"
#include "sweep/sweep.hpp"
#include "workloads/groups.hpp"

namespace {

void list(const std::vector<bench::Group>& groups) {
  for (const bench::Group& group : groups) {
    std::cout << group.name << ":";
    for (const bench::Workload& workload : group.workloads) std::cout << " " << workload.name;
    std::cout << "\n";
  }
}

CLI::Validator known_in(const std::vector<bench::Group>& groups) {
  const auto complaint = [&groups](const std::string& name) -> std::string {
    for (const bench::Group& group : groups) {
      if (group.name == name || std::ranges::count(group.workloads, name, &bench::Workload::name) > 0) return "";
    }
    return "no workload or group is called \"" + name + "\"; --list shows them";
  };
  return {complaint, ""};
}

const CLI::App* add_sweep(CLI::App& parent, bench::sweep::Options& options) {
  CLI::App& app = *parent.add_subcommand("sweep", "Check and time random short programs, and print the worst");
  for (CLI::Option* for_workloads : parent.get_options()) app.excludes(for_workloads);
  app.option_defaults()->always_capture_default();
  app.add_option("--seed", options.seed, "Names the programs, together with --max-elements");
  app.add_option("--count", options.count, "How many programs")->check(CLI::Range(1, 20'000));
  app.add_option("--kind", options.kinds, "Only programs of these kinds")
      ->check(CLI::IsMember(bench::sweep::kind_names()));
  app.add_option("--only", options.only, "Only the programs with these numbers")
      ->check(CLI::Range(0, 1'000'000'000))
      ->excludes("--count", "--kind");
  app.add_option("--max-elements", options.most_elements, "About the size of the largest array")
      ->check(CLI::Range(1000, 1'000'000'000));
  app.add_option("--seconds", options.seconds, "Start no program after so many; 0 for no limit");
  app.add_option("--timeout", options.timeout_seconds, "Seconds after which a program fails; 0 for never");
  app.add_option("--jobs", options.jobs, "First fill the kernel cache by so many processes")->check(CLI::Range(1, 64));
  app.add_option("--device", options.device, "As KILN_DEVICE");
  app.add_flag("--list", options.list, "Print the programs, and run none");
  app.add_flag("--untimed", options.untimed, "Check the programs, and time none");
  app.add_flag("--once", options.once, "Run each program once, with no check and no timing");
  app.add_flag("--explain", options.explain, "Print every program's plan");
  app.add_flag("--json", options.json, "Print a line of JSON for each program, and the table to stderr");
  app.add_flag("--worker", options.worker, "Run in this process and print only JSON, as under a debugger");
  return &app;
}

int run(int argc, char** argv) {
  const std::vector<bench::Group> groups = bench::all_groups();
  bench::Options options;
  options.program = argv[0];
  bool listing = false, worker = false;

  CLI::App app("Times Kiln's workloads, each after checking its result.");
  app.add_option("names", options.names, "Workloads and groups; by default all that suit the device")
      ->check(known_in(groups));
  app.add_flag("--list", listing, "List the groups and their workloads");
  app.add_option("--device", options.device, "As KILN_DEVICE: an index, gpu, cpu, or part of a name");
  app.add_flag("--json", options.json, "Print a result file, and the table to stderr");
  app.add_flag("--explain", options.explain, "Print each workload's kernels, and why each one ends");
  app.add_flag("--smoke", options.smoke, "Use small sizes, to test the workloads rather than time them");
  app.add_flag("--once", options.once, "Run each workload once, with no check, timing loop or yardstick")
      ->excludes("--json");
  app.add_flag("--keep-caches", options.keep_caches, "Give no workload a process of its own with empty caches");
  app.add_flag("--no-bare", options.no_bare, "Leave out the bare copy and the bare launch");
  app.add_option("--timeout", options.timeout_seconds, "Seconds after which a workload fails; 0 for never")
      ->capture_default_str();
  app.add_flag("--worker", worker, "Run in this process and print raw figures, as under a debugger");
  bench::sweep::Options sweep_options;
  sweep_options.program = argv[0];
  const CLI::App* sweep = add_sweep(app, sweep_options);
  CLI11_PARSE(app, argc, argv);

  if (sweep->parsed()) return bench::sweep::run_sweep(sweep_options) ? EXIT_SUCCESS : EXIT_FAILURE;
  if (!options.device.empty()) setenv("KILN_DEVICE", options.device.c_str(), 1);
  if (listing) {
    list(groups);
  } else if (worker) {
    bench::work(groups, options);
  } else if (!bench::supervise(options)) {
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "kiln_bench: " << error.what() << "\n";
    return EXIT_FAILURE;
  }
}
