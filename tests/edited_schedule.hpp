// Schedule files, for tests that edit them.
#pragma once

#include <nlohmann/json.hpp>

#include "sim/replay/schedule_json.hpp"
#include "sim/support/json.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {

inline constexpr auto kViewFields =
    name_list("view", "q", "k", "v", "out", "lse", "dout", "dq", "dk", "dv", "from", "to", "whole",
              "split", "part_out", "part_lse", "latent", "rope");

// Each operation has its own copy of its views, so that an edit changes no other.
inline Json editable_schedule(const Settings& settings) {
  const Scenario scenario = resolve(settings);
  Json file =
      Json::parse(schedule_json(scenario, *make_schedule(scenario.job, scenario.packs.front())));
  for (Json& rank : file["ranks"]) {
    for (Json& phase : rank) {
      for (Json& operation : phase) {
        for (const std::string_view name : kViewFields) {
          const auto field = operation.find(name);
          if (field != operation.end()) *field = file["views"][field->get<std::size_t>()];
        }
      }
    }
  }
  return file;
}

inline bool takes_a_place(const Json& operation) {
  const Json& name = operation["op"];
  return name != "allocate" && name != "release" && name != "bind" && name != "section";
}

// Issues an operation twice, and keeps later waits pointing at what they did.
inline void repeat_operation(Json& phase, std::ptrdiff_t index) {
  const Json copy = phase[index];
  const int stream = copy.value("stream", 0);
  const auto count = std::count_if(phase.begin(), phase.begin() + index + 1, [&](const Json& each) {
    return takes_a_place(each) && each.value("stream", 0) == stream;
  });
  for (Json& operation : phase) {
    const auto after = operation.find("after");
    if (takes_a_place(copy) && after != operation.end() && (*after)[0] == stream &&
        (*after)[1] >= count) {
      (*after)[1] = (*after)[1].get<int>() + 1;
    }
  }
  phase.insert(phase.begin() + index, copy);
}

inline std::optional<std::string> refusal_of(const Json& file, Proof proof) {
  try {
    parse_schedule(file.dump(), "s.json", {}, proof);
  } catch (const InputError& error) {
    return error.what();
  }
  return std::nullopt;
}

}  // namespace ringcast::test
