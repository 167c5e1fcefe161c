// The command line of `kiln`.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <compiler/base/version.hpp>

#include "commands.hpp"

namespace {

using namespace kiln::tool;

struct Arguments {
  bool json = false, gone_drivers = false;
  std::string id, other_id, file, device;
  ListOptions list;
  TuneOptions tune;
  SurveyOptions survey;
  std::optional<std::string> size;
  std::optional<double> age;
  std::vector<std::string> command;
};

CLI::App* add_listing(CLI::App& parent, const std::string& name, const std::string& about, Arguments& given) {
  CLI::App* command = parent.add_subcommand(name, about);
  command->add_flag("--json", given.json, "Print JSON");
  return command;
}

void add_inspection(CLI::App& cache, Arguments& given) {
  CLI::App* list = add_listing(cache, "list", "One row for each kernel", given);
  list->add_option("--sort", given.list.sort, "Names ascend; numbers and times descend")
      ->check(CLI::IsMember(sort_keys()))
      ->capture_default_str();
  list->add_flag("--reverse", given.list.reverse, "The other way round");
  list->add_option("--name", given.list.name, "Only kernels whose name holds this");
  list->add_option("--kind", given.list.kind, "Only kernels whose kind holds this");
  list->add_option("--device", given.list.device, "Only kernels whose device's name holds this");
  list->callback([&] { list_kernels(given.list, given.json); });

  CLI::App* show = add_listing(cache, "show", "A kernel's expression, signature, source and build log", given);
  show->add_option("ID", given.id, "Any unique start of an id")->required();
  CLI::Option* binary = show->add_option("--binary", given.file, "Write the binary (PTX on NVIDIA) to FILE or stdout");
  binary->expected(0, 1)->type_name("[FILE]")->excludes("--json");
  show->callback([&, binary] { *binary ? write_binary(given.id, given.file) : show_kernel(given.id, given.json); });

  CLI::App* diff = add_listing(cache, "diff", "Why these are two kernels", given);
  diff->add_option("FIRST", given.id, "An id")->required();
  diff->add_option("SECOND", given.other_id, "Another")->required();
  diff->callback([&] { diff_kernels(given.id, given.other_id, given.json); });

  add_listing(cache, "stats", "How much the cache holds", given)->callback([&] { show_usage(given.json); });
  add_listing(cache, "verify", "Check each file; fails if one is damaged", given)->callback([&] {
    verify_cache(given.json);
  });
  cache.add_subcommand("path", "Where the cache is")->callback(show_path);
}

void add_upkeep(CLI::App& cache, Arguments& given) {
  const std::map<std::string, double> seconds_in{{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}};
  CLI::App* prune = cache.add_subcommand("prune", "Remove damaged entries, and those that the options name");
  prune->add_option("--size", given.size, "Those used longest ago, down to this size, such as 200M");
  prune->add_option("--age", given.age, "Those not used for this long, such as 30d")
      ->transform(CLI::AsNumberWithUnit(seconds_in, CLI::AsNumberWithUnit::UNIT_REQUIRED, "s|m|h|d|w"))
      ->check(CLI::Range(0.0, 1e12).description(""));
  prune->add_flag("--gone-drivers", given.gone_drivers, "Those of a device or driver that is no longer here");
  prune->callback([&] { prune_cache(given.size, given.age, given.gone_drivers); });

  cache.add_subcommand("clear", "Remove all of Kiln's entries, and nothing else")->callback(clear_cache);

  CLI::App* out = cache.add_subcommand("export", "Write the cache as one file");
  out->add_option("FILE", given.file)->required();
  out->callback([&] { export_cache(given.file); });

  CLI::App* in = cache.add_subcommand("import", "Add the kernels of an exported file");
  in->add_option("FILE", given.file)->required();
  in->add_option("--device", given.device, "Build other drivers' kernels for this device, not the default one");
  in->callback([&] { import_cache(given.file, given.device); });
}

void add_tune(CLI::App& app, Arguments& given) {
  using kiln::Precision;
  std::map<std::string, std::pair<kiln::DType, Precision>> kinds{{"tf32", {kiln::f32, Precision::tf32}},
                                                                 {"tf32x3", {kiln::f32, Precision::tf32x3}}};
  for (const kiln::DType dtype : {kiln::f16, kiln::bf16, kiln::f32, kiln::f64, kiln::i8, kiln::i32, kiln::i64}) {
    kinds[std::string(name_of(dtype))] = {dtype, Precision::f32};
  }
  TuneOptions& options = given.tune;
  CLI::App* command =
      add_listing(app, "tune", "Time tiles for products, and shapes for maps and rows, and keep the quickest", given);
  CLI::Option* sizes = command->add_option(
      "SIZE", options.sizes, "MxNxK, BxMxNxK, or a convolution's NxCxHxW:OxIxHxW; by default three squares");
  const auto choose = [&options, kinds](const std::string& name) {
    std::tie(options.dtype, options.precision) = kinds.at(name);
  };
  command->add_option_function<std::string>("--dtype", choose, "Of the operands; by default f32")
      ->check(CLI::IsMember(kinds));
  command->add_option("--stride", options.stride, "Of the convolutions");
  command->add_option("--padding", options.padding, "Of the convolutions");
  command->add_option("--device", options.device, "As KILN_DEVICE");
  command->add_flag("--maps-and-rows", options.maps_and_rows, "Only a GPU's vectors for maps, and its teams for rows")
      ->excludes(sizes);
  command->add_flag("--forget", options.forget, "Remove what was tuned for the device instead")
      ->excludes(sizes, "--maps-and-rows");

  CLI::Option* survey =
      command->add_option("--survey", given.survey.file, "Keep nothing, but write the times of many shapes to FILE");
  survey->type_name("FILE")->excludes(sizes, "--dtype", "--stride", "--padding", "--maps-and-rows", "--forget",
                                      "--json");
  command->add_option("--shapes", given.survey.shapes, "In each series of the survey")
      ->needs(survey)
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  command->add_option("--seconds", given.survey.seconds, "After which the survey starts no further series")
      ->needs(survey)
      ->check(CLI::NonNegativeNumber);
  command->callback([&, survey] { *survey ? survey_tiles(given.survey, options.device) : tune(options, given.json); });
}

void add_commands(CLI::App& app, Arguments& given) {
  add_listing(app, "devices", "The OpenCL devices, and what Kiln uses of each", given)->callback([&] {
    list_devices(given.json);
  });

  CLI::App* check =
      app.add_subcommand("doctor", "Check each device against the host, and print a report for a bug tracker");
  check->add_option("--device", given.device, "Only this one, named as in KILN_DEVICE");
  check->callback([&] { doctor(given.device); });

  CLI::App* cache = app.add_subcommand("cache", "The kernels in KILN_CACHE_DIR")->require_subcommand(1);
  add_inspection(*cache, given);
  add_upkeep(*cache, given);

  add_tune(app, given);

  CLI::App* profile =
      app.add_subcommand("profile", "Run a program, and print its profile: kiln profile -- PROGRAM ARGS");
  profile->add_option("--trace", given.file, "Write a Chrome trace to this file instead");
  profile->callback([&] { run_profiled(given.file, given.command); });
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Arguments given;
    CLI::App app("Looks into Kiln's devices, kernel cache and use of time.", "kiln");
    app.set_version_flag("--version",
                         fmt::format("kiln {}.{}.{}", KILN_VERSION_MAJOR, KILN_VERSION_MINOR, KILN_VERSION_PATCH));
    app.require_subcommand(1)->failure_message(CLI::FailureMessage::help);
    add_commands(app, given);

    // CLI11 would take an argument such as [a,b] for a list, so it never sees the profiled program's.
    char** end = argv + argc;
    if (argc > 1 && std::string_view(argv[1]) == "profile") end = std::find(argv, end, std::string_view("--"));
    if (end != argv + argc) given.command.assign(end + 1, argv + argc);
    CLI11_PARSE(app, static_cast<int>(end - argv), argv);
    if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write to the standard output.");
    return 0;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "kiln: %s\n", error.what());
    return 1;
  }
}
