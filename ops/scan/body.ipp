#pragma once

#include <algorithm>

#include "../../compiler/graph/graph.hpp"
#include "../core/primitives.hpp"
#include "body.hpp"
#include "derivative.hpp"

namespace kiln::detail {

namespace closing {

inline std::shared_ptr<const Loop> loop_of(const Body& body) {
  Loop loop{{}, body.length, body.reverse, body.carries, body.sequences, {}};
  loop.body.values.reserve(body.entries.size());
  for (const Body::Entry& entry : body.entries) {
    Value value{entry.operation, entry.inputs};
    if (value.kind == Kind::view) value.inputs.resize(1);
    loop.body.add(std::move(value));
  }
  loop.body.outputs = body.outputs;
  loop.digest = digest_of(loop);
  return std::make_shared<const Loop>(std::move(loop));
}

}  // namespace closing

KILN_INLINE void Body::save_for_gradient() {
  for (int entry = 0; entry < std::ssize(entries); ++entry) {
    if (entry >= carries && entries[entry].operation.kind != Kind::product) continue;
    saved[entry] = static_cast<size_t>(std::find(outputs.begin() + carries, outputs.end(), entry) - outputs.begin());
    if (saved[entry] == outputs.size()) outputs.push_back(entry);
  }
}

KILN_INLINE Arrays Body::replay(const Arrays& arguments) const {
  Arrays values = arguments;
  for (const Entry& entry : std::span(entries).subspan(parameters)) {
    Scratch<Array> inputs;
    for (const int input : entry.inputs) inputs.push_back(values[input]);
    values.push_back(make_node(Sketch::of(entry.operation), entry.shape, inputs, entry.rule));
  }
  return values;
}

// The caller gives the stacked results their shapes: a step of the highest rank has no room for another axis.
KILN_INLINE std::vector<Shape> Body::result_shapes() const {
  std::vector<Shape> shapes;
  for (const int output : outputs) {
    shapes.push_back(std::ssize(shapes) < carries ? entries[output].shape
                                                  : Shape{length, entries[output].operation.size});
  }
  return shapes;
}

KILN_INLINE Arrays run_loop(const std::shared_ptr<const Body>& body, const Arrays& inputs) {
  auto rule = std::make_shared<const Rule>(Rule{[body](const Backward& back) { return scan_derivative(body, back); }});
  const Operation scan{.kind = Kind::scan, .detail = closing::loop_of(*body)};
  return results_of(make_node(Sketch::of(scan), {}, inputs, std::move(rule)), body->result_shapes());
}

}  // namespace kiln::detail
