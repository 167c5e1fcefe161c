// kiln tune --survey: the times of every tile on seeded shapes, from which scripts/fit-tiles makes the table of costs.
#include <algorithm>
#include <cmath>
#include <compiler/kernels/product/tile_cost.hpp>
#include <kiln/kiln.hpp>
#include <ops/core/primitives.hpp>
#include <random>
#include <runtime/eval/evaluate.hpp>
#include <runtime/host/text.hpp>
#include <runtime/host/user_file.hpp>
#include <runtime/profile/stage.hpp>

#include "commands.hpp"
#include "json.hpp"

namespace kiln::detail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TileWork, groups, turns, scale, narrow_scale, narrow_a, narrow_b, fetching, adding)

}  // namespace kiln::detail

namespace kiln::tool {
namespace {

using detail::Product;
using detail::Target;

constexpr uint32_t seed = 1;

/// How the operands lie. Their rows are multiples of 16 bytes, unless the name says otherwise.
enum class Arrangement : uint8_t { by_transposed, plain, odd_depth, odd_columns, convolution, transposed_by, one_row };
constexpr std::array arrangement_names{"by_transposed", "plain",         "odd_depth", "odd_columns",
                                       "convolution",   "transposed_by", "one_row"};

/// Products that differ only in their sizes, so that they share a kernel for each tile.
struct Series {
  Arrangement arrangement;
  DType dtype;
  Precision precision;

  std::string name() const {
    constexpr std::array precisions{"f32", "tf32", "tf32x3"};
    return fmt::format("{} {}", dtype == f32 ? precisions[static_cast<size_t>(precision)] : name_of(dtype),
                       arrangement_names[static_cast<size_t>(arrangement)]);
  }
};

/// The most telling first, since the time may run out.
std::vector<Series> series_for(const Target& target) {
  const bool tensor_cores = target.ptx >= 80;
  std::vector<Series> all;
  for (size_t i = 0; i < arrangement_names.size(); ++i) {
    all.push_back({static_cast<Arrangement>(i), f32, Precision::f32});
    if (tensor_cores) all.push_back({static_cast<Arrangement>(i), f32, Precision::tf32});
  }
  all.push_back({Arrangement::by_transposed, f16, Precision::f32});
  if (tensor_cores) all.push_back({Arrangement::by_transposed, f32, Precision::tf32x3});
  return all;
}

int64_t most_elements(const Target& target) { return target.gpu ? 1 << 25 : 1 << 21; }

/// Draws the same products on every system.
class Shapes {
 public:
  Shapes(const Series& series, const Target& target) : series_(series), target_(target) {}

  Product next() {
    while (true) {
      Product product = series_.arrangement == Arrangement::convolution ? convolution() : matmul();
      const detail::Geometry g = geometry_of(product);
      const int64_t largest = std::max({product.a.shape.elements(), product.b.shape.elements(), g.m * g.n});
      if (largest <= most_elements(target_) && g.m * g.n * g.k <= int64_t{1} << (target_.gpu ? 34 : 27)) return product;
    }
  }

 private:
  /// A multiple of `unit`, and half the time of 32, as in networks. Every magnitude occurs, and large ones more often.
  int64_t size(int64_t least, int64_t most, int64_t unit) {
    const double wanted = std::pow(most, std::sqrt(std::ldexp(engine_(), -32)));
    if (engine_() % 2 == 0 && wanted > 32) unit = 32;
    return std::max(static_cast<int64_t>(wanted) / unit * unit, least);
  }

  Product dense(const Shape& a, const Shape& b, const Shape& result) const {
    const auto operand = [&](const Shape& shape) {
      return detail::ProductOperand{shape, detail::dense_strides_of(shape), series_.dtype, 16};
    };
    return {{.precision = series_.precision}, series_.dtype, operand(a), operand(b), result};
  }

  // Rows of under 8 elements take other kernels, and so do the parts of a product of over 1,024 addends. So no
  // arrangement has the first, and only one has the second.
  Product matmul() {
    const Arrangement arrangement = series_.arrangement;
    const int64_t unit = 16 / size_of(series_.dtype);
    const bool one_row = arrangement == Arrangement::one_row;
    const int64_t m = one_row ? 1 : arrangement == Arrangement::transposed_by ? size(8, 8192, unit) : size(2, 8192, 1);
    const int64_t n = size(8, 8192, unit) + (arrangement == Arrangement::odd_columns ? 1 : 0);
    const int64_t k = size(8, arrangement == Arrangement::plain ? 32768 : 1023, unit) +
                      (arrangement == Arrangement::odd_depth ? 1 : 0);
    Product product = dense({m, k}, {k, n}, {m, n});
    if (arrangement == Arrangement::transposed_by) product.a.strides = {1, m};
    if (arrangement == Arrangement::by_transposed || one_row) product.b.strides = {1, k};
    return product;
  }

  Product convolution() {
    const int64_t images = size(2, 64, 1), channels = size(4, 112, 4), filters = size(4, 512, 4),
                  side = size(8, 112, 4);
    Product product = dense({images, channels, side, side}, {filters, channels, 3, 3}, {images, filters, side, side});
    product.spec.form = detail::ProductSpec::Form::convolution;
    product.spec.padding = {1, 1};
    return product;
  }

  Series series_;
  Target target_;
  std::mt19937 engine_{seed + static_cast<uint32_t>(series_.arrangement)};
};

class Surveyor {
 public:
  explicit Surveyor(const Series& series)
      : series_(series), tiles_(detail::candidate_tiles(series.dtype, series.precision, target_)) {
    for (Array& numbers : numbers_) numbers = astype(random::normal({most_elements(target_)}), series.dtype);
    eval(numbers_);
  }

