#include "sim/schedule/schedule.hpp"

namespace ringcast {

Program::Program(const Schedule& schedule, int rank)
    : builder_(std::make_unique<Builder>(rank)), steps_(schedule.write(*builder_)) {}

bool Program::next(Step& step) {
  step.operations.clear();
  step.messages.clear();
  builder_->write_to(step);
  while (step.operations.empty() && !pass_is_over_) pass_is_over_ = steps_.resume() == Pause::pass;
  if (!step.operations.empty()) return true;
  builder_->end_pass();
  pass_is_over_ = false;
  return false;
}

Step Program::whole_pass() {
  Step step;
  builder_->write_to(step);
  while (!pass_is_over_) pass_is_over_ = steps_.resume() == Pause::pass;
  builder_->end_pass();
  pass_is_over_ = false;
  return step;
}

}  // namespace ringcast
