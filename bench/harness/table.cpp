#include "table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace bench {
namespace {

constexpr std::string_view row = "{:26} {:>12} {:>11} {:>15} {:>8} {:>9} {:>9}  {}\n";

double gigabytes_per_second(const Figure& figure) {
  return static_cast<double>(figure.bytes) / figure.microseconds / 1e3;
}

std::string rate_of(const Figure& figure) {
  if (figure.microseconds == 0) return "";
  if (figure.flops > 0) return fmt::format("{:.4g} TFLOP/s", figure.flops / figure.microseconds / 1e6);
  return figure.bytes > 0 ? fmt::format("{:.1f} GB/s", gigabytes_per_second(figure)) : "";
}

std::string cell(double value, int decimals) { return value > 0 ? fmt::format("{:.{}f}", value, decimals) : ""; }

}  // namespace

void Table::begin(const Setup& setup) {
  out_ << fmt::format("{} ({}, driver {}){}\n", setup.device, setup.platform, setup.driver,
                      setup.smoke ? "; smoke run: the sizes are not the defined ones" : "")
       << fmt::format(row, "workload", "us a call", "us on host", "rate", "launches", "peak MB", "first ms", "")
       << std::flush;
}

void Table::add(const Figure& figure) {
  if (!figure.error.empty()) {
    out_ << fmt::format("{:26} FAILED: {}\n", figure.workload, figure.error) << std::flush;
    return;
  }
  if (figure.workload == "copy") copy_ = figure;
  if (figure.workload == "launch") launch_ = figure;
  out_ << fmt::format(row, figure.workload, cell(figure.microseconds, 1), cell(figure.host_microseconds, 1),
                      rate_of(figure), cell(static_cast<double>(figure.launches), 0),
                      cell(static_cast<double>(figure.peak_bytes) / 1e6, 1), cell(figure.first_microseconds / 1e3, 1),
                      notes_on(figure));
  for (const Phase& phase : figure.phases) {
    out_ << fmt::format(row, fmt::format("  {} {}", phase.call, phase.name), cell(phase.device_microseconds, 1),
                        cell(phase.host_microseconds, 1), "", "", "", "", "in kernels, and on the host");
  }
  out_ << std::flush;
}

std::string Table::notes_on(const Figure& figure) const {
  if (figure.by != "Kiln") return "by " + figure.by;
  std::vector<std::string> notes;
  if (figure.flops == 0 && figure.bytes > 0 && figure.launches > 0) {
    if (figure.bytes >= copy_.bytes / 4 && copy_.bytes > 0) {
      notes.push_back(fmt::format("{:.0f}% of copy", 100 * gigabytes_per_second(figure) / gigabytes_per_second(copy_)));
    } else if (launch_.microseconds > 0) {
      notes.push_back(fmt::format("{:.2f} x launch", figure.microseconds / launch_.microseconds));
    }
  }
  if (figure.bytes > 0 && figure.peak_bytes > figure.bytes + figure.bytes / 100) {
    const double ratio = static_cast<double>(figure.peak_bytes) / static_cast<double>(figure.bytes);
    notes.push_back(fmt::format("peak {:.2f} x inputs and outputs", ratio));
  }
  if (figure.host_peak_bytes > 0) notes.push_back(fmt::format("host peak {} MB", figure.host_peak_bytes / 1'000'000));
  if (figure.node_bytes > 0) notes.push_back(fmt::format("{} bytes a node", figure.node_bytes));
  if (figure.fresh) notes.emplace_back("from empty caches");
  if (figure.late_compiles > 0) notes.push_back(fmt::format("{} compiles while timing", figure.late_compiles));
  return fmt::format("{}", fmt::join(notes, ", "));
}

}  // namespace bench
