// Records a loop: hands out placeholders, and closes what was made from them into a scan.
#pragma once

#include <unordered_map>
#include <vector>

#include "../../runtime/eval/node.hpp"
#include "../core/open_body.hpp"
#include "body.hpp"
#include "scan.hpp"

namespace kiln::detail {

class Recorder {
 public:
  Recorder(int64_t length, bool reverse) : length_(length), reverse_(reverse) {}

  /// With the dtype and device of `like`.
  Array placeholder(const Array& like, const Shape& shape) const { return body_.placeholder(like, shape); }

  KILN_INLINE Array carry(const Array& start);
  KILN_INLINE Array sequence(const Array& all);

  /// Says that `value`, which the body made, is at each step the next part of `all`, and so need not be computed.
  KILN_INLINE void bind(const Array& value, const Array& all);

  /// Makes the scan. With `may_save`, it is ready for a gradient that may be asked of it.
  KILN_INLINE ScanResult finish(const ScanResult& step, bool may_save);

  /// The body that gives these outputs, just as it was recorded.
  ClosedLoop close(const Arrays& outputs) const { return close_listed(collect(outputs)); }

 private:
  struct Binding {
    Array inside, outside;
  };

  enum class Role : uint8_t { carried, sequence, captured, computed };
  struct Item {
    Node* node;
    Role role;
    const Array* outside;     // of a carry or a sequence
    std::vector<int> inputs;  // of what is computed
  };
  struct Listing {
    std::vector<Item> items;  // the carries, and then the rest with inputs first
    std::vector<int> outputs;
  };

  /// The nodes behind `outputs`, down to what is bound or comes from outside.
  KILN_INLINE Listing collect(const Arrays& outputs) const;

  KILN_INLINE ClosedLoop close_listed(Listing list) const;

  /// Says whether it lifted any.
  KILN_INLINE bool lift_products(const Listing& list);

  OpenBody body_;
  int64_t length_;
  bool reverse_;
  std::vector<Binding> carries_;
  std::unordered_map<const Node*, Binding> sequences_;
};

}  // namespace kiln::detail
