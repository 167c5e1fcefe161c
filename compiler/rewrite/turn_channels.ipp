// A *region* is a set of maps that read each other, with the convolutions whose results they read. It is turned as a
// whole, if that spares the convolutions after it more turns than it costs its other readers and its inputs.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "../fuse/operand.hpp"
#include "../kernels/product/geometry.hpp"
#include "../kernels/product/sliding.hpp"
#include "copy.hpp"
#include "turn_channels.hpp"

namespace kiln::detail {
namespace channel_turning {

using Form = ProductSpec::Form;

inline Layout layout_of(std::initializer_list<Layout::Axis> axes, Size offset = 0) {
  Layout layout(offset);
  for (const Layout::Axis axis : axes) layout.append(axis);
  return layout;
}

/// An array as [count, channels, pixels].
struct Images {
  Size count, channels, pixels;

  static Images of(const Sizes& shape) { return {shape[0], shape[1], shape[2] * shape[3]}; }
  bool operator==(const Images&) const = default;

  /// Reads such an array with its channels last.
  Layout turning() const { return layout_of({{count, channels * pixels}, {pixels, 1}, {channels, pixels}}); }

  /// Reads the turned array in the first order.
  Layout turning_back() const { return layout_of({{count, channels * pixels}, {channels, 1}, {pixels, channels}}); }
};

/// What a convolution makes of an operand whose channels lie last.
enum class Taste : uint8_t {
  refuses,
  dislikes,  // it turns the operand back, unless its result lies so too
  accepts,
  likes,  // it gains, but less than a turn costs
  wants,  // it turns the operand, if that does not lie so
};

inline bool is_convolution(const Value& value) {
  return value.kind == Kind::product && value.contraction().spec.form != Form::matmul;
}

/// With as many more as make whole runs of 16 bytes.
inline Size padded_channels(Size channels, DType dtype) {
  const int run = 16 / size_of(dtype);
  return ceil_div(channels, run) * run;
}

/// Whether the kernels for the product gain from the runs that a turn gives them. In tf32, wgmma needs runs of terms,
/// and those of the weights' gradient are pixels.
inline bool gains_from_turning(const Product& product, const Target& target) {
  const ProductSpec& spec = product.spec;
  const bool by_taps = spec.form == Form::weight_grad;
  const auto has_runs = [&](const ProductOperand& images) {
    const Size channels = images.shape[1] / spec.groups, padded = padded_channels(channels, product.dtype);
    if (spec.groups > 1) return padded == channels;
    // The zeros are multiplied too, and a turn gains far less where an element is a whole word.
    return is_half(product.dtype) ? padded < 2 * channels : 8 * padded <= 9 * channels;
  };
  if (!has_runs(product.a) || (by_taps && !has_runs(product.b))) return false;
  const bool tf32 = product.dtype == f32 && spec.precision == Precision::tf32 && target.ptx >= 80;
  return is_half(product.dtype) || (!by_taps && (tf32 || lies_last(product.a)));
}

/// Whether the product's multiply-adds make up for a pass over each operand that does not lie last yet. The limits are
/// where the two ways crossed on an H200.
inline bool pays_for_turns(const Product& product, Size work, bool pointwise) {
  constexpr int64_t padding_passes = 4;
  const bool by_taps = product.spec.form == Form::weight_grad;
  const int64_t least_uses = !is_half(product.dtype) ? 1024 : pointwise ? 384 : by_taps ? 256 : 96;
  const auto moved = [&](const ProductOperand& array, bool images) {
    if (images && padded_channels(array.shape[1], product.dtype) != array.shape[1])
      return array.shape.elements() * padding_passes;
    return lies_last(array) ? Size() : array.shape.elements();
  };
  return work >= work_of(moved(product.a, true) + moved(product.b, by_taps), least_uses);
}

/// In `sliding`, neighbouring work-items take channels or pixels, so they read or write far apart if the images lie one
/// way and the other array the other. On an H200 that takes three times as long, and a turn as long as the kernel.
inline Taste sliding_taste(const Product& product, const Target& target) {
  constexpr int64_t sector_bytes = 32, worth_a_launch = 1 << 15;  // elements for each compute unit
  const ProductOperand& images = product.a;
  const bool by_taps = product.spec.form == Form::weight_grad;
  const bool across = lies_last(images) && !(by_taps && lies_last(product.b)) &&
                      images.shape[1] * size_of(images.stored) >= sector_bytes && images.shape[2] * images.shape[3] > 1;
  if (across && images.shape.elements() >= worth_a_launch * target.compute_units) return Taste::dislikes;
  return by_taps ? Taste::refuses : Taste::accepts;
}

inline Taste taste_of(const Product& product, const Target& target) {
  constexpr int64_t worth_a_launch = 1 << 21;  // multiply-adds for each compute unit
  const bool by_taps = product.spec.form == Form::weight_grad;
  if (slides(product, target)) return sliding_taste(product, target);
  if (!gains_from_turning(product, target)) return Taste::refuses;
  const Geometry g = geometry_of(product);
  if (g.b.work < worth_a_launch * target.compute_units) return Taste::refuses;

  const auto narrow = [&](const ProductOperand& array, const Matrix& matrix) {
    return longest_run(array, matrix, runs_along_terms(matrix), 16) * size_of(array.stored) < 16;
  };
  // With one tap, the weights need no turn.
  const bool pointwise = !by_taps && filters_of(product)[2] * filters_of(product)[3] == 1;
  const bool gains = narrow(product.a, g.b) || (!pointwise && narrow(product.b, g.a));
  if (gains && pays_for_turns(product, g.b.work, pointwise)) return Taste::wants;
  return !pointwise ? Taste::refuses : gains ? Taste::likes : Taste::accepts;
}

class Turner {
 public:
  Turner(const Graph& graph, const Target& target) : graph_(graph), facts_(graph.values.size()), copy_(graph) {
    for (int id = 0; id < graph.size(); ++id) {
      facts_[id].region = id;
      if (is_convolution(graph[id])) facts_[id].taste = taste_of(describe_product(graph, graph[id]), target);
    }
  }

