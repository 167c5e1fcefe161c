// A *region* is a set of maps that read each other, with the convolutions whose results they read. It is turned as a
// whole, if that spares the convolutions after it more turns than it costs its other readers and its inputs.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "../fuse/operand.hpp"
#include "../kernels/product/geometry.hpp"
#include "../kernels/product/sliding.hpp"
#include "copy.hpp"
#include "turn_channels.hpp"

namespace kiln::detail {
namespace channel_turning {

using Form = ProductSpec::Form;

inline int knob(const char* n, int d) { const char* e = getenv(n); return e ? atoi(e) : d; }

/// An array as [count, channels, pixels].
struct Images {
  Size count, channels, pixels;

  static Images of(const Sizes& shape) { return {shape[0], shape[1], shape[2] * shape[3]}; }
  bool operator==(const Images&) const = default;

  /// Reads such an array with its channels last.
  Layout turning() const { return layout_of({{count, channels * pixels}, {pixels, 1}, {channels, pixels}}); }

  /// Reads the turned array in the first order, if each pixel has room for `pitch` channels.
  Layout turning_back(Size pitch) const { return layout_of({{count, pitch * pixels}, {channels, 1}, {pixels, pitch}}); }

  static Layout layout_of(std::initializer_list<Layout::Axis> axes) {
    Layout layout;
    for (const Layout::Axis axis : axes) layout.append(axis);
    return layout;
  }
};

/// What a convolution makes of an operand whose channels lie last.
enum class Taste : uint8_t { refuses, accepts, wants };

inline bool is_convolution(const Value& value) {
  return value.kind == Kind::product && value.contraction().spec.form != Form::matmul;
}

inline bool lies_last(const ProductOperand& array) { return array.strides[1] == 1; }

/// The channels of a group that a fetch needs: whole runs of 16 bytes, or one of 8.
inline Size padded_channels(Size channels, DType dtype) {
  const int run = 16 / size_of(dtype);
  return channels <= run / 2 ? Size(run / 2) : ceil_div(channels, run) * run;
}

/// A turn costs a launch, and a pass over the operand. The limits are where the two ways crossed on an H200.
inline Taste taste_of(const Product& product, const Target& target) {
  const ProductSpec& spec = product.spec;
  const bool halves = is_half(product.dtype), by_taps = spec.form == Form::weight_grad;
  const bool tf32 = product.dtype == f32 && spec.precision == Precision::tf32 && target.ptx >= 80;
  if (slides(product, target)) return by_taps ? Taste::refuses : Taste::accepts;
  if (!halves && (!tf32 || by_taps)) return Taste::refuses;

  const auto whole_runs = [&](const ProductOperand& array) {
    return array.shape[1] / spec.groups * size_of(product.dtype) % 8 == 0;
  };
  const bool can_pad = spec.groups == 1 && !by_taps;
  if (!can_pad && (!whole_runs(product.a) || (by_taps && !whole_runs(product.b)))) return Taste::refuses;
  const Geometry g = geometry_of(product);
  const Size work = g.b.work, run = longest_run(product.a, g.b, runs_along_terms(g.b), 16);
  if (work < (int64_t{target.compute_units} << knob("TW", 21))) return Taste::refuses;
  const Sizes& filters = by_taps ? product.result : product.b.shape;
  const bool pointwise = filters[2] * filters[3] == 1;
  if (run * size_of(product.a.stored) >= 16) return pointwise && !by_taps ? Taste::accepts : Taste::refuses;
  const Size moved = (lies_last(product.a) ? Size() : product.a.shape.elements()) + (pointwise && !by_taps ? Size() : product.b.shape.elements());
  if (work >= work_of(moved, halves ? knob("TH", 96) : knob("TF", 512))) return Taste::wants;
  return pointwise && !by_taps ? Taste::accepts : Taste::refuses;
}

class Turner {
 public:
  Turner(const Graph& graph, const Target& target) : graph_(graph), facts_(graph.values.size()), copy_(graph) {
    for (int id = 0; id < graph.size(); ++id) {
      facts_[id].region = id;
      if (is_convolution(graph[id])) facts_[id].taste = taste_of(describe_product(graph, graph[id]), target);
    }
  }

  bool is_wanted() const { return std::ranges::count(facts_, Taste::wants, &Facts::taste) > 0; }

  void choose_regions() {
    for (int id = 0; id < graph_.size(); ++id) {
      if (graph_[id].kind != Kind::map) continue;
      for (const int input : graph_[id].inputs) {
        if (can_turn(input)) facts_[region_of(input)].region = region_of(id);
      }
    }
    for (int id = 0; id < graph_.size(); ++id) {
      if (facts_[id].taste == Taste::wants) propose(id);
    }
    for (int id = 0; id < graph_.size(); ++id) weigh(id);
    for (const int output : graph_.outputs) count_once(output, &Facts::costs, -1);
  }

  Graph rewrite() && {
    for (int id = 0; id < graph_.size(); ++id) {
      const Value& value = graph_[id];
      const Images* images = turned_as(id);
      Value made = is_convolution(value) ? convolution(id) : copy_.translated(id);
      if (images != nullptr && value.kind == Kind::map) {
        for (int& input : made.inputs) input = copy_.built.view(input, images->turning());
      }
      if (const Images* read = folds_pixels(value) ? turned_as(value.inputs[0]) : nullptr) {
        made.inputs[0] = facts_[value.inputs[0]].turned;
        made.detail = Space{read->count, read->pixels, read->channels};
      }
      copy_.renamed[id] = value.kind == Kind::view && turned_as(value.inputs[0]) != nullptr
                              ? copy_.built.add(std::move(made))
                              : copy_.built.add_distinct(std::move(made));
      if (images == nullptr) continue;
      facts_[id].turned = copy_.renamed[id];
      copy_.renamed[id] = copy_.built.view(facts_[id].turned, images->turning_back(images->channels));
    }
    return copy_.finish();
  }

