#pragma once

#include <map>

#include "sim/workload/tokens.hpp"

namespace ringcast::verifier {

// A token set lists its runs anew each time that it is asked. This keeps them.
class TokenLists {
 public:
  // The runs of `tokens`, with the rows in which `layout` holds them.
  const Runs& in(const TokenSet& tokens, const TokenSet& layout) {
    const auto [entry, is_new] = lists_.try_emplace({&tokens, &layout});
    if (is_new) {
      entry->second = locate(tokens, layout);
      std::erase_if(entry->second, [](const Run& run) { return run.count == 0; });
    }
    return entry->second;
  }
  const Runs& of(const TokenSet& tokens) { return in(tokens, tokens); }

 private:
  std::map<std::pair<const TokenSet*, const TokenSet*>, Runs> lists_;
};

}  // namespace ringcast::verifier
