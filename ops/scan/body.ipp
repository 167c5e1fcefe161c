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
  loop.body.values.reserve(body.steps.size());
  for (const Body::Step& step : body.steps) {
    Value value{step.operation, step.inputs};
    if (value.kind == Kind::view) value.inputs.resize(1);
    loop.body.add(std::move(value));
  }
  loop.body.outputs = body.outputs;
  loop.digest = digest_of(loop);
  return std::make_shared<const Loop>(std::move(loop));
}

}  // namespace closing

KILN_INLINE void Body::save_for_gradient() {
  for (int step = 0; step < std::ssize(steps); ++step) {
    if (step >= carries && steps[step].operation.kind != Kind::product) continue;
    saved[step] = static_cast<size_t>(std::find(outputs.begin() + carries, outputs.end(), step) - outputs.begin());
    if (saved[step] == outputs.size()) outputs.push_back(step);
  }
}

KILN_INLINE Arrays Body::replay(const Arrays& arguments) const {
  Arrays values = arguments;
  for (const Step& step : std::span(steps).subspan(parameters)) {
    Arrays inputs;
    for (const int input : step.inputs) inputs.push_back(values[input]);
    values.push_back(make_node(step.operation, step.shape, inputs, step.rule));
  }
  return values;
}

// The caller gives the stacked results their shapes: a step of the highest rank has no room for another axis.
KILN_INLINE std::vector<Shape> Body::result_shapes() const {
  std::vector<Shape> shapes;
  for (const int output : outputs) {
    shapes.push_back(std::ssize(shapes) < carries ? steps[output].shape : Shape{length, steps[output].operation.size});
  }
  return shapes;
}

KILN_INLINE Arrays run_loop(const std::shared_ptr<const Body>& body, const Arrays& inputs) {
  auto rule = std::make_shared<const Rule>(Rule{[body](const Backward& step) { return scan_derivative(body, step); }});
  return results_of(make_node({.kind = Kind::scan, .detail = closing::loop_of(*body)}, {}, inputs, std::move(rule)),
                    body->result_shapes());
}

}  // namespace kiln::detail