  bool is_wanted() const {
    const auto count = [&](Taste taste) { return std::ranges::count(facts_, taste, &Facts::taste); };
    return count(Taste::wants) + count(Taste::dislikes) > 0;
  }

  void choose_regions() {
    for (int id = 0; id < graph_.size(); ++id) {
      if (graph_[id].kind != Kind::map) continue;
      for (const int input : graph_[id].inputs) {
        if (can_turn(input)) facts_[region_of(input)].region = region_of(id);
      }
    }
    for (int id = 0; id < graph_.size(); ++id) {
      if (facts_[id].taste >= Taste::likes) propose(id);
    }
    for (int id = 0; id < graph_.size(); ++id) weigh(id);
    for (const int output : graph_.outputs) count_once(output, &Facts::costs, -1);
  }

  Graph rewrite() && {
    for (int id = 0; id < graph_.size(); ++id) {
      int& made = copy_.renamed[id] = is_convolution(graph_[id]) ? add_convolution(id) : add_other(id);
      // Readers see the first order. One that turns it again finds the value itself.
      if (const Images* images = turned_as(id)) made = copy_.built.view(made, images->turning_back());
    }
    return copy_.finish();
  }

 private:
  struct Facts {
    Taste taste = Taste::refuses;        // of a convolution
    int region = 0;                      // a value that is nearer to the one that stands for its region
    std::optional<Images> images{};      // of that one: how the region would be turned,
    int gain = 0;                        // and how many turns that spares
    bool spares = false, costs = false;  // whether the value has been counted in its region's gain
  };

  bool can_turn(int id) const {
    const Value& value = graph_[id];
    return value.kind == Kind::map || (is_convolution(value) && value.contraction().spec.form != Form::weight_grad);
  }

