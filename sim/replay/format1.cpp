#include "sim/replay/format1.hpp"

namespace ringcast {
namespace {

constexpr std::size_t kFormat1Streams = 8;

class Upgrade {
 public:
  explicit Upgrade(const Job& job) : habits_(job.habits()), costs_(job.library_costs) {}

  void append(Operation operation, std::vector<Operation>& into) {
    if (!operation.is_on_stream()) return into.push_back(operation);
    Ticket& after = operation.after;
    if (after.count > 0) after.count = counts_.at(after.stream).at(after.count - 1);
    if (std::holds_alternative<Attention>(operation.action) && follows_transfer_ &&
        habits_.head_start.count() > 0) {
      into.emplace_back(operation.stream, std::exchange(after, {}), Delay{habits_.head_start});
      ++issued_.at(operation.stream);
    }
    if (!std::holds_alternative<Wait>(operation.action))
      follows_transfer_ = operation.is_transfer();
    add_costs(operation);
    into.push_back(operation);
    // A product stood for a linear layer's gradient, with the sum over tokens that is its bias's.
    if (const auto* matmul = std::get_if<Matmul>(&operation.action)) {
      into.emplace_back(operation.stream, Ticket{}, Matmul{1, matmul->inner, matmul->columns});
      ++issued_.at(operation.stream);
    }
    counts_.at(operation.stream).push_back(++issued_.at(operation.stream));
  }

 private:
  void add_costs(Operation& operation) const {
    const auto channels = static_cast<float>(costs_.channel_efficiency);
    Action& action = operation.action;
    const auto* move = std::get_if<Move>(&action);
    const bool merges = std::holds_alternative<Merge>(action);
    if (merges && operation.launches > 0) operation.launches = habits_.merge_launches;
    if ((move != nullptr && !move->adds_like_to_like()) || (merges && !habits_.merge_kernel) ||
        std::holds_alternative<Permute>(action)) {
      operation.efficiency = static_cast<float>(costs_.copy_efficiency);
    }
    if (auto* exchange = std::get_if<Exchange>(&action)) {
      exchange->communicator.efficiency = channels;
      operation.launches = exchange->communicator.sends == SendMode::paired ? 2 : 1;
    } else if (auto* collective = std::get_if<Collective>(&action)) {
      collective->communicator.efficiency = channels;
      operation.launches = 1;
    } else if (auto* forward = std::get_if<Attention>(&action)) {
      forward->call.reserved_sms = static_cast<std::int16_t>(habits_.reserved_sms);
    } else if (auto* backward = std::get_if<AttentionBackward>(&action)) {
      backward->call.reserved_sms = static_cast<std::int16_t>(habits_.reserved_sms);
    }
  }

  Habits habits_;
  LibraryCosts costs_;
  bool follows_transfer_ = false;
  std::array<std::uint32_t, kStreams> issued_{};
  // Added operations move later operations along their stream. This is each stored one's new count.
  std::array<std::vector<std::uint32_t>, kStreams> counts_;
};

}  // namespace

void check_format1_payload(const Settings& settings) {
  const Setting* payload = settings.find("mla_payload");
  if (payload == nullptr || payload->text != "latent") return;
  throw payload->error(
      "format 1 stored the expanded payload's operations in its place; write the schedule again");
}

Declarations format1_declarations(const Job& job) {
  Declarations declarations = declarations_of(job);
  declarations.streams.resize(kFormat1Streams, {"spare"});
  for (StreamSpec& stream : declarations.streams)
    stream.high_priority = job.habits().urgent_transfers;
  return declarations;
}

void upgrade_format1(const Job& job, std::vector<Section>& sections) {
  Upgrade upgrade(job);
  for (Section& section : sections) {
    for (const Operation& operation : std::exchange(section.operations, {})) {
      upgrade.append(operation, section.operations);
    }
  }
}

}  // namespace ringcast
