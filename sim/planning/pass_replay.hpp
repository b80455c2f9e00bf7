// A lower bound on one rank's pass, in ticks:
//
//   time = chain - min(all boosts, recovery x idle + power from rest and from frugal kernels)
//
// The chain is the longest path through the streams' order, the tickets and the host's clock. A
// transfer that is hidden on it still slows the kernels beside it. Idle time is what the chain
// leaves after all kernels; what comes after the last boosted kernel earns nothing.
#pragma once

#include <bit>
#include <cmath>
#include <numeric>

#include "sim/planning/link_replay.hpp"

namespace ringcast {

class PassReplay {
 public:
  PassReplay(const Cluster& cluster, const EngineOptions& options, double speed)
      : sms_(cluster.gpu.sms),
        speed_(speed),
        recovery_(options.power_recovery / speed),
        frugal_(options.rest.count() * 1e9 * recovery_) {}

  void add(const Task& task, TransferTicks transfer) {
    std::vector<Mark>& stream = marks_.at(task.stream);
    double time = stream.empty() ? 0 : stream.back().time;
    double tail = stream.empty() ? kUnrelated : tail_of(stream.back());
    Mark ready{task.kind == TaskKind::wait ? 0 : host_, 0};
    host_ += task.host;
    const std::vector<Mark>& awaited = marks_.at(task.after.stream);
    if (task.after.count > 0 && task.after.count <= awaited.size()) {
      const Mark& mark = awaited[task.after.count - 1];
      tail = std::max(tail, tail_of(mark));
      if (mark.time >= ready.time) ready = mark;
    }
    if (task.is_transfer()) {
      const double length = std::max(transfer.sending, transfer.receiving);
      stream.push_back({std::max(time, ready.time) + length - kRounding, slowed_,
                        tail + length - kRounding, boosted_});
      // A send and a receive with SMs of their own each give them back when they are done.
      const double share = static_cast<double>(task.send_sms) / std::max<int>(1, task.sms);
      return post(task,
                  share > 0 ? std::lerp(transfer.receiving, transfer.sending, share) : length);
    }
    if (task.after.count > 0) time += settle_slowdown(task);
    if (ready.time > time) {
      // The chain now runs through something else, behind which transfers may hide for nothing.
      time = ready.time;
      slowed_ = std::min(slowed_, ready.slowed);
      std::erase_if(open_, [&](const Open& open) { return open.from == task.stream; });
    }
    const double length = task.kind == TaskKind::kernel ? run(task) : 0;
    stream.push_back({time + length, slowed_, task.boost > 0 ? 0 : tail + length, boosted_});
  }

  [[nodiscard]] double time() const {
    const double busy = kernels_ + slowed_;
    double chain = busy;
    double tail = 0;
    for (const std::vector<Mark>& stream : marks_) {
      if (stream.empty()) continue;
      chain = std::max(chain, stream.back().time);
      if (std::has_single_bit(boosted_streams_)) tail = std::max(tail, tail_of(stream.back()));
    }
    // Power that is saved after the last kernel that could spend it is lost.
    const double idle = chain - busy - std::max(0.0, tail - late_kernels_);
    const double earned = recovery_ < 1 ? recovery_ * std::max(0.0, idle) + frugal_ : boost_;
    return chain - std::min(boost_, earned);
  }

 private:
  struct Mark {
    double time;
    double slowed;  // As of when the task was issued.
    double tail;    // The longest chain to here from the end of kernel number `boosted`.
    int boosted;
  };
  // A transfer that the stream which posted it has not waited for yet.
  struct Open {
    Ticket ticket;
    Stream from;
    double time;
    double sms_ratio;
    double memory_share;
  };

  // The engine rounds each task to a tick, and may round down.
  static constexpr double kRounding = 2;
  static constexpr double kUnrelated = -1e300;

  [[nodiscard]] double tail_of(const Mark& mark) const {
    return mark.boosted == boosted_ ? mark.tail : kUnrelated;
  }

  double run(const Task& kernel) {
    const double time = static_cast<double>(kernel.duration) / speed_ - kRounding;
    kernels_ += time;
    if (kernel.boost > 0) {
      boost_ += static_cast<double>(kernel.boost) / speed_;
      frugal_ += std::exchange(late_frugal_, 0);
      late_kernels_ = 0;
      ++boosted_;
      boosted_streams_ |= 1U << kernel.stream;
    } else {
      const bool runs_after = boosted_streams_ == 1U << kernel.stream;
      (runs_after ? late_frugal_ : frugal_) -= static_cast<double>(kernel.boost) / speed_;
      late_kernels_ += time;
    }
    if (kernel.activity == Activity::attention) attention_ = kernel;
    return time;
  }

  void post(const Task& task, double time) {
    const double held = std::min<int>(task.sms, sms_ - 1);
    const auto count = static_cast<std::uint32_t>(marks_.at(task.stream).size());
    const Open open{{task.stream, count}, task.after.stream, time, held / sms_, task.memory_share};
    double& most = slowdowns_.at(task.stream);
    most = std::max(most, open.memory_share + held / (sms_ - held));
    std::erase_if(open_, [&](const Open& other) { return other.ticket.stream == task.stream; });
    if (task.after.count == marks_.at(open.from).size()) open_.push_back(open);
  }

  // While the transfer that `task` waits for ran, its stream was either slowed or idle.
  double settle_slowdown(const Task& task) {
    const auto found = std::find_if(open_.begin(), open_.end(), [&](const Open& open) {
      return open.from == task.stream && open.ticket.stream == task.after.stream &&
             open.ticket.count <= task.after.count;
    });
    double lost = 0;
    if (found != open_.end()) {
      // Either attention or a copy ran beside it, and other transfers may have shared the blame.
      const double slowdown =
          std::min(found->memory_share, attention_.sm_share * found->sms_ratio +
                                            attention_.memory_share * found->memory_share);
      const double together = std::accumulate(slowdowns_.begin(), slowdowns_.end(), 1.0);
      lost = found->time * slowdown * std::min(1 / together, idle_loss(together));
      open_.erase(found);
    }
    if (open_.empty() && task.after.count == marks_.at(task.after.stream).size()) {
      slowdowns_.at(task.after.stream) = 0;
    }
    slowed_ += lost;
    return lost;
  }

  // For each unit of slowdown: an idle GPU loses all its time, but earns some back as power.
  [[nodiscard]] double idle_loss(double together) const {
    return std::max(0.0, 1 - recovery_) / std::max(together - 1, 1e-9);
  }

  int sms_;
  double speed_;
  double recovery_;
  double frugal_;  // Power in hand from the rest before the pass, and from frugal kernels.
  std::array<std::vector<Mark>, kStreams> marks_;
  std::array<double, kStreams> slowdowns_{};  // The most that each stream's transfers cause.
  std::vector<Open> open_;
  Task attention_;
  double host_ = 0;
  double kernels_ = 0;
  double slowed_ = 0;
  double boost_ = 0;
  int boosted_ = 0;  // Kernels that can spend power, and a bit for each stream that has one.
  unsigned boosted_streams_ = 0;
  double late_kernels_ = 0;  // These two are since the latest of them.
  double late_frugal_ = 0;
};

}  // namespace ringcast