  int region_of(int id) {
    while (facts_[id].region != id) id = facts_[id].region = facts_[facts_[id].region].region;
    return id;
  }

  const Images* proposed(int id) {
    const std::optional<Images>& images = facts_[region_of(id)].images;
    return images ? &*images : nullptr;
  }
  const Images* turned_as(int id) { return facts_[region_of(id)].gain > 0 ? proposed(id) : nullptr; }

  void count_once(int id, bool Facts::*counted, int turns) {
    if (!std::exchange(facts_[id].*counted, true)) facts_[region_of(id)].gain += turns;
  }

  /// How many of a convolution's operands are images.
  static int image_operands(const Value& value) { return value.contraction().spec.form == Form::weight_grad ? 2 : 1; }
  static const Sizes& operand_shape(const Value& value, int k) {
    return k == 0 ? value.contraction().a : value.contraction().b;
  }

  void propose(int convolution) {
    const Value& value = graph_[convolution];
    for (int k = 0; k < image_operands(value); ++k) {
      const int input = value.inputs[k];
      if (can_turn(input) && proposed(input) == nullptr)
        facts_[region_of(input)].images = Images::of(operand_shape(value, k));
    }
  }

  /// Whether the value reduces each channel of each image, which it can do in either order.
  bool folds_pixels(const Value& value) {
    const Images* images = value.kind == Kind::reduce ? proposed(value.inputs[0]) : nullptr;
    return images != nullptr && value.space() == Space{images->count * images->channels, images->pixels};
  }

  /// Whether the value reads operand `k` as it would lie once turned.
  bool takes_turned(int id, int k) {
    const Value& value = graph_[id];
    if (facts_[id].taste < Taste::accepts || k >= image_operands(value)) return false;
    const Images* images = proposed(value.inputs[k]);
    const Sizes& shape = operand_shape(value, k);
    return images != nullptr && *images == Images::of(shape) && room_for(id, shape[1]) == shape[1];
  }

  void weigh(int id) {
    const Value& value = graph_[id];
    const Images* own = proposed(id);
    if (own != nullptr && value.kind == Kind::product && !(*own == Images::of(value.contraction().result)))
      facts_[region_of(id)].gain = INT32_MIN / 2;  // its images are reshaped on their way
    for (int k = 0; k < std::ssize(value.inputs); ++k) {
      const int input = value.inputs[k];
      if (own != nullptr && value.kind == Kind::map && !can_turn(input)) {
        facts_[region_of(id)].gain -= turns_to_read(input, *own);
      } else if (proposed(input) == nullptr || value.kind == Kind::map || folds_pixels(value)) {
        continue;
      } else if (!takes_turned(id, k)) {
        count_once(input, &Facts::costs, -1);
      } else if (facts_[id].taste >= Taste::likes) {
        count_once(input, &Facts::spares, 1);
      }
    }
  }

  /// What it costs a turned region to read a value from outside.
  int turns_to_read(int id, const Images& images) const {
    const Reading reading = through_views(graph_, id, images.turning());
    const Kind kind = graph_[reading.value].kind;
    if (kind == Kind::scalar || kind == Kind::iota) return 0;
    return kind != Kind::view && magnitude(reading.layout.innermost().stride) <= 1 ? 0 : 1;
  }

  /// The channels that a convolution's operand has, with the zeros that are added to it.
  Size room_for(int id, Size channels) const {
    const Value& value = graph_[id];
    const ProductSpec& spec = value.contraction().spec;
    const bool pads = facts_[id].taste == Taste::wants && spec.groups == 1;
    return pads ? padded_channels(channels, graph_[value.inputs[0]].dtype) : channels;
  }

  int stored(int input) {
    const Value& value = copy_.built.graph[input];
    return copy_.built.intern({{.kind = Kind::map, .op = Op::copy, .dtype = value.dtype, .size = value.size}, {input}});
  }

