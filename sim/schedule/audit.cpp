#include "sim/schedule/audit.hpp"

#include <map>

#include "sim/support/error.hpp"

namespace ringcast {
namespace {

class AccessList {
 public:
  explicit AccessList(const Section& section) : section_(section) {}

  void operator()(const Attention& attention) {
    read({attention.call.q, attention.call.kv.k, attention.call.kv.v});
    write({attention.result.out, attention.result.lse});
  }
  void operator()(const AttentionBackward& attention) {
    read({attention.call.q, attention.call.kv.k, attention.call.kv.v, attention.final.out,
          attention.final.lse, attention.dout});
    write({attention.dq, attention.dkv.k, attention.dkv.v});
  }
  void operator()(const Move& move) {
    read({move.from});
    add(move.to.region(), move.add, true);
  }
  void operator()(const Fill& fill) { write({fill.view}); }
  void operator()(const Permute& permute) {
    read({permute.join ? permute.split : permute.whole});
    write({permute.join ? permute.whole : permute.split});
  }
  void operator()(const Merge& merge) {
    read({merge.part.out, merge.part.lse, merge.sum.out, merge.sum.lse});
    write({merge.sum.out, merge.sum.lse});
  }
  void operator()(const Expand& expand) {
    const Kv& from = expand.backward ? expand.kv : expand.latent;
    const Kv& to = expand.backward ? expand.latent : expand.kv;
    read({from.k, from.v});
    write({to.k, to.v});
  }
  void operator()(const Matmul& matmul) {
    add(matmul.left, true, false);
    add(matmul.right, true, false);
    add(matmul.product, false, true);
  }
  void operator()(const Exchange& exchange) {
    for (const Message& send : section_.messages_in(exchange.sends)) add(send.region, true, false);
    for (const Message& receive : section_.messages_in(exchange.receives)) {
      add(receive.region, false, true);
    }
  }
  void operator()(const Collective& collective) {
    add(collective.input, true, false);
    add(collective.output, false, true);
  }
  template <class Other>
  void operator()(const Other& /*touches_nothing*/) {}

  std::vector<Access> take() { return std::move(list_); }

 private:
  void add(Region region, bool reads, bool writes) {
    if (region.size.value != 0) list_.push_back({region, reads, writes});
  }
  void read(std::initializer_list<View> views) {
    for (const View& view : views) add(view.region(), true, false);
  }
  void write(std::initializer_list<View> views) {
    for (const View& view : views) add(view.region(), false, true);
  }

