#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <sstream>
#include <vector>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../../compiler/kernels/product/tiles.hpp"
#include "../cache/device_settings.hpp"
#include "../host/text.hpp"
#include "../settings/settings.hpp"
#include "tuning.hpp"

namespace kiln::detail::tuning {

inline constexpr std::string_view setting = "tiles.v1", shapes_setting = "shapes.v1";

inline std::optional<uint16_t> tile_named(std::string_view name) {
  const std::span<const Tile> table = tile_table();
  const auto found = std::ranges::find_if(table, [&](const Tile& tile) { return name_of(tile) == name; });
  if (found == table.end()) return std::nullopt;
  return static_cast<uint16_t>(first_forced_tile + (found - table.begin()));
}

inline uint16_t parse_choice(std::string_view what, std::string_view name) {
  constexpr std::array<std::string_view, 4> families{"automatic", "portable", "tensor_cores", "cpu"};
  const auto* const family = std::ranges::find(families, name);
  if (family != families.end()) return static_cast<uint16_t>(family - families.begin());
  if (const auto tile = tile_named(name)) return *tile;
  throw Error(formatted("{}: '{}' is none of {}, nor a tile such as {}.", what, printable(name),
                        fmt::join(families, ", "), name_of(tile_table().back())));
}

struct Winner {
  ProductSize size;
  uint16_t tiles;
};

/// One winner a line. A line that makes no sense, or names a tile that is gone, is left out.
inline std::vector<Winner> parse_winners(const std::string& text) {
  std::vector<Winner> winners;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    int form = 0, dtype = 0, precision = 0;
    std::array<int64_t, 4> counts{};
    std::string name;
    words >> form >> dtype >> precision >> counts[0] >> counts[1] >> counts[2] >> counts[3] >> name;
    const auto tile = tile_named(name);
    if (!tile || std::ranges::min(counts) < 1) continue;
    winners.push_back(
        {{static_cast<ProductSpec::Form>(form), static_cast<DType>(dtype), static_cast<Precision>(precision), counts},
         *tile});
  }
  return winners;
}

inline std::string format_winner(const ProductSize& size, std::string_view tile) {
  return formatted("{} {} {} {} {}\n", static_cast<int>(size.form), static_cast<int>(size.dtype),
                   static_cast<int>(size.precision), fmt::join(size.counts, " "), tile);
}

struct State {
  std::atomic<uint16_t> forced =
      parse_choice("KILN_PRODUCT_FAMILY", environment("KILN_PRODUCT_FAMILY").value_or("automatic"));
  std::mutex mutex;
  std::map<const DeviceRecord*, std::vector<Winner>> winners;  // read from the cache at a device's first product
};

inline State& state() {
  static auto* const state = new State;
  return *state;
}

/// The largest ratio between two sizes' counts.
inline double distance(const ProductSize& a, const ProductSize& b) {
  double most = 1;
  for (size_t i = 0; i < a.counts.size(); ++i) {
    const auto [low, high] = std::minmax(a.counts[i], b.counts[i]);
    most = std::max(most, static_cast<double>(high) / static_cast<double>(std::max<int64_t>(low, 1)));
  }
  return most;
}

inline bool replace_winners(Device device, const std::string& text) {
  const std::scoped_lock lock(state().mutex);
  state().winners[&device.record()] = parse_winners(text);
  ++product_settings;
  return set_device_setting(device.info(), setting, text);
}

}  // namespace kiln::detail::tuning

namespace kiln {

KILN_INLINE void set_product_family(ProductFamily family) {
  detail::tuning::state().forced = static_cast<uint16_t>(family);
  ++detail::product_settings;
}

KILN_INLINE void set_product_family(std::string_view name) {
  detail::tuning::state().forced = detail::tuning::parse_choice("set_product_family", name);
  ++detail::product_settings;
}

namespace detail {

KILN_INLINE ProductSize product_size(const ProductSpec& spec, DType dtype, const Shape& a, const Shape& b,
                                     const Shape& result) {
  using Form = ProductSpec::Form;
  ProductSize size{spec.form, dtype, dtype == f32 ? spec.precision : Precision::f32};
  if (spec.form == Form::matmul) {
    size.counts = {result.elements() / std::max<int64_t>(result[-2] * result[-1], 1), result[-2], result[-1], a[-1]};
    return size;
  }
  const Shape& weights = spec.form == Form::weight_grad ? result : b;
  const Shape& output = spec.form == Form::convolution ? result : spec.form == Form::input_grad ? a : b;
  size.counts = {spec.groups, weights[0] / spec.groups, output[0] * output[2] * output[3],
                 weights[1] * weights[2] * weights[3]};
  return size;
}

KILN_INLINE uint16_t product_tiles(const ProductSize& size, const Context* context) {
  tuning::State& state = tuning::state();
  if (const uint16_t forced = state.forced; forced != 0 || context == nullptr) return forced;
  const Device device = device_of(*context);
  const std::scoped_lock lock(state.mutex);
  const auto [entry, fresh] = state.winners.try_emplace(&device.record());
  if (fresh) entry->second = tuning::parse_winners(device_setting(device.info(), tuning::setting).value_or(""));

  uint16_t tiles = 0;
  double nearest = 2;
  for (const auto& [tuned, winner] : entry->second) {
    if (tuned.form != size.form || tuned.dtype != size.dtype || tuned.precision != size.precision) continue;
    if (const double distance = tuning::distance(tuned, size); distance < nearest) {
      nearest = distance;
      tiles = winner;
    }
  }
  return tiles;
}

KILN_INLINE bool store_tuning(Device device, std::span<const TunedTile> winners) {
  std::string text;
  for (const auto& [size, tiles] : tuning::parse_winners(device_setting(device.info(), tuning::setting).value_or(""))) {
    if (std::ranges::find(winners, size, &TunedTile::size) != winners.end()) continue;
    text += tuning::format_winner(size, name_of(forced_tile(tiles)));
  }
  for (const TunedTile& winner : winners) text += tuning::format_winner(winner.size, winner.tile);
  return tuning::replace_winners(device, text);
}

KILN_INLINE std::string tuned_shapes(const DeviceInfo& device) {
  return device_setting(device, tuning::shapes_setting).value_or("");
}

KILN_INLINE bool store_tuned_shapes(const DeviceInfo& device, std::string_view narrowing) {
  return set_device_setting(device, tuning::shapes_setting, narrowing);
}

KILN_INLINE bool forget_tuning(Device device) {
  return tuning::replace_winners(device, "") && store_tuned_shapes(device.info(), "");
}

}  // namespace detail
}  // namespace kiln
