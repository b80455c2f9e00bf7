#include "sim/schedule/verifier/dataflow.hpp"

#include "sim/schedule/verifier/attention_rules.hpp"
#include "sim/schedule/verifier/movement.hpp"
#include "sim/schedule/verifier/outputs.hpp"

namespace ringcast::verifier {
namespace {

Region block_of(Region whole, Bytes size, Index index) {
  return {whole.buffer, whole.offset + size * index, size};
}

}  // namespace

class Dataflow::Visitor {
 public:
  Visitor(Dataflow& dataflow, Place place)
      : dataflow_(dataflow),
        operands_(dataflow.operands_at(place)),
        group_(dataflow.shape_.heads / dataflow.shape_.kv_heads) {}

  void operator()(const Allocate& allocate) {
    operands_.memory().allocate(allocate, operands_.place());
  }
  void operator()(const Release& release) { operands_.memory().release(release.buffer); }
  void operator()(const Bind& bind) { dataflow_.bind(bind, operands_); }
  void operator()(const Attention& attention) { follow(attention, group_, operands_); }
  void operator()(const AttentionBackward& attention) {
    follow(attention, group_, dataflow_.coverage_, operands_);
  }
  void operator()(const Wait& /*wait*/) {}
  void operator()(const Delay& /*delay*/) {}
  void operator()(const Exchange& /*comes_through_deliver*/) {}
  void operator()(const Collective& /*comes_through_collect*/) {}
  // A new kind of operation does not compile until it has a rule.
  template <class Kind>
  void operator()(const Kind& action) {
    follow(action, operands_);
  }

 private:
  Dataflow& dataflow_;
  Operands operands_;
  int group_;
};

Dataflow::Dataflow(const Schedule& schedule, const Shape& shape)
    : declarations_(schedule.declarations()),
      mask_(schedule.mask()),
      shape_(shape),
      coverage_(mask_, shape, declarations_, values_, lists_) {
  for (int rank = 0; rank < schedule.ranks(); ++rank) memories_.emplace_back(values_);
}

Operands Dataflow::operands_at(Place place) {
  return {place, declarations_, values_, lists_, memories_[place.rank]};
}

void Dataflow::run(Place place, const Operation& operation) {
  at_operation(place, declarations_, [&] { std::visit(Visitor(*this, place), operation.action); });
}

void Dataflow::bind(const Bind& bind, const Operands& operands) {
  const Role role = bind.role;
  if (role == Role::out && operands.place().phase > 0) {
    throw InputError("out is read when the first phase ends, and must be bound in that phase");
  }
  if (!is_input(role)) {
    outputs_.emplace_back(operands.place(), bind);
    return;
  }
  if (input_dims_.try_emplace(role, bind.view.dim).first->second != bind.view.dim) {
    throw InputError("binds {} with dim {}, and another bind has dim {}", name_of(role),
                     bind.view.dim, input_dims_[role]);
  }
  const auto has = [&](Role a, Role b) {
    return input_dims_.contains(a) || input_dims_.contains(b);
  };
  if (has(Role::k, Role::v) && has(Role::latent, Role::rope)) {
    throw InputError("a schedule starts from k and v, or from latent and rope, but not from both");
  }
  operands.write({name_of(role), bind.view, *bind.view.layout},
                 values_.heads_from(bind.view, {Cell::Kind::tensor, role, bind.first_head}));
}

void Dataflow::deliver(Place sender, Region from, Place receiver, Region to) {
  memories_[receiver.rank].write(to, memories_[sender.rank].read(from), receiver);
}

Pieces Dataflow::sum_of_blocks(std::span<const Member> members, Bytes offset, Bytes size,
                               Place place) {
  Pieces sum;
  for (const auto& [member, collective] : members) {
    const Region& input = collective->input;
    Pieces block = memories_[member.rank].read({input.buffer, input.offset + offset, size});
    sum = sum.empty() ? std::move(block)
                      : added(sum, block, collective->type, shape_.batch, place, values_);
  }
  return sum;
}

// In place, a member overwrites only input that no one reads afterwards.
void Dataflow::collect(std::span<const Member> members) {
  using enum CollectiveKind;
  const Index count = std::ssize(members);
  const Collective& call = *members.front().collective;
  const Bytes block = call.input.size / (call.kind == all_gather ? 1 : count);
  Pieces sum;
  if (call.kind == all_reduce) sum = sum_of_blocks(members, {}, call.input.size, members[0].place);
  for (Index self = 0; self < count; ++self) {
    const auto& [place, own] = members[self];
    if (call.kind == sendrecv) {
      const Member& previous = members[(self + count - 1) % count];
      deliver(previous.place, previous.collective->input, place, own->output);
    } else if (call.kind == all_reduce || call.kind == reduce_scatter) {
      if (call.kind == reduce_scatter) sum = sum_of_blocks(members, block * self, block, place);
      memories_[place.rank].write(own->output, sum, place);
    } else {
      Pieces gathered;
      for (Index index = 0; index < count; ++index) {
        const auto& [other, theirs] = members[index];
        const Region from = block_of(theirs->input, block, call.kind == alltoall ? self : 0);
        for (const Piece& piece : memories_[other.rank].read(from)) {
          gathered.push_back(piece.shifted(block.value * index));
        }
      }
      memories_[place.rank].write(own->output, std::move(gathered), place);
    }
  }
}

void Dataflow::end_phase(int phase) {
  using enum Role;
  if (phase == 0) return check_bound(out);
  const bool from_latent = input_dims_.contains(latent);
  for (const auto& [place, bound] : outputs_) {
    if (!is_of_keys(bound.role) || is_latent(bound.role) == from_latent) continue;
    throw InputError("{}: binds {}, which is the gradient of no bound input",
                     describe(place, declarations_), name_of(bound.role));
  }
  for (const Role role : {dq, from_latent ? dlatent : dk, from_latent ? drope : dv}) {
    check_bound(role);
  }
}

void Dataflow::check_bound(Role role) {
  const int heads = is_latent(role) ? 1 : is_of_keys(role) ? shape_.kv_heads : shape_.heads;
  View whole{.heads = static_cast<std::int16_t>(heads), .type = DataType::fp32};
  std::vector<BoundOutput> parts;
  for (const auto& output : outputs_) {
    const Bind& bound = output.second;
    if (bound.role != role) continue;
    const Operands operands = operands_at(output.first);
    const Operand operand{name_of(role), bound.view, *bound.view.layout};
    whole.dim = bound.view.dim;
    at_operation(output.first, declarations_, [&] {
      const Role input = role == Role::dlatent ? Role::latent : Role::rope;
      if (is_latent(role) && input_dims_[input] != bound.view.dim) {
        throw InputError("{} must have the dim of {}", name_of(role), name_of(input));
      }
      parts.push_back({output.first,
                       {bound.first_head, bound.first_head + bound.view.heads},
                       operands.read_own_tokens(operand)});
      for (const Stretch& stretch : parts.back().stretches) {
        operands.require_sums(operand, stretch, {Cell::Kind::tensor, role, bound.first_head});
      }
    });
  }
  check_output(role, parts, whole, is_of_keys(role) ? mask_.spec().kv_tokens : mask_.spec().tokens,
               declarations_, values_, coverage_);
}

}  // namespace ringcast::verifier