  const Section& section_;
  std::vector<Access> list_;
};

bool overlap(const Region& a, const Region& b) {
  return a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

class RankAudit {
 public:
  explicit RankAudit(int rank) : rank_(rank) {}

  void check_pass(const Section& section, Pass pass) {
    pass_ = pass;
    clocks_ = {};
    for (auto& [id, buffer] : buffers_) buffer.uses.clear();
    for (index_ = 0; index_ < section.operations.size(); ++index_) {
      const Operation& operation = section.operations[index_];
      if (operation.is_on_stream()) {
        run(operation, section);
      } else {
        manage(operation.action);
      }
    }
  }

  void check_leaks() const {
    for (const auto& [id, buffer] : buffers_) {
      if (!buffer.bound) throw InputError("rank {}: buffer {} is never released", rank_, id);
    }
  }

 private:
  // How many operations of each stream are known to have finished.
  using Clock = std::array<std::uint32_t, kStreams>;

  struct Use {
    Region region;
    bool writes;
    Ticket ticket;
  };
  struct Buffer {
    Bytes size;
    bool bound = false;
    std::vector<Region> written;
    std::vector<Use> uses;
  };

  [[noreturn]] void fail(BufferId buffer, std::string_view fault) const {
    throw InputError("rank {}, {} operation {}: buffer {} {}", rank_, name_of(pass_), index_,
                     buffer, fault);
  }

  Buffer& holding(const Region& region) {
    const auto found = buffers_.find(region.buffer);
    if (found == buffers_.end()) fail(region.buffer, "is not allocated");
    if (region.offset.value < 0 || region.size.value < 0 ||
        region.size > found->second.size - region.offset) {
      fail(region.buffer, "is too small for the tensor or message in it");
    }
    return found->second;
  }

  void manage(const Action& action) {
    if (const auto* allocate = std::get_if<Allocate>(&action)) {
      if (!buffers_.try_emplace(allocate->buffer, Buffer{allocate->size}).second) {
        fail(allocate->buffer, "is already allocated");
      }
    } else if (const auto* release = std::get_if<Release>(&action)) {
      const Buffer& buffer = holding({release->buffer, {}, {}});
      if (buffer.bound) fail(release->buffer, "is an input or output, and must not be released");
      if (buffer.size != release->size) fail(release->buffer, "is released with another size");
      buffers_.erase(release->buffer);
    } else {
      const Bind& bind = std::get<Bind>(action);
      Buffer& buffer = holding(bind.view.region());
      buffer.bound = true;
      if (is_input(bind.role)) buffer.written.push_back(bind.view.region());
    }
  }

  void run(const Operation& operation, const Section& section) {
    std::vector<Clock>& own = clocks_.at(operation.stream);
    Clock clock = own.empty() ? Clock{} : own.back();
    if (const Ticket after = operation.after; after.count > 0) {
      const std::vector<Clock>& other = clocks_.at(after.stream);
      if (after.count > other.size()) {
        throw InputError("rank {}, {} operation {}: waits for an operation that is not yet issued",
                         rank_, name_of(pass_), index_);
      }
      std::transform(clock.begin(), clock.end(), other[after.count - 1].begin(), clock.begin(),
                     [](auto a, auto b) { return std::max(a, b); });
    }
    const Ticket ticket{operation.stream, ++clock.at(operation.stream)};
    own.push_back(clock);
    for (const Access& access : accesses(operation, section)) touch(access, clock, ticket);
  }

  void touch(const Access& access, const Clock& clock, Ticket ticket) {
    const Region& region = access.region;
    Buffer& buffer = holding(region);
    const bool was_written = std::any_of(buffer.written.rbegin(), buffer.written.rend(),
                                         [&](const Region& old) { return overlap(old, region); });
    if (access.reads && !was_written) fail(region.buffer, "is read before it is written");
    if (!was_written) buffer.written.push_back(region);
    for (const Use& use : buffer.uses) {
      if ((use.writes || access.writes) && overlap(use.region, region) &&
          clock.at(use.ticket.stream) < use.ticket.count) {
        fail(region.buffer, fmt::format("is still in use on stream {}", use.ticket.stream));
      }
    }
    // A later use of the same bytes on the same stream stands for an earlier one.
    std::erase_if(buffer.uses, [&](const Use& use) {
      return use.ticket.stream == ticket.stream && use.writes == access.writes &&
             use.region.offset == region.offset && use.region.size == region.size;
    });
    buffer.uses.push_back({region, access.writes, ticket});
  }

  int rank_;
  Pass pass_ = Pass::forward;
  std::size_t index_ = 0;
  std::map<BufferId, Buffer> buffers_;
  std::array<std::vector<Clock>, kStreams> clocks_;
};

}  // namespace

std::vector<Access> accesses(const Operation& operation, const Section& section) {
  AccessList list(section);
  std::visit(list, operation.action);
  return list.take();
}

void audit(const Schedule& schedule) {
  for (int rank = 0; rank < schedule.ranks(); ++rank) {
    Program program(schedule, rank);
    RankAudit check(rank);
    check.check_pass(program.whole_phase(), Pass::forward);
    const Section backward = program.whole_phase();
    check.check_pass(backward, Pass::backward);
    // Without a backward pass, what was saved for it stays.
    if (!backward.operations.empty()) check.check_leaks();
  }
}

}  // namespace ringcast
