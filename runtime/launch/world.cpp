#include "runtime/launch/world.hpp"

#include <array>
#include <numeric>

#include "sim/support/error.hpp"

namespace ringcast::runtime {
namespace {

// MPI's own waits spin without end, which starves ranks that share a core.
void complete(MPI_Request request) {
  poll_until([&] {
    int done = 0;
    check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
    return done != 0;
  });
}

MPI_Comm copy_of_everyone() {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request), "MPI_Comm_idup");
  complete(request);
  return copy;
}

}  // namespace

void check_mpi(int status, std::string_view call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw std::runtime_error(fmt::format("{}: {}", call, text.data()));
}

Mpi::Mpi() {
  int provided = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
  check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  check_mpi(MPI_Comm_rank(MPI_COMM_WORLD, &rank_), "MPI_Comm_rank");
  check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &size_), "MPI_Comm_size");
}

Mpi::~Mpi() { MPI_Finalize(); }

World::World(Watchdog& watchdog) : World(copy_of_everyone(), watchdog) {}

World::World(MPI_Comm owned, Watchdog& watchdog)
    : communicator_(new MPI_Comm(owned),
                    [](MPI_Comm* communicator) {
                      MPI_Comm_free(communicator);
                      delete communicator;
                    }),
      watchdog_(&watchdog) {
  check_mpi(MPI_Comm_rank(owned, &rank_), "MPI_Comm_rank");
  check_mpi(MPI_Comm_size(owned, &size_), "MPI_Comm_size");
}

World World::part(Group group) const {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group members = MPI_GROUP_NULL;
  std::vector<int> ranks(group.size);
  for (int index = 0; index < group.size; ++index) ranks[index] = group.rank(index);
  MPI_Comm made = MPI_COMM_NULL;
  check_mpi(MPI_Comm_group(communicator(), &all), "MPI_Comm_group");
  check_mpi(MPI_Group_incl(all, group.size, ranks.data(), &members), "MPI_Group_incl");
  check_mpi(MPI_Comm_create_group(communicator(), members, 0, &made), "MPI_Comm_create_group");
  check_mpi(MPI_Group_free(&members), "MPI_Group_free");
  check_mpi(MPI_Group_free(&all), "MPI_Group_free");
  return {made, *watchdog_};
}

World World::node() const {
  MPI_Comm made = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(communicator(), MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &made),
            "MPI_Comm_split_type");
  return {made, *watchdog_};
}

void World::barrier() const {
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Ibarrier(communicator(), &request), "MPI_Ibarrier");
  complete(request);
}

std::vector<std::string> World::gather(std::string_view text) const {
  const int length = static_cast<int>(text.size());
  std::vector<int> lengths(size_);
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(
      MPI_Iallgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, communicator(), &request),
      "MPI_Iallgather");
  complete(request);
  std::vector<int> starts(size_);
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string all(starts.back() + lengths.back(), ' ');
  check_mpi(MPI_Iallgatherv(text.data(), length, MPI_CHAR, all.data(), lengths.data(),
                            starts.data(), MPI_CHAR, communicator(), &request),
            "MPI_Iallgatherv");
  complete(request);
  std::vector<std::string> texts;
  for (int rank = 0; rank < size_; ++rank) texts.push_back(all.substr(starts[rank], lengths[rank]));
  return texts;
}

void World::reduce(std::span<double> values, MPI_Op operation) const {
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE,
                           operation, communicator(), &request),
            "MPI_Iallreduce");
  complete(request);
}

void World::take_most(std::span<double> values) const { reduce(values, MPI_MAX); }
void World::add_up(std::span<double> values) const { reduce(values, MPI_SUM); }

double World::most(double value) const {
  take_most({&value, 1});
  return value;
}

void World::together(const std::function<void()>& work) const {
  // The first character is the kind of failure.
  constexpr char kBadInput = 'i';
  std::string failure;
  try {
    work();
  } catch (const InputError& error) {
    failure = fmt::format("{}{}", kBadInput, error.what());
  } catch (const Refusal& refusal) {
    failure = fmt::format("{}{}", static_cast<char>(refusal.kind()), refusal.what());
  } catch (const std::exception& error) {
    watchdog_->fail(error.what());
  }
  const std::vector<std::string> failures = gather(failure);
  const bool everywhere = std::count(failures.begin(), failures.end(), failure) == size_;
  for (int rank = 0; rank < size_; ++rank) {
    const std::string& text = failures[rank];
    if (text.empty()) continue;
    const std::string message = (everywhere ? "" : fmt::format("rank {}: ", rank)) + text.substr(1);
    if (text.front() == kBadInput) throw InputError("{}", message);
    throw Refusal(static_cast<Refusal::Kind>(text.front()), message);
  }
}

}  // namespace ringcast::runtime
