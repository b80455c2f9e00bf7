#pragma once

#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "sim/support/json.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {

struct Finished {
  int status;
  std::string output;
  std::string errors;

  [[nodiscard]] Json json() const { return parse_json(output, "the output"); }
};

inline const std::string kRun = "'" RINGCAST_BIN_DIR "/ringcast-run'";
inline const std::string kMpirun = "'" RINGCAST_MPIEXEC "'";

// Open MPI is kept on this machine, and allowed more ranks than cores. It leaks by design.
inline Finished run_in(const ScratchFolder& folder, const std::string& command) {
  const int status = std::system(
      fmt::format("cd '{}' && export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 "
                  "OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none "
                  "OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1 OMPI_MCA_oob_tcp_if_include=lo "
                  "OMPI_MCA_btl_vader_single_copy_mechanism=none ASAN_OPTIONS=detect_leaks=0 && "
                  "({}) >output 2>errors </dev/null",
                  folder.path(""), command)
          .c_str());
  return {WEXITSTATUS(status), read_text(folder.path("output")), read_text(folder.path("errors"))};
}

inline Finished run_ranks(const ScratchFolder& folder, int ranks, const std::string& arguments) {
  return run_in(folder,
                fmt::format("{} -n {} {} {} --backend cpu", kMpirun, ranks, kRun, arguments));
}

}  // namespace ringcast::test
