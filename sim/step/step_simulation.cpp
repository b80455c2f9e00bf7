#include "sim/step/step_simulation.hpp"

#include <numeric>

#include "sim/step/rank_program.hpp"
#include "sim/step/tape_deck.hpp"
#include "sim/support/parallel.hpp"
#include "sim/support/random.hpp"
#include "sim/workload/documents.hpp"

namespace ringcast {
namespace {

// Up to this many passes over blocks, enough steps are run to use every pack equally often.
constexpr Index kEvenDealBudget = 1 << 18;
// Together these keep every count of bytes inside 64 bits.
constexpr double kMostParameters = 0x1p50;
constexpr double kMostValuesOfATensor = 0x1p44;

void check_step_size(const StepJob& job) {
  const Model& model = job.model();
  Index widest = std::max(model.vocabulary, model.hidden);
  for (const Layer& layer : model.layers) {
    for (const Matrix& matrix : layer.weights.matrices)
      widest = std::max(widest, std::max(matrix.inputs, matrix.outputs) * matrix.uses);
  }
  const double rows =
      static_cast<double>(job.main().mask.tokens) * job.main().shape.batch / job.degrees.context;
  if (model.parameters() > kMostParameters) {
    throw InputError("model = {}: has more than the limit of 2^50 parameters", model.name);
  }
  if (rows * static_cast<double>(widest) > kMostValuesOfATensor) {
    throw InputError(
        "tokens = {}: makes a tensor of the model past the limit of 2^44 values on one GPU",
        job.main().mask.tokens);
  }
}

StageOutcome stage_outcome(const StepLayout& layout, int stage, TapeDeck& deck,
                           const Outcome& outcome) {
  const Degrees& degrees = layout.job.degrees;
  const auto working = [](Tape& tape) {
    const TimeSpent& spent = tape.account().spent();
    return spent.total() - spent[Spent::pipeline] - spent[Spent::data_parallel];
  };
  const int first = stage * degrees.stage_gpus();
  Tape* busiest = &deck.tape(first);
  MemoryUse memory;
  for (int rank = first; rank < first + degrees.stage_gpus(); rank += outcome.lanes) {
    Tape& tape = deck.tape(rank);
    if (working(tape) > working(*busiest)) busiest = &tape;
    if (tape.memory().peak().total > memory.total) memory = tape.memory().peak();
  }
  const TimeAccount& account = busiest->account();
  StageOutcome result{layout.stages[stage].layers,
                      account.spent(),
                      memory,
                      busiest->tally().sent,
                      busiest->tally().products,
                      {},
                      account.end(),
                      busiest->launching()};
  // It ends before the step does only if other ranks are still at work.
  result.time[degrees.pipeline > 1 ? Spent::pipeline : Spent::data_parallel] +=
      outcome.time - account.end();
  const std::vector<Turn> turns =
      turns_of(degrees, stage, layout.job.training.micro_batches, layout.job.trains());
  for (std::size_t i = 0; i < account.turns().size(); ++i) {
    const auto [begin, end] = account.turns()[i];
    result.turns.push_back({turns[i], to_seconds(begin), to_seconds(end)});
  }
  return result;
}

SimulatedStep run_step(const StepLayout& layout, const Topology& topology, BlockMemo& memo,
                       const StepWatcher* watcher) {
  const StepJob& job = layout.job;
  const Degrees& degrees = job.degrees;
  // A repeated block is the same on every rank of its group, and with one pack on every replica.
  const int alike = layout.costs == nullptr ? 1
                    : job.packs() == 1      ? degrees.stage_gpus()
                                            : degrees.group_gpus();
  StepPricers pricers(job);
  TapeDeck deck(job, topology, pricers, step_lanes(job, alike), false, [&](Tape& tape) {
    tape.watch(watcher);
    return write_step(layout, tape);
  });
  const Outcome outcome = deck.next_phase();
  memo.events += deck.events();
  SimulatedStep step{outcome.time};
  for (int stage = 0; stage < degrees.pipeline; ++stage)
    step.stages.push_back(stage_outcome(layout, stage, deck, outcome));
  return step;
}

SimulatedStep mean_step(std::vector<SimulatedStep> steps) {
  const double share = 1.0 / static_cast<double>(steps.size());
  SimulatedStep mean{{}, {}, steps.front().stages};
  for (StageOutcome& stage : mean.stages) stage.time = {};
  for (const SimulatedStep& step : steps) {
    mean.time += step.time * share;
    mean.step_seconds.push_back(step.time.count());
    for (std::size_t i = 0; i < mean.stages.size(); ++i) {
      mean.stages[i].time += step.stages[i].time * share;
      if (step.stages[i].memory.total > mean.stages[i].memory.total)
        mean.stages[i].memory = step.stages[i].memory;
    }
  }
  return mean;
}

SimulatedStep mean_over_hashes(StepJob job, const StepOptions& options) {
  const int samples = std::exchange(job.machine.cluster.routing_samples, 1);
  std::vector<SimulatedStep> steps;
  for (; std::ssize(steps) < samples; ++job.machine.routing_sample)
    steps.push_back(simulate_step(job, options));
  const Flops model_flops = steps.front().model_flops;
  SimulatedStep mean = mean_step(std::move(steps));
  mean.model_flops = model_flops;
  return mean;
}

void count_model_work(const StepJob& job, const BlockCosts& costs, SimulatedStep& step) {
  const Model& model = job.model();
  const double micro_batches = 1.0 * job.training.micro_batches * job.degrees.data / job.packs();
  double all_tokens = 0;
  const AttentionLayers& main = job.attention.front();
  for (int pack = 0; pack < job.packs(); ++pack) {
    const std::vector<Index>& documents = main.packs[pack % main.packs.size()].documents;
    const Index tokens = documents.empty() ? main.job.mask.tokens : total_of(documents);
    all_tokens += micro_batches * static_cast<double>(tokens) * main.job.shape.batch;
    for (int index = 0; index < std::ssize(job.attention); ++index) {
      const AttentionLayers& kind = job.attention[index];
      step.model_flops += kind.job.flops(costs.pairs(pack, index), Pass::forward) *
                          (micro_batches * static_cast<double>(kind.layers.size()));
    }
  }
  const double outer = job.trains() ? model.outer.parameters_used() : 0;
  step.model_flops += Flops{2 * all_tokens * (model.layer_parameters_used() + outer)};
  if (job.trains()) step.model_flops = step.model_flops * 3;
}

}  // namespace

StepJob with_bare_kernels(StepJob job) {
  if (job.degrees.context > 1) return job;
  for (AttentionLayers& kind : job.attention) {
    Shape& shape = kind.job.shape;
    shape.heads /= kind.job.split.tensor_parallel;
    shape.kv_heads = std::max(1, shape.kv_heads / kind.job.split.tensor_parallel);
    kind.job.split.tensor_parallel = 1;
  }
  return job;
}

std::vector<std::vector<int>> deal_packs(const StepJob& job) {
  const int packs = job.packs();
  if (packs == 1) return {{0}};
  const Index places = Index{job.training.micro_batches} * job.degrees.data;
  Index steps = packs / std::gcd<Index>(packs, places);
  if (steps * places * job.training.layers > kEvenDealBudget) steps = ceil_div(packs, places);
  std::vector<int> order(packs);
  std::iota(order.begin(), order.end(), 0);
  Random random(packs);
  std::vector<std::vector<int>> deals(steps);
  for (Index place = 0; place < steps * places; ++place) {
    if (place % packs == 0 && job.packs_are_drawn) random.shuffle(order);
    deals[place / places].push_back(order[place % packs]);
  }
  return deals;
}

const StageOutcome& SimulatedStep::busiest() const {
  return *std::ranges::min_element(
      stages, {}, [](const StageOutcome& stage) { return stage.time[Spent::pipeline]; });
}

const StageOutcome& SimulatedStep::fullest() const {
  return *std::ranges::max_element(stages, {},
                                   [](const StageOutcome& stage) { return stage.memory.total; });
}

SimulatedStep simulate_step(const StepJob& whole_job, const StepOptions& options) {
  check_step_size(whole_job);
  if (whole_job.machine.cluster.routing_samples > 1) return mean_over_hashes(whole_job, options);
  const StepJob job = with_bare_kernels(whole_job);
  const ModelBlocks model(job);
  const std::vector<Stage> stages = cut_into_stages(job, model);
  Topologies topologies(job.machine.cluster);
  BlockMemo own_memo(topologies);
  BlockMemo& memo = options.memo != nullptr ? *options.memo : own_memo;
  const Topology& topology = memo.topologies.of(job.machine.gpus);
  const BlockCosts costs(job, model, memo, options.threads);
  std::vector<std::vector<int>> deals = deal_packs(job);
  if (options.watcher != nullptr) deals.resize(1);
  std::vector<SimulatedStep> steps(deals.size());
  parallel_for(deals.size(), options.threads, [&](std::size_t i) {
    std::deque<PackWork> work;
    for (int pack = 0; options.plain && pack < job.packs(); ++pack)
      work.emplace_back(job, model, pack);
    steps[i] = run_step({job, model, stages, deals[i], options.plain ? nullptr : &costs, &work},
                        topology, memo, options.watcher);
  });
  SimulatedStep step = mean_step(std::move(steps));
  count_model_work(whole_job, costs, step);
  return step;
}

}  // namespace ringcast