  /// The new value `input` as the same images, in memory with the channels last and `room` of them.
  int stored_turned(int input, const Images& images, Size room) {
    Builder& built = copy_.built;
    const DType dtype = built.graph[input].dtype;
    const Size pixels = images.count * images.pixels;
    int turned = built.view(input, images.turning());
    if (room != images.channels) {
      // Scalars are the program's arguments, so the zeros are the first position of an iota.
      const int zeros = built.intern({{.kind = Kind::iota, .dtype = dtype, .size = 1}});
      const Size added = room - images.channels;
      Placement placement{false,
                          {layout_of({{pixels, room}, {images.channels, 1}}),
                           layout_of({{pixels, room}, {added, 1}}, images.channels)}};
      turned =
          built.intern({{.kind = Kind::place, .dtype = dtype, .size = pixels * room, .detail = std::move(placement)},
                        {turned, built.view(zeros, Layout::strided(pixels * added, 0))}});
    } else if (const Value& view = built.graph[turned]; view.kind == Kind::view && !view.layout().contiguous()) {
      turned = stored(turned);
    }
    return built.view(turned, Images{images.count, room, images.pixels}.turning_back());
  }

  /// Puts an operand's `axis`, 0 or 1, last, and widens `shape` to its room.
  void turn_operand(int id, int& input, Sizes& shape, int axis) {
    const Images images = axis == 1 ? Images::of(shape) : Images{1, shape[0], shape[1] * shape[2] * shape[3]};
    shape[axis] = room_for(id, shape[axis]);
    input = stored_turned(input, images, shape[axis]);
  }

  int add_convolution(int id) {
    Value made = copy_.translated(id);
    Contraction what = made.contraction();
    const Sizes result = what.result;
    what.spec.channels_last = turned_as(id) != nullptr ? 1 : 0;
    if (facts_[id].taste == Taste::wants) {
      turn_operand(id, made.inputs[0], what.a, 1);
      turn_operand(id, made.inputs[1], what.b, what.spec.form == Form::input_grad ? 0 : 1);
      if (what.spec.form == Form::weight_grad)
        what.result = {what.b[1], what.a[1] / what.spec.groups, result[2], result[3]};
    } else if (facts_[id].taste == Taste::dislikes && what.spec.channels_last == 0) {
      made.inputs[0] = stored(made.inputs[0]);
    }
    made.size = what.result.elements();
    made.detail = std::make_shared<const Contraction>(what);
    const int sums = copy_.built.add_distinct(std::move(made));
    if (what.result == result) return sums;
    const Size taps = result[2] * result[3];  // the added channels have given the weights further ones
    return copy_.built.view(sums, layout_of({{result[0], what.result[1] * taps}, {result[1] * taps, 1}}));
  }

  int add_other(int id) {
    const Value& value = graph_[id];
    Value made = copy_.translated(id);
    if (value.kind == Kind::view) return copy_.built.add(std::move(made));
    if (const Images* images = turned_as(id)) {
      for (int& input : made.inputs) input = copy_.built.view(input, images->turning());
    } else if (const Images* read = folds_pixels(value) ? turned_as(value.inputs[0]) : nullptr) {
      made.inputs[0] = copy_.built.view(made.inputs[0], read->turning());
      made.detail = Space{read->count, read->pixels, read->channels};
    }
    return copy_.built.add_distinct(std::move(made));
  }

  const Graph& graph_;
  std::vector<Facts> facts_;
  Copy copy_;
};

}  // namespace channel_turning

KILN_INLINE std::optional<Graph> turn_channels(const Graph& graph, const Target& target, bool fusion) {
  if (!target.gpu || std::ranges::none_of(graph.values, channel_turning::is_convolution)) return std::nullopt;
  channel_turning::Turner turner(graph, target);
  if (!turner.is_wanted()) return std::nullopt;
  if (fusion) turner.choose_regions();
  return std::move(turner).rewrite();
}

}  // namespace kiln::detail
