#include "figure.hpp"

#include <fmt/chrono.h>

#include <ctime>
#include <iostream>

#include "json_lines.hpp"

namespace bench {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Phase, name, call, host_microseconds, device_microseconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Setup, device, platform, driver, gpu, smoke, workloads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Figure, workload, by, error, microseconds, host_microseconds, first_microseconds,
                                   flops, bytes, launches, late_compiles, peak_bytes, host_peak_bytes, node_bytes,
                                   fresh, phases)

namespace {

using nlohmann::json;

constexpr int result_format = 1;

}  // namespace

void send(const Figure& figure) { std::cout << text_of(figure) << '\n' << std::flush; }
void send(const Setup& setup) { std::cout << text_of(setup) << '\n' << std::flush; }

std::optional<Figure> parse_figure(const std::string& line) { return parse<Figure>(line, "workload"); }
std::optional<Setup> parse_setup(const std::string& line) { return parse<Setup>(line, "device"); }

std::string result_file(const Setup& setup, const std::vector<Figure>& figures) {
  json run = setup;
  run.erase("workloads");
  run["time"] = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  run["figures"] = figures;
  return text_of({{"format", result_format}, {"runs", json::array({run})}}, 1);
}

}  // namespace bench
