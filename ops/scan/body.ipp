#pragma once

#include <algorithm>

#include "../../compiler/graph/graph.hpp"
#include "../core/primitives.hpp"
#include "batched.hpp"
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

KILN_INLINE Arrays Body::outputs_for(const Arrays& arguments) const {
  const Arrays values = replay(arguments);
  Arrays chosen;
  for (const int output : outputs) chosen.push_back(values[output]);
  return chosen;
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

KILN_INLINE bool ClosedLoop::traced() const {
  return std::ranges::any_of(inputs, [](const Array& input) { return node_of(input).traced(); });
}

KILN_INLINE Arrays run_loop(const std::shared_ptr<const Body>& body, const Arrays& inputs) {
  return loop_results(*body, inputs,
                      {[body](const Backward& back) { return scan_derivative(body, back); },
                       [body](const Batched& slices) { return batched_loop(*body, slices, run_saving); }});
}

KILN_INLINE Arrays run_saving(ClosedLoop loop) {
  if (loop.traced()) loop.body.save_for_gradient();
  return run_loop(std::make_shared<const Body>(std::move(loop.body)), loop.inputs);
}

KILN_INLINE Arrays loop_results(const Body& body, const Arrays& inputs, Rule rule) {
  const Operation scan{.kind = Kind::scan, .detail = closing::loop_of(body)};
  return results_of(make_node(Sketch::of(scan), {}, inputs, std::make_shared<const Rule>(std::move(rule))),
                    body.result_shapes());
}

}  // namespace kiln::detail
