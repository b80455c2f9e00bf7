// What a library's file can ask about a job, by name: in its conditions (`when: {kernel: cudnn}`)
// and in its text (`--context-parallel-size {context}`).
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ringcast {

struct Job;

struct Fact {
  std::string_view name;
  std::string (*of)(const Job&);
  std::vector<std::string_view> values = {};  // All that it can be; none for a number.
  // It follows from the job's habits, so they cannot depend on it.
  bool needs_habits = false;
};

std::span<const Fact> job_facts();
// Null if there is none of that name.
const Fact* find_fact(std::string_view name);

// Holds if the fact has one of the values. For a number, ">8" is any value above 8.
struct FactTest {
  const Fact* fact;
  std::vector<std::string> values;
};

// Holds if every test of `when` does, unless there are tests in `unless` and they all hold too.
struct Condition {
  std::vector<FactTest> when;
  std::vector<FactTest> unless;

  [[nodiscard]] bool holds(const Job& job) const;
};

}  // namespace ringcast
