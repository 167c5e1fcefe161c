#pragma once

#include <algorithm>

#include "batch.hpp"

namespace kiln::detail {

namespace batch_finding {

inline bool is_captured(const Loop& loop, int id) {
  return id >= loop.carries + loop.sequences && loop.body[id].kind == Kind::parameter;
}

/// A value is [outer, batch, period]. Its period is 0 while that is not known.
class Finder {
 public:
  explicit Finder(const Loop& loop) : loop_(loop), body_(loop.body), periods_(body_.values.size()) {}

  LoopBatch run(const std::vector<bool>& live) && {
    for (int id = 0; id < body_.size(); ++id) {
      if (live[id] && body_[id].kind == Kind::product) seed_product(id);
    }
    for (int id = 0; id < body_.size(); ++id) {
      if (live[id]) link(id);
    }
    while (spread()) std::ranges::reverse(links_);
    LoopBatch batch{size_, {}};
    for (int id = 0; id < body_.size(); ++id) {
      const int64_t size = body_[id].size, period = periods_[id];
      batch.orders.push_back(period == 0
                                 ? Layout::identity(size)
                                 : Layout::of({size_, size / size_ / period, period}, {period, size_ * period, 1}));
    }
    return batch;
  }

 private:
  /// Each element of `from` meets the element of `to` that `layout` gives.
  struct Link {
    int from, to;
    Layout layout;
  };

  void seed(int id, int64_t size, int64_t period) {
    if (size_ == 0) size_ = size;
    if (size == size_ && size > 1 && periods_[id] == 0 && !is_captured(loop_, id)) periods_[id] = period;
  }

  void seed_product(int id) {
    const Value& value = body_[id];
    const Contraction& what = value.contraction();
    const std::optional<int> weights = weights_of(loop_, value);
    if (!weights && what.a.size() == 2) return;
    const int64_t size = what.result[weights == 0 ? 1 : 0];
    for (const int each : {id, value.inputs[0], value.inputs[1]})
      seed(each, size, weights == 0 ? Size(1) : body_[each].size / size);
  }

  void link(int id) {
    const Value& value = body_[id];
    const auto add = [&](int from, int to, const Layout& layout) {
      if (!is_captured(loop_, from) && !is_captured(loop_, to)) links_.push_back({from, to, layout});
    };
    const Layout same = Layout::identity(value.size);
    if (id < loop_.carries) add(id, body_.outputs[id], same);
    if (value.kind == Kind::view) add(id, value.inputs[0], value.layout());
    if (value.kind == Kind::gather) add(id, value.inputs[1], same);
    if (value.kind == Kind::map) {
      for (const int input : value.inputs) add(id, input, same);
    } else if (value.kind == Kind::place) {
      auto input = value.inputs.begin();
      if (value.has_base()) add(id, *input++, same);
      for (const Layout& piece : value.placement().pieces) add(*input++, id, piece);
    } else if (value.kind == Kind::reduce) {
      const Space& space = value.space();
      add(value.inputs[0], id, Layout::of({space.outer, space.length, space.inner}, {space.inner, 0, 1}));
      if (space.outer == 1 && space.inner > 1) seed(id, space.inner, 1);
    }
  }

  /// Whether any period has become known.
  bool spread() {
    bool any = false;
    for (const Link& link : links_) {
      int64_t &from = periods_[link.from], &to = periods_[link.to];
      if (from > 0 && to == 0) any |= (to = period_of_target(link)) > 0;
      if (to > 0 && from == 0) any |= (from = period_of_source(link)) > 0;
    }
    return any;
  }

  int64_t period_of_target(const Link& link) const {
    const auto rows = cut(link.layout, periods_[link.from]);
    const auto batch = rows ? cut(rows->outer, size_) : std::nullopt;
    if (!batch || batch->inner.axes().size() != 1) return 0;
    const int64_t stride = batch->inner.innermost().stride;
    return stride > 0 && body_[link.to].size % (stride * size_) == 0 ? stride : 0;
  }

  int64_t period_of_source(const Link& link) const {
    const int64_t wanted = periods_[link.to];
    int64_t period = link.layout.size();
    for (const auto [size, stride] : link.layout.axes()) {
      period /= size;
      if (stride > 0 && wanted % stride == 0 && size * stride % (wanted * size_) == 0) return wanted / stride * period;
    }
    return 0;
  }

  const Loop& loop_;
  const Graph& body_;
  int64_t size_ = 0;
  std::vector<int64_t> periods_;  // by value
  std::vector<Link> links_;
};

}  // namespace batch_finding

KILN_INLINE std::optional<int> weights_of(const Loop& loop, const Value& product) {
  const Contraction& what = product.contraction();
  if (what.spec.form != ProductSpec::Form::matmul || what.a.size() != 2) return std::nullopt;
  for (const int operand : {1, 0}) {
    if (batch_finding::is_captured(loop, product.inputs[operand])) return operand;
  }
  return std::nullopt;
}

KILN_INLINE LoopBatch find_batch(const Loop& loop, const std::vector<bool>& live) {
  return batch_finding::Finder(loop).run(live);
}

}  // namespace kiln::detail
