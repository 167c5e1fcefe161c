// A map that forgets what was used longest ago, so that a program whose graphs never repeat stays bounded.
#pragma once

#include <list>
#include <unordered_map>
#include <utility>

#include "../../compiler/graph/signature.hpp"

namespace kiln::detail {

template <class Item>
class Recent {
 public:
  explicit Recent(size_t most_bytes) : most_bytes_(most_bytes) {}

  /// Null, or good until the next insert().
  Item* find(const Digest& digest) {
    const auto found = by_digest_.find(digest);
    if (found == by_digest_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->item;
  }

  /// Gives the item that is there already, if one is.
  Item& insert(const Digest& digest, Item item, size_t bytes) {
    if (Item* known = find(digest)) return *known;
    for (; bytes_ > most_bytes_; entries_.pop_back()) {
      bytes_ -= entries_.back().bytes;
      by_digest_.erase(entries_.back().digest);
    }
    entries_.push_front({digest, std::move(item), bytes});
    by_digest_.emplace(digest, entries_.begin());
    bytes_ += bytes;
    return entries_.front().item;
  }

 private:
  struct Entry {
    Digest digest;
    Item item;
    size_t bytes;
  };

  std::list<Entry> entries_;  // the latest first
  std::unordered_map<Digest, typename std::list<Entry>::iterator, Digest::Hash> by_digest_;
  size_t bytes_ = 0, most_bytes_;
};

}  // namespace kiln::detail
