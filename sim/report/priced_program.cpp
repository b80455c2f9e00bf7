#include "sim/report/priced_program.hpp"

#include "sim/replay/fields.hpp"

namespace ringcast {

std::string_view PricedOperation::name() const {
  if (const auto* collective = std::get_if<Collective>(&operation.action)) {
    return name_of(collective->kind);
  }
  return kOperationNames.at(operation.action.index());
}

PricedPrograms::PricedPrograms(const Scenario& scenario, const Schedule& schedule)
    : schedule_(schedule), pricer_(scenario.machine, schedule.declarations()) {}

void PricedPrograms::for_each(int rank, const std::function<void(const PricedOperation&)>& take) {
  Program program(schedule_, rank);
  RankTotals totals;
  Section section;
  Section single;
  Batch batch;
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    std::array<std::uint32_t, kStreams> issued{};
    while (program.next(section)) {
      single.messages = section.messages;
      for (const Operation& operation : section.operations) {
        single.operations.assign(1, operation);
        pricer_.price(rank, single, batch, totals);
        if (!operation.is_on_stream()) continue;
        take({operation,
              section,
              pass,
              {operation.stream, ++issued.at(operation.stream)},
              batch.tasks.back(),
              totals.sent,
              std::max(totals.memory, totals.peak_memory)});
        totals.peak_memory = totals.sent = {};
        batch.clear();
      }
    }
  }
}

std::int64_t PricedPrograms::size_of(int rank) {
  std::int64_t size = 0;
  for_each(rank, [&](const PricedOperation& priced) {
    const auto* exchange = std::get_if<Exchange>(&priced.operation.action);
    size += exchange != nullptr ? std::max<Index>(1, exchange->sends.size()) : 1;
  });
  return std::max<std::int64_t>(size, 1);
}

}  // namespace ringcast
