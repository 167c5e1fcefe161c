// kiln tune
#include <algorithm>
#include <chrono>
#include <compiler/kernels/product/tiles.hpp>
#include <kiln/kiln.hpp>
#include <ops/core/primitives.hpp>
#include <regex>
#include <runtime/host/table.hpp>
#include <runtime/host/text.hpp>

#include "commands.hpp"
#include "json.hpp"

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

/// Of one call: the best of three batches. A tile that is hopeless against `to_beat` gets one call.
double seconds_of(const std::function<Array()>& multiply, double to_beat) {
  const auto batch = [&](int calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) eval(multiply());
    kiln::sync();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
  };
  batch(1);  // compiles
  const double once = batch(1);
  if (once > 1e-3 && once > 2 * to_beat) return once;
  const int calls = static_cast<int>(std::clamp(5e-3 / once, 1.0, 200.0));
  return std::min({batch(calls), batch(calls), batch(calls)});
}

struct Finding {
  detail::TunedTile winner;
  double seconds = 0, table_seconds = 0;
  Json by_tile = Json::object();
};

Finding measure(const Problem& problem, DType dtype) {
  const Array a = astype(random::normal(problem.a), dtype), b = astype(random::normal(problem.b), dtype);
  eval(a, b);
  const auto time_with = [&](uint16_t tiles, double to_beat) {
    return seconds_of([&] { return detail::product(problem.spec, a, b, problem.result, tiles); }, to_beat);
  };
  Finding finding{{detail::product_size(problem.spec, dtype, problem.a, problem.b, problem.result), {}}};
  finding.table_seconds = time_with(0, std::numeric_limits<double>::infinity());
  for (const uint16_t tiles :
       detail::candidate_tiles(dtype, problem.spec.precision, detail::current_context().target())) {
    const std::string tile = name_of(detail::forced_tile(tiles));
    const double seconds = time_with(tiles, finding.table_seconds);
    finding.by_tile[tile] = seconds;
    if (!finding.winner.tile.empty() && seconds >= finding.seconds) continue;
    finding.winner.tile = tile;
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
  if (sizes.empty()) sizes = {"256x256x256", "1024x1024x1024", device.is_gpu() ? "4096x4096x4096" : "64x64x64"};
  std::vector<Problem> problems;
  for (const std::string& size : sizes) std::ranges::move(parse_problems(size, options), std::back_inserter(problems));

  Json all = Json::array();
  detail::Table table{"<product", "<tile", "time", "untuned"};
  for (const Problem& problem : problems) {
    const auto [winner, seconds, table_seconds, by_tile] = measure(problem, options.dtype);
    require_stored(detail::store_tuning(device, {&winner, 1}));
    table.add({problem.name, winner.tile, detail::format_seconds(seconds), detail::format_seconds(table_seconds)});
    all.push_back({{"product", problem.name},
                   {"tile", winner.tile},
                   {"seconds", seconds},
                   {"untuned_seconds", table_seconds},
                   {"candidates", by_tile}});
  }
  json ? print_json(all) : fmt::print("{}\n{}", device.name(), table.text());
}

}  // namespace kiln::tool
