#pragma once

#include <mpi.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/launch/watchdog.hpp"

namespace ringcast::runtime {

void check_mpi(int status, std::string_view call);

// MPI, from its start to its end. A process has one.
class Mpi : public Pinned {
 public:
  Mpi();
  ~Mpi() override;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

 private:
  int rank_ = 0;
  int size_ = 1;
};

// Some ranks of the job. All of them must make each call that communicates.
class World {
 public:
  explicit World(Watchdog& watchdog);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] MPI_Comm communicator() const { return *communicator_; }
  [[nodiscard]] Watchdog& watchdog() const { return *watchdog_; }

  // Only the group's members call this.
  [[nodiscard]] World part(Group group) const;
  [[nodiscard]] World node() const;

  void barrier() const;
  // Every rank's text, in order.
  [[nodiscard]] std::vector<std::string> gather(std::string_view text) const;
  // Each replaces the values with their largest, or their sum, over the ranks.
  void take_most(std::span<double> values) const;
  void add_up(std::span<double> values) const;
  [[nodiscard]] double most(double value) const;

  // Runs work that does not communicate. An InputError or Refusal on any rank is thrown on all.
  void together(const std::function<void()>& work) const;

 private:
  World(MPI_Comm owned, Watchdog& watchdog);
  void reduce(std::span<double> values, MPI_Op operation) const;

  std::shared_ptr<MPI_Comm> communicator_;
  Watchdog* watchdog_;
  int rank_ = 0;
  int size_ = 1;
};

// What a rank needs in order to run anything.
struct Rig {
  World world;
  Device* device;
};

}  // namespace ringcast::runtime
