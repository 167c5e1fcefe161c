// kiln tune
#include <algorithm>
#include <compiler/kernels/product/tiles.hpp>
#include <kiln/kiln.hpp>
#include <ops/core/primitives.hpp>
#include <regex>
#include <runtime/host/table.hpp>
#include <runtime/host/text.hpp>

#include "commands.hpp"
#include "json.hpp"
#include "timing.hpp"
#include "tune_shapes.hpp"

namespace kiln::tool {
namespace {

using detail::ProductSpec;
using Form = ProductSpec::Form;

struct Problem {
  std::string name;
  ProductSpec spec;
  Shape a, b, result;
};

Shape parse_shape(const std::string& text) {
  const std::regex number("[0-9]+");
  Shape shape;
  for (std::sregex_iterator match(text.begin(), text.end(), number); match != std::sregex_iterator(); ++match) {
    shape.push_back(std::stoll(match->str()));
  }
  detail::check_shape("tune", shape);
  return shape;
}

/// One problem for a matmul, and three for a convolution.
std::vector<Problem> parse_problems(const std::string& text, const TuneOptions& options) {
  ProductSpec spec{.precision = options.precision};
  if (std::regex_match(text, std::regex("[1-9][0-9]{0,9}(x[1-9][0-9]{0,9}){2,3}"))) {
    const Shape sizes = parse_shape(text);
    const int64_t batches = sizes.size() == 4 ? sizes[0] : 1, m = sizes[-3], n = sizes[-2], k = sizes[-1];
    return {{text, spec, {batches, m, k}, {batches, k, n}, {batches, m, n}}};
  }
  std::smatch parts;
  const std::string four = "((?:[1-9][0-9]{0,9}x){3}[1-9][0-9]{0,9})";
  if (!std::regex_match(text, parts, std::regex(four + ":" + four))) {
    throw Error(fmt::format(
        "tune: cannot read '{}'. Write MxNxK or BxMxNxK for a matmul, and NxCxHxW:OxIxHxW for a convolution.",
        detail::printable(text)));
  }
  const Shape x = parse_shape(parts[1]), w = parse_shape(parts[2]);
  const int64_t groups = std::max<int64_t>(x[1] / w[1], 1);
  const Shape y =
      conv2d(zeros(x), zeros(w), {.stride = options.stride, .padding = options.padding, .groups = groups}).shape();
  spec.groups = static_cast<int32_t>(groups);
  spec.stride.fill(options.stride);
  spec.padding.fill(options.padding);
  const auto as = [&](Form form) {
    spec.form = form;
    return spec;
  };
  return {{text, as(Form::convolution), x, w, y},
          {text + " input gradient", as(Form::input_grad), y, w, x},
          {text + " weight gradient", as(Form::weight_grad), x, y, w}};
}

Finding measure(const Problem& problem, DType dtype) {
  const Array a = astype(random::normal(problem.a), dtype), b = astype(random::normal(problem.b), dtype);
  eval(a, b);
  const auto time_with = [&](uint16_t tiles, double to_beat) {
    return seconds_of([&] { return detail::product(problem.spec, a, b, problem.result, tiles); }, to_beat);
  };
  Finding finding;
  finding.untuned_seconds = time_with(0, std::numeric_limits<double>::infinity());
  for (const uint16_t tiles :
       detail::candidate_tiles(dtype, problem.spec.precision, detail::current_context().target())) {
    const std::string tile = name_of(detail::forced_tile(tiles));
    const double seconds = time_with(tiles, finding.untuned_seconds);
    finding.candidates[tile] = seconds;
    if (!finding.winner.empty() && seconds >= finding.seconds) continue;
    finding.winner = tile;
    finding.seconds = seconds;
  }
  return finding;
}

void require_stored(bool stored) {
  if (!stored) throw FileError("tune: cannot write to the cache, where the tiles are kept. See KILN_CACHE_DIR.");
}

}  // namespace

void tune(const TuneOptions& options, bool json) {
  if (!options.device.empty()) set_device(options.device);
  const Device device = current_device();
  require_stored(options.forget ? detail::forget_tuning(device) : detail::store_tuning(device, {}));
  if (options.forget) return;

  std::vector<std::string> sizes = options.sizes;
  if (sizes.empty() && !options.maps_and_rows)
    sizes = {"256x256x256", "1024x1024x1024", device.is_gpu() ? "4096x4096x4096" : "64x64x64"};
  std::vector<Problem> problems;
  for (const std::string& size : sizes) std::ranges::move(parse_problems(size, options), std::back_inserter(problems));

  Json all = Json::array();
  detail::Table table{"<problem", "<choice", "time", "untuned"};
  const auto report = [&](const std::string& problem, const Finding& finding) {
    table.add({problem, finding.winner, detail::format_seconds(finding.seconds),
               detail::format_seconds(finding.untuned_seconds)});
    all.push_back({{"product", problem},
                   {"tile", finding.winner},
                   {"seconds", finding.seconds},
                   {"untuned_seconds", finding.untuned_seconds},
                   {"candidates", finding.candidates}});
  };
  for (const Problem& problem : problems) {
    const Finding finding = measure(problem, options.dtype);
    const detail::TunedTile winner{
        detail::product_size(problem.spec, options.dtype, problem.a, problem.b, problem.result), finding.winner};
    require_stored(detail::store_tuning(device, {&winner, 1}));
    report(problem.name, finding);
  }
  if (options.maps_and_rows || (options.sizes.empty() && device.is_gpu())) {
    const auto [maps, rows] = tune_shapes(device);
    require_stored(detail::store_tuned_shapes(device.info(), fmt::format("{},{}", maps.winner, rows.winner)));
    report("maps", maps);
    report("rows", rows);
  }
  json ? print_json(all) : fmt::print("{}\n{}", device.name(), table.text());
}

}  // namespace kiln::tool
