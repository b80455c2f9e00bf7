#include "runtime/commands/session.hpp"

int main(int argc, char** argv) {
  using namespace ringcast::runtime;
  int status = 0;
  const int failure = ringcast::cli::run_program(
      "ringcast-run", "Runs ringcast's schedules for real, with one rank for each GPU.",
      {on_every_rank(check_command(), status), on_every_rank(bench_command(), status),
       on_every_rank(rehearse_command(), status), on_every_rank(measure_command(), status),
       shapes_command()},
      argc, argv);
  return failure != 0 ? failure : status;
}
