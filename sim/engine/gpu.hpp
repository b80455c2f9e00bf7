// How long a kernel takes on its GPU.
//
//   work     = (duration - boost that the power in hand pays for) / speed
//   slowdown = 1 + sm_share x SMs held / SMs left + memory_share x transfers' memory load
//
// The slowdown holds from one change of the transfers beside the kernel to the next.
#pragma once

#include <algorithm>

#include "sim/engine/engine.hpp"
#include "sim/engine/issued_task.hpp"

namespace ringcast {

struct GpuState {
  IssuedTask* kernel = nullptr;             // That is running.
  Activity activity = Activity::attention;  // These two are its own.
  bool persistent = false;
  std::int32_t held_sms = 0;
  float memory_load = 0;
  Tick kernel_end = 0;  // Or when the last one ended.
  double slowdown = 1;
  double speed = 1;
  double power = 0;  // Ticks of boost in hand.

  [[nodiscard]] bool admits(const Task& task) const {
    return kernel == nullptr || (task.is_transfer() && task.urgent && !persistent);
  }

  void start(Tick now, IssuedTask& issued, const EngineOptions& options) {
    const auto idle = static_cast<double>(now - kernel_end);
    kernel = &issued;
    activity = issued.task.activity;
    persistent = issued.task.persistent;
    kernel_end = now + issued.task.duration;
    slowdown = 0;  // Not yet paced.
    if (options.power_recovery == 0) return;
    power = std::min(power + idle * options.power_recovery, options.power_reserve.count() * 1e9);
    const double saved = std::min(power, static_cast<double>(issued.task.boost));
    power -= saved;
    kernel_end -= static_cast<Tick>(std::max(saved, 0.0));
  }

  // Stretches what is left of the kernel if the transfers beside it have changed, and says so.
  bool pace(Tick now, int sms) {
    double wanted = 1;
    if (held_sms > 0) {
      const double held = std::min(held_sms, sms - 1);
      wanted +=
          kernel->task.sm_share * held / (sms - held) + kernel->task.memory_share * memory_load;
    }
    if (wanted == slowdown) return false;
    if (const double before = slowdown > 0 ? slowdown : speed; before != wanted) {
      const double left = static_cast<double>(kernel_end - now) * wanted / before;
      kernel_end = now + static_cast<Tick>(std::min(left, 4e18));
    }
    slowdown = wanted;
    return true;
  }
};

}  // namespace ringcast