  Json run(int count) const {
    Shapes shapes(series_, target_);
    std::vector<Product> products(count);
    for (Product& product : products) product = shapes.next();
    build_together(products);
    Json all = Json::array();
    for (const Product& product : products) {
      Json times = Json::array();
      for (const uint16_t tile : tiles_for(product)) times.push_back(record(product, tile));
      all.push_back({{"series", series_.name()},
                     {"operands", fmt::format("{} by {}", product.a.shape, product.b.shape)},
                     {"times", times}});
    }
    return all;
  }

 private:
  /// Some take only one row, a matmul, or operands that lie well.
  std::vector<uint16_t> tiles_for(Product product) const {
    std::vector<uint16_t> tiles = tiles_;
    std::erase_if(tiles, [&](uint16_t tile) {
      if (is_for_one_row(detail::forced_tile(tile)) && series_.arrangement != Arrangement::one_row) return true;
      product.spec.tiles = tile;
      return name_of(choose_tiling(product, geometry_of(product), target_, 0).tile) !=
             name_of(detail::forced_tile(tile));
    });
    return tiles;
  }

  Array pending(const Product& product, uint16_t tile) const {
    const auto operand = [](const Array& numbers, const detail::ProductOperand& lying) {
      detail::Strides strides{};
      std::ranges::copy(lying.strides, strides.begin());
      return detail::view(numbers, lying.shape, strides);
    };
    return detail::product(product.spec, operand(numbers_[0], product.a), operand(numbers_[1], product.b),
                           product.result, tile);
  }

  void build_together(const std::vector<Product>& products) const {
    std::vector<detail::KernelSource> sources;
    for (const Product& product : products) {
      for (const uint16_t tile : tiles_for(product)) {
        const Array result = pending(product, tile);
        std::ranges::move(detail::plan_of({&detail::node_of(result)}).sources, std::back_inserter(sources));
      }
    }
    detail::current_context().kernels(sources);
  }

  /// Nanoseconds by the device's clock, which leaves out the launches.
  struct Time {
    double product = 0, adding = 0;
    double total() const { return product + adding; }
  };

  Time time_once(const Product& product, uint16_t tile) const {
    const std::string name = name_of(detail::forced_tile(tile));
    profiler::start(profiler::Timing::every_launch);
    eval(pending(product, tile));
    Time time;
    for (const Profile::Kernel& kernel : profiler::stop().kernels) {
      (kernel.name.find(name) != std::string::npos ? time.product : time.adding) +=
          std::round(kernel.device_time * 1e9);
    }
    if (time.product <= 0) throw DeviceError(fmt::format("tune: the driver gives no time for {}.", name));
    return time;
  }

  /// The best of several runs, or of fewer if they are long.
  Time time_of(const Product& product, uint16_t tile) const {
    const double enough = target_.gpu ? 2e6 : 1e8;
    Time best = time_once(product, tile);
    for (int runs = 1; runs < 6 && runs * best.total() < enough; ++runs) {
      best = std::ranges::min(best, time_once(product, tile), {}, &Time::total);
    }
    return best;
  }

  Json record(Product product, uint16_t tile) const {
    const Time time = time_of(product, tile);
    product.spec.tiles = tile;
    const detail::Geometry geometry = geometry_of(product);
    const detail::Tiling tiling = choose_tiling(product, geometry, target_, 0);
    const detail::Workload workload(product, geometry, target_);
    const detail::TileWork work = workload.of(tiling, workload.numbers());
    return {{"tile", name_of(tiling.tile)},
            {"parts", tiling.parts},
            {"product_ns", time.product},
            {"adding_ns", time.adding},
            {"predicted_ns", predicted_nanoseconds(tiling.tile, work)},
            {"work", nlohmann::json(work)}};
  }

  const Target& target_ = detail::current_context().target();
  Series series_;
  std::vector<uint16_t> tiles_;
  Arrays numbers_ = Arrays(2);  // each operand is a view of one
};

Json table_as_json() {
  Json rows = Json::object();
  for (const detail::Tile& t : detail::tile_table()) {
    rows[name_of(t)] = {
        {"sizes", {t.rows, t.columns, t.depth, t.unit_rows, t.unit_columns, t.slices, t.stages, t.resident}},
        {"costs", {t.busy, t.ends, t.alone, t.start, t.narrow_a, t.narrow_b}}};
  }
  return rows;
}

}  // namespace

void survey_tiles(const SurveyOptions& options, const std::string& device) {
  const int64_t start = detail::now_nanoseconds();
  detail::check_output(detail::path_from_text(options.file));
  if (!device.empty()) set_device(device);
  const DeviceInfo info = current_device().info();
  const Target& target = detail::current_context().target();
  Json survey{{"kiln_survey_version", 1},
              {"device",
               {{"name", info.name},
                {"platform", info.platform},
                {"driver", info.driver},
                {"compute_units", target.compute_units}}},
              {"seed", seed},
              {"split_handicap", detail::split_handicap},
              {"table", table_as_json()},
              {"left_out", Json::array()},
              {"products", Json::array()}};
  for (const Series& series : series_for(target)) {
    if (options.seconds && !survey["products"].empty() && detail::seconds_since(start) > *options.seconds) {
      survey["left_out"].push_back(series.name());
      fmt::print("{:<22} left out\n", series.name());
    } else {
      for (const Json& product : Surveyor(series).run(options.shapes)) survey["products"].push_back(product);
      fmt::print("{:<22} done at {:.1f} s\n", series.name(), detail::seconds_since(start));
    }
    std::fflush(stdout);
    // Each time, so that a run which is cut short leaves what it has.
    detail::write_file(detail::path_from_text(options.file), [&](std::ostream& out) { out << survey << '\n'; });
  }
}

}  // namespace kiln::tool
