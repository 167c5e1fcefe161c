// The one list of an operation's numbers. Signatures read them, and a plan for a family puts formulas in their places.
#pragma once

#include <memory>
#include <type_traits>
#include <variant>

#include "graph.hpp"

namespace kiln::detail {

/// Shows `visit` each size of an Operation, in a fixed order. Those of a scan's body are not among them. Unless the
/// operation is const, it gets copies of what it shares, which `visit` may change.
template <class AnOperation, class Visit>
void each_size(AnOperation& operation, Visit&& visit) {
  const auto own = []<class Shared>(Shared& shared) -> auto& {
    if constexpr (std::is_const_v<Shared>) {
      return *shared;
    } else {
      const auto copy = std::make_shared<std::remove_const_t<typename Shared::element_type>>(*shared);
      shared = copy;
      return *copy;
    }
  };
  const auto visit_all = [&](auto& sizes) {
    for (auto& size : sizes) visit(size);
  };
  auto& detail = operation.detail;
  visit(operation.size);
  switch (operation.kind) {
    case Kind::buffer: return visit(std::get<Window>(detail).alignment);
    case Kind::view: return Layout::each_size(std::get<Layout>(detail), visit);
    case Kind::place:
      for (auto& piece : std::get<Placement>(detail).pieces) Layout::each_size(piece, visit);
      return;
    case Kind::reduce: {
      auto& space = std::get<Space>(detail);
      return visit(space.outer), visit(space.length), visit(space.inner), visit(space.parts);
    }
    case Kind::product: {
      auto& contraction = own(std::get<std::shared_ptr<const Contraction>>(detail));
      return visit_all(contraction.a), visit_all(contraction.b), visit_all(contraction.result);
    }
    case Kind::routine: {
      auto& call = own(std::get<std::shared_ptr<const RoutineCall>>(detail));
      for (auto& type : call.inputs) visit_all(type.shape);
      for (auto& type : call.results) visit_all(type.shape);
      return;
    }
    case Kind::scan: return visit(own(std::get<std::shared_ptr<const Loop>>(detail)).length);
    default: return;
  }
}

}  // namespace kiln::detail
