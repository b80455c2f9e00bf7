#include "sim/schedule/verifier/hazards.hpp"

#include <map>

#include "sim/schedule/verifier/accesses.hpp"
#include "sim/schedule/verifier/place.hpp"

namespace ringcast::verifier {
namespace {

bool overlap(const Region& a, const Region& b) {
  return a.buffer == b.buffer && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

// NCCL lets the smaller of a collective's input and output be this rank's block of the larger.
bool is_in_place(const Operation& operation, int rank) {
  const auto* collective = std::get_if<Collective>(&operation.action);
  if (collective == nullptr) return false;
  const auto is_own_block = [&](const Region& block, const Region& whole) {
    return block.offset ==
           whole.offset + block.size * collective->communicator.ranks.index_of(rank);
  };
  switch (collective->kind) {
    case CollectiveKind::all_gather:
      return is_own_block(collective->input, collective->output);
    case CollectiveKind::reduce_scatter:
      return is_own_block(collective->output, collective->input);
    case CollectiveKind::all_reduce:
      return collective->input == collective->output;
    default:
      return false;
  }
}

// The threads of one kernel, and the messages of one exchange, run in no order.
void check_aliases(std::vector<Access> list) {
  std::ranges::sort(list, {}, [](const Access& access) {
    return std::pair(access.region.buffer, access.region.offset);
  });
  for (auto first = list.begin(); first != list.end(); ++first) {
    for (auto next = first + 1; next != list.end() && overlap(first->region, next->region);
         ++next) {
      if (!first->writes && !next->writes) continue;
      throw InputError("writes bytes of buffer {} that another of its own operands uses",
                       first->region.buffer);
    }
  }
}

class RankHazards {
 public:
  RankHazards(int rank, const Declarations& declarations)
      : declarations_(declarations), place_{rank} {}

  void check_phase(const Section& section, int phase) {
    place_ = {place_.rank, phase, 0};
    clocks_ = {};
    for (auto& [id, buffer] : buffers_) buffer.uses.clear();
    for (const Operation& operation : section.operations) {
      at_operation(place_, declarations_, [&] {
        operation.is_on_stream() ? run(operation, section) : manage(operation.action);
      });
      ++place_.index;
    }
  }

  void check_leaks() const {
    for (const auto& [id, buffer] : buffers_) {
      if (buffer.bound) continue;
      throw InputError("{}: buffer {} is never released", describe(buffer.allocated, declarations_),
                       id);
    }
  }

 private:
  // How many operations of each stream are known to have finished.
  using Clock = std::array<std::uint32_t, kStreams>;

  struct Use {
    Region region;
    bool writes;
    Ticket ticket;
    int operation;
  };
  struct LiveBuffer {
    Bytes size;
    Place allocated;
    bool bound = false;
    std::vector<Region> written;
    std::vector<Use> uses;

    [[nodiscard]] bool has_written(const Region& region) const {
      return std::any_of(written.rbegin(), written.rend(),
                         [&](const Region& old) { return overlap(old, region); });
    }
  };

  [[noreturn]] static void fail(BufferId buffer, std::string_view fault) {
    throw InputError("buffer {} {}", buffer, fault);
  }

  LiveBuffer& holding(const Region& region) {
    const auto found = buffers_.find(region.buffer);
    if (found == buffers_.end()) fail(region.buffer, "is not allocated, or already released");
    if (region.offset.value < 0 || region.size.value < 0 ||
        region.size > found->second.size - region.offset) {
      fail(region.buffer, "is too small for the tensor or message in it");
    }
    return found->second;
  }

  void manage(const Action& action) {
    if (const auto* allocate = std::get_if<Allocate>(&action)) {
      if (!buffers_.try_emplace(allocate->buffer, LiveBuffer{allocate->size, place_}).second) {
        fail(allocate->buffer, "is already allocated");
      }
    } else if (const auto* release = std::get_if<Release>(&action)) {
      const LiveBuffer& buffer = holding({release->buffer, {}, {}});
      if (buffer.bound) fail(release->buffer, "is an input or output, and must not be released");
      if (buffer.size != release->size) fail(release->buffer, "is released with another size");
      buffers_.erase(release->buffer);
    } else {
      bind(std::get<Bind>(action));
    }
  }

  void bind(const Bind& bind) {
    const Region region = bind.view.region();
    LiveBuffer& buffer = holding(region);
    buffer.bound = true;
    if (!is_input(bind.role)) return;
    // An input is in place before the program starts, so an earlier write would destroy it.
    if (buffer.has_written(region)) fail(region.buffer, "is bound as an input after it is written");
    buffer.written.push_back(region);
  }

  void run(const Operation& operation, const Section& section) {
    std::vector<Clock>& own = clocks_.at(operation.stream);
    Clock clock = own.empty() ? Clock{} : own.back();
    if (const Ticket after = operation.after; after.count > 0) {
      const std::vector<Clock>& other = clocks_.at(after.stream);
      if (after.count > other.size()) {
        throw InputError("waits for an operation that is not yet issued");
      }
      std::transform(clock.begin(), clock.end(), other[after.count - 1].begin(), clock.begin(),
                     [](auto a, auto b) { return std::max(a, b); });
    }
    const Ticket ticket{operation.stream, ++clock.at(operation.stream)};
    own.push_back(clock);
    const std::vector<Access> list = accesses(operation, section);
    for (const Access& access : list) touch(access, clock, ticket);
    if (!is_in_place(operation, place_.rank)) check_aliases(list);
  }

  void touch(const Access& access, const Clock& clock, Ticket ticket) {
    const Region& region = access.region;
    LiveBuffer& buffer = holding(region);
    if (access.reads && !buffer.has_written(region)) {
      fail(region.buffer, "is read before it is written");
    }
    if (access.writes && std::ranges::count(buffer.written, region) == 0) {
      buffer.written.push_back(region);
    }
    for (const Use& use : buffer.uses) {
      if ((use.writes || access.writes) && overlap(use.region, region) &&
          clock.at(use.ticket.stream) < use.ticket.count) {
        fail(region.buffer,
             fmt::format("is still in use by operation {} on stream {}, and nothing waits for that",
                         use.operation, use.ticket.stream));
      }
    }
    // A later use of the same bytes on the same stream stands for an earlier one.
    std::erase_if(buffer.uses, [&](const Use& use) {
      return use.ticket.stream == ticket.stream && use.writes == access.writes &&
             use.region == region;
    });
    buffer.uses.push_back({region, access.writes, ticket, place_.index});
  }

  const Declarations& declarations_;
  Place place_;
  std::map<BufferId, LiveBuffer> buffers_;
  std::array<std::vector<Clock>, kStreams> clocks_;
};

}  // namespace

void check_hazards(const Schedule& schedule) {
  const Declarations& declarations = schedule.declarations();
  for (int rank = 0; rank < schedule.ranks(); ++rank) {
    Program program(schedule, rank);
    RankHazards hazards(rank, declarations);
    for (int phase = 0; phase < std::ssize(declarations.phases); ++phase) {
      hazards.check_phase(program.whole_phase(), phase);
    }
    // Without a backward pass, what was saved for it stays.
    if (declarations.phases.size() > 1) hazards.check_leaks();
  }
}

}  // namespace ringcast::verifier
