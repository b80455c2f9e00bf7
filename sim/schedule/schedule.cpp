#include "sim/schedule/schedule.hpp"

namespace ringcast {

Program::Program(const Schedule& schedule, int rank)
    : builder_(std::make_unique<Builder>(rank)), sections_(schedule.write(*builder_)) {}

bool Program::next(Section& section) {
  section.operations.clear();
  section.messages.clear();
  builder_->write_to(section);
  while (section.operations.empty() && !phase_is_over_)
    phase_is_over_ = sections_.resume() == Pause::phase;
  if (!section.operations.empty()) return true;
  builder_->end_phase();
  phase_is_over_ = false;
  return false;
}

Section Program::whole_phase() {
  Section section;
  builder_->write_to(section);
  while (!phase_is_over_) phase_is_over_ = sections_.resume() == Pause::phase;
  builder_->end_phase();
  phase_is_over_ = false;
  return section;
}

}  // namespace ringcast
