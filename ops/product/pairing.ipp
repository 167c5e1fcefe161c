#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "pairing.hpp"

namespace kiln::detail {

namespace pairing {

using Set = uint64_t;  // of labels

// Enough for every order of six operands: they have 15 pairs, and their orders pass through 3,766 lists.
inline constexpr size_t most_choices = 15;
inline constexpr int most_lists = 4000;

/// Branch and bound, with the most promising pair first. So the first order found is the greedy one.
class Search {
 public:
  Search(const std::vector<Labels>& operands, const Labels& result, const LabelSizes& sizes) {
    Labels known;
    const auto set_of = [&](const Labels& labels) {
      known += outside(labels, known);
      Set set = 0;
      for (const char label : labels) set |= Set{1} << known.find(label);
      return set;
    };
    result_ = set_of(result);
    std::vector<Set> sets;
    for (const Labels& labels : operands) sets.push_back(set_of(labels));
    for (const char label : known) sizes_.push_back(static_cast<double>(sizes[place_of(label)]));
    visit(sets, 0);
  }

  std::vector<Pairing> best;

 private:
  struct Choice {
    Pairing pair;
    Set product;
    bool unrelated;  // the two have no label in common
    double growth;   // of the elements in the list
    double cost;     // multiplications and stores

    bool promises_more(const Choice& other) const {
      if (unrelated != other.unrelated) return other.unrelated;
      return growth != other.growth ? growth < other.growth : cost < other.cost;
    }
  };

  double elements(Set set) const {
    double count = 1;
    for (; set != 0; set &= set - 1) count *= sizes_[std::countr_zero(set)];
    return count;
  }

  std::vector<Choice> choices(const std::vector<Set>& operands) const {
    Set once = result_, twice = 0, thrice = 0;
    for (const Set set : operands) {
      thrice |= twice & set;
      twice |= once & set;
      once |= set;
    }
    std::vector<Choice> ranked;
    for (size_t second = 1; second < operands.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const Set a = operands[first], b = operands[second], product = (a ^ b) | (a & b & thrice);
        const Choice choice{.pair = {first, second},
                            .product = product,
                            .unrelated = (a & b) == 0,
                            .growth = elements(product) - elements(a) - elements(b),
                            .cost = elements(a | b) + elements(product)};
        auto place = ranked.end();
        while (place != ranked.begin() && choice.promises_more(place[-1])) --place;
        ranked.insert(place, choice);
        if (ranked.size() > most_choices) ranked.pop_back();
      }
    }
    return ranked;
  }

  void visit(const std::vector<Set>& operands, double spent) {
    if (operands.size() < 2) {
      best = steps_;
      least_ = spent;
      return;
    }
    ++lists_;
    for (const Choice& choice : choices(operands)) {
      const double cost = spent + choice.cost;
      if (!best.empty() && (cost >= least_ || lists_ > most_lists)) continue;
      std::vector<Set> rest = operands;
      rest[choice.pair.first] = choice.product;
      rest.erase(rest.begin() + static_cast<ptrdiff_t>(choice.pair.second));
      steps_.push_back(choice.pair);
      visit(rest, cost);
      steps_.pop_back();
    }
  }

  std::vector<double> sizes_;  // by bit
  Set result_ = 0;
  std::vector<Pairing> steps_;
  double least_ = 0;
  int lists_ = 0;
};

}  // namespace pairing

KILN_INLINE std::vector<Pairing> cheap_pairings(const std::vector<Labels>& operands, const Labels& result,
                                                const LabelSizes& sizes) {
  return pairing::Search(operands, result, sizes).best;
}

}  // namespace kiln::detail
