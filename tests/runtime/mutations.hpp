// Seeded edits that spoil a schedule file, or happen to leave it right.
#pragma once

#include "tests/edited_schedule.hpp"
#include "tests/offered_cases.hpp"

namespace ringcast::test {

class Mutator {
 public:
  Mutator(Json file, Random& random) : file_(std::move(file)), random_(random) {}

  // Makes one edit, and names it.
  std::string_view mutate() {
    using Edit = void (Mutator::*)();
    static const std::vector<std::pair<std::string_view, Edit>> kEdits{
        {"drop", &Mutator::drop},       {"duplicate", &Mutator::duplicate},
        {"reorder", &Mutator::reorder}, {"wait", &Mutator::weaken_wait},
        {"stream", &Mutator::stream},   {"peer", &Mutator::peer},
        {"message", &Mutator::message}, {"buffer", &Mutator::buffer},
        {"offset", &Mutator::offset},   {"type", &Mutator::type},
        {"layout", &Mutator::layout},   {"tokens", &Mutator::tokens},
        {"head", &Mutator::head},       {"flag", &Mutator::flag},
        {"swap", &Mutator::swap_views}, {"role", &Mutator::role}};
    for (;;) {
      const auto [name, edit] = one_of(random_, kEdits);
      for (int attempt = 0; attempt < 100; ++attempt) {
        phase_ = &any(any(file_["ranks"]));
        index_ = random_.between(0, std::ssize(*phase_) - 1);
        if (operation()["op"] == "section") continue;
        const Json before = *phase_;
        (this->*edit)();
        if (*phase_ != before) return name;
      }
    }
  }

  [[nodiscard]] const Json& file() const { return file_; }

 private:
  Json& any(Json& list) {
    return *std::next(list.begin(), random_.between(0, std::ssize(list) - 1));
  }
  Json& operation() { return (*phase_)[index_]; }
  bool coin() { return random_.between(0, 1) == 1; }
  void nudge(Json& number, Index by = 1) {
    const Index value = number.is_null() ? 0 : number.get<Index>();
    number = value + (value >= by && coin() ? -by : by);
  }
  // One of these fields of the operation, or a spare value if it has none.
  template <class Names>
  Json& field(const Names& names) {
    std::vector<Json*> found;
    for (const std::string_view name : names) {
      if (operation().contains(name)) found.push_back(&operation()[name]);
    }
    spare_ = nullptr;
    return found.empty() ? spare_ : *one_of(random_, found);
  }
  Json& view() { return field(kViewFields); }
  Json& messages() { return field(name_list("sends", "receives")); }

  // A wait in its place keeps the counts of later waits right.
  void drop() {
    if (!takes_a_place(operation())) return phase_->erase(index_);
    Json wait{{"op", "wait"}, {"stream", operation().value("stream", 0)}};
    if (operation().contains("after")) wait["after"] = operation()["after"];
    operation() = wait;
  }
  void duplicate() { repeat_operation(*phase_, index_); }
  void reorder() {
    const Index other = index_ + random_.between(1, 4);
    if (other < std::ssize(*phase_)) std::swap(operation(), (*phase_)[other]);
  }
  void weaken_wait() {
    if (!operation().contains("after")) return;
    Json& count = operation()["after"][1];
    count = coin() ? 0 : count.get<int>() - 1;
  }
  void stream() {
    if (takes_a_place(operation())) operation()["stream"] = random_.between(0, 6);
  }
  void peer() {
    if (Json& list = messages(); !list.empty()) nudge(any(list)["peer"]);
  }
  void message() {
    if (Json& list = messages(); !list.empty()) std::swap(any(list)["region"], any(list)["region"]);
  }
  // Another tensor of the phase that has the same form.
  void buffer() {
    Json& own = view();
    const Index index = std::exchange(index_, random_.between(0, std::ssize(*phase_) - 1));
    if (own.is_null()) return;
    const Json other = view();
    index_ = index;
    if (other.is_null() || other["dim"] != own["dim"] || other["type"] != own["type"]) return;
    for (const char* name : {"buffer", "offset"}) own[name] = other[name];
  }
  void offset() {
    if (Json& own = view(); !own.is_null()) {
      nudge(own["offset"], own["dim"].get<Index>() * 2 * (coin() ? own["heads"].get<Index>() : 1));
    } else if (Json& list = messages(); !list.empty()) {
      nudge(any(list)["region"][1], 64);
    }
  }
  void type() {
    Json& own = operation().contains("type") ? operation() : view();
    if (!own.is_null()) own["type"] = own["type"] == "bf16" ? "fp16" : "bf16";
  }
  void layout() {
    if (Json& own = view(); !own.is_null()) {
      own["tokens"] = random_.between(0, std::ssize(file_["tokens"]) - 1);
    }
  }
  // Leaves out the first or the last token of a run.
  void tokens() {
    Json& own = field(name_list("queries", "keys", "tokens"));
    if (!own.is_number()) return;
    Json set = file_["tokens"][own.get<std::size_t>()];
    if (set["runs"].empty()) return;
    Json& run = any(set["runs"]);
    if (run[1] == 1) return;
    run[1] = run[1].get<Index>() - 1;
    if (coin()) run[0] = run[0].get<Index>() + run[2].get<Index>();
    own = set;
  }
  void head() {
    if (operation()["op"] == "bind") nudge(operation()["first_head"]);
    if (operation().contains("k")) nudge(operation()["first_kv_head"]);
  }
  void flag() {
    static const std::map<std::string, std::string> kFlags{{"move", "add"},
                                                           {"fill", "minus_infinity"},
                                                           {"permute", "join"},
                                                           {"expand", "backward"},
                                                           {"exchange", "all_to_all"}};
    const auto found = kFlags.find(operation()["op"]);
    if (found != kFlags.end())
      operation()[found->second] = !operation().value(found->second, false);
  }
  void swap_views() {
    Json& first = view();
    if (first.is_null()) return;
    Json& second = view();
    if (first["heads"] == second["heads"] && first["dim"] == second["dim"])
      std::swap(first, second);
  }
  void role() {
    if (operation()["op"] != "bind") return;
    operation()["role"] =
        one_of<std::string>(random_, {"q", "k", "v", "dout", "out", "dq", "dk", "dv"});
  }

  Json file_;
  Random& random_;
  Json* phase_ = nullptr;
  Index index_ = 0;
  Json spare_;
};

}  // namespace ringcast::test
