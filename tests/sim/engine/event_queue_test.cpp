#include "sim/engine/event_queue.hpp"

#include <map>

#include "sim/support/random.hpp"
#include "tests/catch.hpp"

namespace ringcast::test {

TEST_CASE("events leave by tick, and within a tick as they came, as from a sorted map") {
  Random random(GENERATE(range(0, 10)));
  EventQueue queue;
  std::map<Tick, std::vector<int>> expected;
  std::vector<Event> events;
  Tick now = 0;
  for (int subject = 0; subject < 2000 || !expected.empty();) {
    for (auto left = random.between(1, 4); left > 0 && subject < 2000; --left) {
      const Tick time =
          now + (random.between(0, 3) << random.between(0, 12) * random.between(0, 4));
      queue.push(time, {static_cast<EventKind>(random.between(0, 3)), subject});
      expected[time].push_back(subject++);
    }
    now = queue.pop(events);
    std::vector<int> subjects;
    for (const Event event : events) subjects.push_back(event.subject);
    REQUIRE(now == expected.begin()->first);
    REQUIRE(subjects == expected.begin()->second);
    expected.erase(now);
  }
  CHECK(queue.empty());
}

}  // namespace ringcast::test
