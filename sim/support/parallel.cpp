#include "sim/support/parallel.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <exception>
#include <latch>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace ringcast {
namespace {

std::size_t cores() {
  static const std::size_t kCores = std::max(1U, std::thread::hardware_concurrency());
  return kCores;
}

// The process has one pool, so that nested loops share the cores. A forked child, such as a worker
// of Python's multiprocessing, inherits none of the threads and makes a new pool. A pool is never
// destroyed, since the child could not join those threads.
boost::asio::thread_pool& shared_pool() {
  static std::atomic<boost::asio::thread_pool*> pool = nullptr;
  static std::mutex starting;
  [[maybe_unused]] static const int kRegistered =
      pthread_atfork(nullptr, nullptr, [] { pool = nullptr; });
  const std::scoped_lock lock(starting);
  if (pool == nullptr) pool = std::make_unique<boost::asio::thread_pool>(cores() - 1).release();
  return *pool;
}

// Indices are handed out in order, so every index below a failed one has been tried.
class Loop {
 public:
  Loop(std::size_t count, const std::function<void(std::size_t)>& work, const Progress& progress)
      : work_(work),
        progress_(progress),
        failures_(count),
        unfinished_(static_cast<std::ptrdiff_t>(count)) {}

  void take_work() {
    for (std::size_t index = next_++; index < failures_.size(); index = next_++) {
      if (index < first_failure_) run(index);
      unfinished_.count_down();
    }
  }

  // The caller works too, and then waits only for calls that have begun. It never waits for a free
  // thread, so nested loops cannot deadlock.
  void finish() {
    take_work();
    unfinished_.wait();
    for (const std::exception_ptr& failure : failures_) {
      if (failure) std::rethrow_exception(failure);
    }
  }

 private:
  void run(std::size_t index) {
    try {
      work_(index);
      if (!progress_) return;
      const std::scoped_lock lock(reporting_);
      // A report that throws, as on Ctrl-C, is the last one.
      if (std::exchange(is_interrupted_, true)) return;
      progress_(++done_, failures_.size());
      is_interrupted_ = false;
    } catch (...) {
      failures_[index] = std::current_exception();
      first_failure_ = std::min(first_failure_.load(), index);
    }
  }

  const std::function<void(std::size_t)>& work_;
  const Progress& progress_;
  std::vector<std::exception_ptr> failures_;
  std::latch unfinished_;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<std::size_t> first_failure_ = SIZE_MAX;
  std::mutex reporting_;
  std::size_t done_ = 0;
  bool is_interrupted_ = false;
};

}  // namespace

void parallel_for(std::size_t count, int threads, const std::function<void(std::size_t)>& work,
                  const Progress& progress) {
  // A shared_ptr, since a pool thread may pick up its job only after this function has returned.
  const auto loop = std::make_shared<Loop>(count, work, progress);
  const std::size_t wanted = threads > 0 ? static_cast<std::size_t>(threads) : cores();
  for (std::size_t helper = 1; helper < std::min({wanted, cores(), count}); ++helper) {
    boost::asio::post(shared_pool(), [loop] { loop->take_work(); });
  }
  loop->finish();
}

}  // namespace ringcast