 private:
  struct Facts {
    Taste taste = Taste::refuses;      // of a convolution
    int region = 0;                    // a value that is nearer to the one that stands for its region
    std::optional<Images> images{};    // of that one: how the region would be turned,
    int gain = 0;                      // and how many turns that spares
    bool spares = false, costs = false;  // whether the value has been counted in its region's gain
    int turned = -1;                   // in the new graph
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
  static const Sizes& operand_shape(const Value& value, int k) { return k == 0 ? value.contraction().a : value.contraction().b; }

  void propose(int convolution) {
    const Value& value = graph_[convolution];
    for (int k = 0; k < image_operands(value); ++k) {
      const int input = value.inputs[k];
      if (can_turn(input) && proposed(input) == nullptr) facts_[region_of(input)].images = Images::of(operand_shape(value, k));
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
    if (facts_[id].taste == Taste::refuses || k >= image_operands(value)) return false;
    const Images* images = proposed(value.inputs[k]);
    const Sizes& shape = operand_shape(value, k);
    return images != nullptr && *images == Images::of(shape) && room_for(id, shape[1]) == shape[1];
  }

  void weigh(int id) {
    const Value& value = graph_[id];
    const Images* own = proposed(id);
    if (own != nullptr && value.kind == Kind::product && !(*own == Images::of(value.contraction().result)))
      facts_[region_of(id)].gain = INT32_MIN / 2;
    for (int k = 0; k < std::ssize(value.inputs); ++k) {
      const int input = value.inputs[k];
      if (own != nullptr && value.kind == Kind::map && !can_turn(input)) {
        facts_[region_of(id)].gain -= turns_to_read(input, *own);
      } else if (proposed(input) == nullptr || value.kind == Kind::map || folds_pixels(value)) {
        continue;
      } else if (!takes_turned(id, k)) {
        count_once(input, &Facts::costs, -1);
      } else if (facts_[id].taste == Taste::wants) {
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
    const bool pads = facts_[id].taste == Taste::wants && spec.groups == 1 && spec.form != Form::weight_grad;
    return pads ? padded_channels(channels, graph_[value.inputs[0]].dtype) : channels;
  }

  /// The new value `input` as the same images, in memory with the channels last and `room` of them.
  int stored_turned(int input, const Images& images, Size room) {
    Builder& built = copy_.built;
    const DType dtype = built.graph[input].dtype;
    const Size pixels = images.count * images.pixels;
    int turned = built.view(input, images.turning());
    if (room != images.channels) {
      const int zeros = built.intern({{.kind = Kind::iota, .dtype = dtype, .size = 1}});
      const Size added = room - images.channels;
      Placement placement{false, {Images::layout_of({{pixels, room}, {images.channels, 1}}), Images::layout_of({{pixels, room}, {added, 1}})}};
      placement.pieces[1].offset = images.channels;
      turned = built.intern({{.kind = Kind::place, .dtype = dtype, .size = pixels * room, .detail = std::move(placement)},
                             {turned, built.view(zeros, Layout::strided(pixels * added, 0))}});
    } else if (const Value& view = built.graph[turned]; view.kind == Kind::view && !view.layout().contiguous()) {
      turned = built.intern({{.kind = Kind::map, .op = Op::copy, .dtype = dtype, .size = view.size}, {turned}});
    }
    return built.view(turned, Images{images.count, room, images.pixels}.turning_back(room));
  }

  Value convolution(int id) {
    Value made = copy_.translated(id);
    Contraction what = made.contraction();
    what.spec.channels_last = turned_as(id) != nullptr ? 1 : 0;
    if (facts_[id].taste == Taste::wants) {
      const Size room = room_for(id, what.a[1]);
      made.inputs[0] = stored_turned(made.inputs[0], Images::of(what.a), room);
      what.a[1] = room;
      made.inputs[1] = what.spec.form == Form::input_grad ? filters_by_outputs(made.inputs[1], what.b, room)
                                                          : second_operand(id, made.inputs[1], what.b);
    }
    made.detail = std::make_shared<const Contraction>(what);
    return made;
  }

  int second_operand(int id, int input, Sizes& shape) {
    const Images images = Images::of(shape);
    shape[1] = room_for(id, shape[1]);
    return stored_turned(input, images, shape[1]);
  }

  /// The input's gradient sums over the output channels, so those are the weights' last.
  int filters_by_outputs(int input, Sizes& shape, Size room) {
    const Images images{1, shape[0], shape[1] * shape[2] * shape[3]};
    shape[0] = room;
    return stored_turned(input, images, room);
  }

  const Graph& graph_;
  std::vector<Facts> facts_;
  Copy copy_;
};

}  // namespace channel_turning

KILN_INLINE std::optional<Graph> turn_channels(const Graph& graph, const Target& target, bool fusion) {
  if (!target.gpu || std::ranges::none_of(graph.values, channel_turning::is_convolution)) return std::nullopt;
  if (channel_turning::knob("TT", 2) == 0) return std::nullopt;
  channel_turning::Turner turner(graph, target);
  if (!turner.is_wanted()) return std::nullopt;
  if (fusion && channel_turning::knob("TT", 2) == 2) turner.choose_regions();
  return std::move(turner).rewrite();
}

}  // namespace kiln::detail
