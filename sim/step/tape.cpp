#include "sim/step/tape.hpp"

namespace ringcast {
namespace {

// A task holds its host's time in 32 bits, which is about two seconds.
constexpr Seconds kMostHostTimeOfATask{1};
constexpr Seconds kLongestTask{1e9};

std::int32_t host_ticks(Seconds time) {
  return static_cast<std::int32_t>(to_ticks(std::min(time, 2 * kMostHostTimeOfATask)));
}

}  // namespace

FrameworkCosts FrameworkCosts::read(const Profile& profile, const Framework& framework) {
  const auto value = [&](std::string_view name) {
    return profile.at(fmt::format("step.{}.{}", framework.profile_name, name)).value;
  };
  return {microseconds(value("host_us")), microseconds(value("routing_us")),
          value("matmul_efficiency"), value("elementwise_efficiency"),
          value("attention_efficiency")};
}

StepPricers::StepPricers(const StepJob& job)
    : costs_(FrameworkCosts::read(*job.machine.profile, job.framework())) {
  declarations_.push_back({std::vector(kStreams, StreamSpec{{}, true}), {{}}, costs_.launch_time});
  for (const AttentionLayers& kind : job.attention)
    declarations_.push_back(declarations_of(kind.job));
  for (const Declarations& declarations : declarations_)
    pricers_.emplace_back(job.machine, declarations);
}

Demands& Demands::operator+=(const Demands& other) {
  host += other.host;
  boost += other.boost;
  on_sms += other.on_sms;
  on_memory += other.on_memory;
  return *this;
}

Tape::Tape(const StepJob& job, StepPricers& pricers, int rank, bool host_is_ahead)
    : job_(job),
      pricers_(pricers),
      rank_(rank),
      host_is_ahead_(host_is_ahead),
      has_graphs_(job.training.compile && job.framework().compilation == Compilation::graphs),
      builder_(rank % job.main().split.gpus()) {
  builder_.write_to(section_);
}

void Tape::begin_turn(int turn) {
  write_repeated();
  turn_ = turn;
}

void Tape::begin_phase() {
  builder_.end_phase();
  tally_ = {};
  account_ = {};
  demands_ = {};
}

bool Tape::take(Batch& batch) {
  write_repeated();
  std::swap(batch, batch_);
  for (const Task& task : batch.tasks) launching_ += task.host;
  return !batch.tasks.empty();
}

std::int64_t Tape::walk_phase(Sections& program) {
  std::int64_t events = 0;
  Batch batch;
  for (bool is_over = false; !is_over; batch.clear()) {
    is_over = program.resume() == Pause::phase;
    take(batch);
    events += std::ssize(batch.tasks) + std::ssize(batch.sends);
  }
  return events;
}

void Tape::end(const Span& span) {
  account_.add(span);
  if (watcher_ != nullptr) watcher_->ended(span);
}

// Its operations hold the latest places on their streams, and the last tasks of the batch.
void Tape::show_priced_section() {
  std::array<std::uint32_t, kStreams> places{};
  for (Stream stream = 0; stream < kStreams; ++stream)
    places[stream] = builder_.ticket_of(stream).count;
  auto task = batch_.tasks.end();
  for (const Operation& operation : section_.operations) {
    if (!operation.is_on_stream()) continue;
    --places[operation.stream];
    --task;
  }
  for (const Operation& operation : section_.operations) {
    if (!operation.is_on_stream()) continue;
    watcher_->issued(rank_, {operation.stream, ++places[operation.stream]}, operation, section_,
                     *task++);
  }
}

Task& Tape::price(Spent as) {
  RankTotals totals;
  pricers_.dense().price(rank_, section_, batch_, totals);
  if (watcher_ != nullptr) show_priced_section();
  section_.operations.clear();
  section_.messages.clear();
  tally_.sent[as] += totals.sent;
  if (batch_.tasks.back().stream == kMainStream) account_.expect(as, turn_);
  return batch_.tasks.back();
}

void Tape::finish(Task& task, double efficiency, bool is_in_graph) {
  if (is_in_graph) task.host = 0;
  task.run_at(efficiency);
  const Seconds time = to_seconds(task.duration);
  demands_ += {to_seconds(task.host), to_seconds(std::max<Tick>(task.boost, 0)),
               time * task.sm_share, time * task.memory_share};
  // The engine starts tasks in the order of their launch, so no two may be launched at once.
  if (host_is_ahead_ || task.host == 0) task.host = 1;
}

void Tape::run(const Streaming& kernel, Spent as) {
  write_repeated();
  builder_.launch(Elementwise{kernel.kind, kernel.read, kernel.written});
  section_.operations.back().launches = static_cast<std::uint8_t>(kernel.launches);
  section_.operations.back().efficiency = kernel.efficiency;
  finish(price(as), pricers_.costs().elementwise_efficiency, has_graphs_);
}

void Tape::carry_out(const Product& product) {
  builder_.launch(product.matmul);
  tally_.products += product.matmul.flops();
  Task& task = price(Spent::matmul);
  const int launches = job_.framework().groups_experts ? 1 : product.matmul.groups;
  task.host = host_ticks(pricers_.costs().launch_time * launches);
  finish(task, pricers_.costs().matmul_efficiency, has_graphs_ && !product.is_routed);
}

void Tape::carry_out(const ReadRouting& /*reading*/) {
  builder_.launch(Delay{pricers_.costs().routing_time});
  finish(price(Spent::host), 1, false);
}

void Tape::carry_out(const Post& post) {
  if (post.peers == Peers::tensor) {
    this->post(kTensorStream, post.kind, job_.degrees.tensor_group(rank_), post.size,
               Spent::tensor_parallel);
  } else {
    this->post(kExpertStream, post.kind, job_.degrees.expert_group(rank_), post.size,
               Spent::expert_parallel);
  }
}

void Tape::carry_out(const Await& await) {
  const bool is_tensor = await.peers == Peers::tensor;
  wait(builder_.ticket_of(is_tensor ? kTensorStream : kExpertStream),
       is_tensor ? Spent::tensor_parallel : Spent::expert_parallel);
}

Ticket Tape::post(Stream stream, CollectiveKind kind, Group ranks, Bytes size, Spent as) {
  write_repeated();
  const bool is_fused = stream == kExpertStream && job_.training.dispatch == ExpertDispatch::fused;
  const Region whole{.size = size};
  const Ticket ticket =
      builder_.launch(Collective{kind,
                                 DataType::bf16,
                                 {ranks, is_fused ? SendMode::native : SendMode::grouped},
                                 whole,
                                 whole},
                      stream, builder_.ticket_of(kMainStream));
  finish(price(as), 1, has_graphs_ && stream == kTensorStream);
  return ticket;
}

Ticket Tape::trade(Stream stream, Group ranks, int peer, Bytes size, bool sends) {
  write_repeated();
  section_.messages.push_back({peer, {.size = size}});
  const Range message{0, 1};
  const Ticket ticket =
      builder_.launch(Exchange{{ranks}, sends ? message : Range{}, sends ? Range{} : message},
                      stream, builder_.ticket_of(kMainStream));
  Task& task = price(Spent::pipeline);
  // It may be posted long before its peer's, and then moves nothing. The few SMs that it takes
  // while it does move data are left out.
  task.sms = task.send_sms = 0;
  task.memory_share = 0;
  finish(task, 1, false);
  return ticket;
}

// To the engine, this is a message from the rank to itself that takes that long.
Ticket Tape::occupy(Stream stream, Seconds time) {
  constexpr float kRate = 1e9F;
  write_repeated();
  const Bytes size{to_ticks(std::min(time, kLongestTask))};
  const Ticket after = builder_.ticket_of(kMainStream);
  const Ticket ticket = builder_.launch(Wait{}, stream, after);
  section_.operations.clear();
  batch_.tasks.push_back({.kind = TaskKind::exchange,
                          .stream = stream,
                          .activity = Activity::transfer,
                          .after = after,
                          .sends = 1,
                          .receives = 1});
  batch_.sends.push_back({rank_, rank_, size, kRate});
  batch_.receives.push_back({rank_, size});
  return ticket;
}

Ticket Tape::copy_over_pcie(Bytes size, Stream stream) {
  tally_.sent[Spent::offload] += size;
  return occupy(stream,
                size / Bandwidth{job_.machine.profile->at("gpu.host_copy_gbps").value * 1e9});
}

void Tape::keep_host_busy(Seconds time) {
  write_repeated();
  builder_.launch(Wait{});
  Task& task = price(Spent::host);
  task.host = host_ticks(time);
  finish(task, 1, false);
}

void Tape::wait(Ticket ticket, Spent as) {
  if (ticket.count == 0) return;
  write_repeated();
  builder_.wait(ticket);
  price(as);
}

void Tape::repeat(const TimeSpent& time, const Demands& demands, const Tally& tally) {
  tally_.append(tally);
  if (time.total() == Seconds{}) return;
  if (repeated_demands_.host + demands.host > kMostHostTimeOfATask) write_repeated();
  repeated_time_ += time;
  repeated_demands_ += demands;
  has_repeated_ = true;
}

void Tape::write_repeated() {
  if (!std::exchange(has_repeated_, false)) return;
  const TimeSpent parts = std::exchange(repeated_time_, {});
  const Demands demands = std::exchange(repeated_demands_, {});
  // The time was taken on this GPU, whose speed the engine would apply a second time.
  const Seconds time = std::min(parts.total() * job_.machine.cluster.speed_of(rank_), kLongestTask);
  builder_.launch(Wait{});
  section_.operations.clear();
  batch_.tasks.push_back({.kind = TaskKind::kernel,
                          .host = host_ticks(demands.host),
                          .duration = to_ticks(time),
                          .boost = to_ticks(std::min(demands.boost, time / 2)),
                          .sm_share = static_cast<float>(demands.on_sms / time),
                          .memory_share = static_cast<float>(demands.on_memory / time)});
  account_.expect(parts, turn_);
}

Sections Tape::run(const Instructions& instructions, AttentionRun& attention) {
  write_repeated();
  for (const Instruction& instruction : instructions) {
    const auto* step = std::get_if<Attend>(&instruction);
    if (step == nullptr) {
      std::visit([this](const auto& each) { carry_out(each); }, instruction);
      continue;
    }
    if (*step == Attend::forward) attention.program.emplace(attention.schedule->write(builder_));
    if (*step <= Attend::backward) co_yield attend(attention);
    settle_memory(*step, attention);
  }
}

void Tape::settle_memory(Attend step, AttentionRun& attention) {
  const Bytes inputs = attention.held - attention.output;
  if (step == Attend::keep_output) memory().free(MemoryKind::activations, inputs);
  if (step == Attend::restore) memory().hold(MemoryKind::activations, inputs);
  if (step != Attend::backward && step != Attend::drop) return;
  memory().free(MemoryKind::activations, std::exchange(attention.held, {}));
  attention.program.reset();
}

// Runs the attention program's next phase. All its streams start and end with the compute stream.
Sections Tape::attend(AttentionRun& attention) {
  std::array<std::uint32_t, kTensorStream> before{};
  if (job_.degrees.context > 1) {
    builder_.launch(Wait{}, kSecondStream, builder_.ticket_of(kMainStream));
    Task& entry = price(Spent::attention);
    entry.host = host_ticks(attention.schedule->declarations().entry_time);
    finish(entry, 1, has_graphs_);
  }
  for (Stream stream = 0; stream < kTensorStream; ++stream)
    before[stream] = builder_.ticket_of(stream).count;
  while (attention.program->resume() == Pause::section) {
    price_attention(attention);
    co_yield Pause::section;
  }
  price_attention(attention);
  builder_.use_stream(kMainStream);
  for (Stream stream = kSecondStream; stream < kTensorStream; ++stream) {
    const Ticket last = builder_.ticket_of(stream);
    if (last.count != before[stream]) wait(last, Spent::context_parallel);
  }
}

void Tape::price_attention(AttentionRun& attention) {
  // The schedule numbers the ranks of its context group from 0.
  const int first = rank_ - builder_.rank();
  for (Message& message : section_.messages) message.peer += first;
  for (Operation& operation : section_.operations) {
    if (auto* exchange = std::get_if<Exchange>(&operation.action)) {
      exchange->communicator.ranks.first += first;
    } else if (auto* collective = std::get_if<Collective>(&operation.action)) {
      collective->communicator.ranks.first += first;
    } else if (const auto* bind = std::get_if<Bind>(&operation.action);
               bind != nullptr && bind->role == Role::out) {
      // With one fp32 log-sum-exp for each head.
      attention.output = bind->view.bytes() + bind->view.bytes() * 2 / bind->view.dim;
    }
  }
  const std::size_t known = batch_.tasks.size();
  RankTotals totals;
  pricers_.attention(attention.kind).price(rank_, section_, batch_, totals);
  if (watcher_ != nullptr) show_priced_section();
  section_.operations.clear();
  section_.messages.clear();
  memory().touch(MemoryKind::activations, totals.peak_memory);
  memory().hold(MemoryKind::activations, totals.memory);
  attention.held += totals.memory;
  tally_.sent[Spent::context_parallel] += totals.sent;
  for (Task& task : std::span(batch_.tasks).subspan(known)) {
    finish(task, pricers_.costs().attention_efficiency, has_graphs_);
    if (task.stream != kMainStream) continue;
    account_.expect(task.kind == TaskKind::kernel ? Spent::attention : Spent::context_parallel,
                    turn_);
  }
}

}  // namespace ringcast
