#pragma once

#include <array>
#include <atomic>
#include <csignal>

#include "sim/support/file_set.hpp"

// Saves files so that an interrupt leaves none half written. Signal handlers belong to the whole
// process, so this is in the front end rather than in the library.
namespace ringcast::cli {

// Defers a signal to stop until this object is destroyed. Only one may exist at a time.
class DeferredStop {
 public:
  DeferredStop() {
    struct sigaction noting {};
    noting.sa_handler = [](int signal) { received() = signal; };
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      sigaction(kSignals.at(i), nullptr, &before_.at(i));
      if (before_.at(i).sa_handler != SIG_IGN) sigaction(kSignals.at(i), &noting, nullptr);
    }
  }
  DeferredStop(const DeferredStop&) = delete;
  DeferredStop(DeferredStop&&) = delete;
  DeferredStop& operator=(const DeferredStop&) = delete;
  DeferredStop& operator=(DeferredStop&&) = delete;
  ~DeferredStop() {
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      sigaction(kSignals.at(i), &before_.at(i), nullptr);
    }
    if (const int signal = received().exchange(0)) static_cast<void>(std::raise(signal));
  }

  static bool requested() { return received() != 0; }

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};

  static std::atomic<int>& received() {
    static std::atomic<int> signal = 0;
    return signal;
  }

  std::array<struct sigaction, kSignals.size()> before_{};
};

// Writes all the files that `fill` adds to the set. After an error or a signal, it writes none.
template <class Fill>
void save_files(const Fill& fill) {
  const DeferredStop stop;
  FileSet files(DeferredStop::requested);
  fill(files);
  files.commit();
}

inline void save_file(const std::filesystem::path& path, std::string_view content) {
  save_files([&](FileSet& files) { files.write(path, content); });
}

}  // namespace ringcast::cli
