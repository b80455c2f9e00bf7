#include "sim/step/rank_program.hpp"

namespace ringcast {
namespace {

class RankProgram {
 public:
  RankProgram(const StepLayout& layout, Tape& tape)
      : layout_(layout),
        job_(layout.job),
        degrees_(job_.degrees),
        tape_(tape),
        stage_index_(degrees_.stage_of(tape.rank())),
        replica_(degrees_.replica_of(tape.rank())),
        stage_(layout.stages[stage_index_]),
        replicas_(job_, layout.model, stage_, tape) {}

  // Without interleaving, a stage waits for both its send and its next receive, as Megatron's does.
  // With it, the next receive is posted a turn ahead, and nothing waits for a send.
  Sections write() {
    const std::vector<Turn> turns =
        turns_of(degrees_, stage_index_, job_.training.micro_batches, job_.trains());
    const bool is_interleaved = degrees_.chunks > 1;
    replicas_.begin_step();
    Ticket arriving = receive(turns.front());
    for (int index = 0; index < std::ssize(turns); ++index) {
      const auto receive_next = [&] {
        return index + 1 < std::ssize(turns) ? receive(turns[index + 1]) : Ticket{};
      };
      tape_.wait(arriving, Spent::pipeline);
      if (is_interleaved) arriving = receive_next();
      tape_.begin_turn(index);
      co_yield take(turns[index]);
      tape_.begin_turn(-1);
      const Ticket leaving = send(turns[index]);
      if (!is_interleaved) {
        arriving = receive_next();
        tape_.wait(leaving, Spent::pipeline);
      }
      co_yield Pause::section;
    }
    replicas_.end_step();
  }

 private:
  [[nodiscard]] int pack_of(const Turn& turn) const {
    return layout_.pack_of(turn.micro_batch, replica_);
  }

  [[nodiscard]] Index rows_of(const Turn& turn) const {
    const int pack = pack_of(turn);
    return layout_.costs != nullptr ? layout_.costs->rows(pack)
                                    : (*layout_.work)[pack].rows(tape_.rank());
  }

  Ticket send(const Turn& turn) { return trade(turn, turn.pass == Pass::forward ? 1 : -1, true); }
  Ticket receive(const Turn& turn) {
    return trade(turn, turn.pass == Pass::forward ? -1 : 1, false);
  }

  // With the stage that has the next piece of the model, or the one before.
  Ticket trade(const Turn& turn, int direction, bool sends) {
    const int stages = degrees_.pipeline;
    const int piece = turn.chunk * stages + stage_index_;
    const int other = piece + direction;
    if (other < 0 || other == stages * degrees_.chunks) return {};
    const int link = std::min(piece, other) % stages;
    const int colour = link == stages - 1 ? 2 : link % 2;
    const Group column{tape_.rank() % degrees_.stage_gpus(), degrees_.stage_gpus(), stages};
    return tape_.trade(
        static_cast<Stream>(kFirstPipelineStream + colour + (turn.pass == Pass::forward ? 0 : 3)),
        column, column.rank(other % stages), hidden_bytes(job_, rows_of(turn)), sends);
  }

  // The index'th of a range, counted from its end in a backward pass.
  static int in_order(Range range, Index index, const Turn& turn) {
    return static_cast<int>(turn.pass == Pass::forward ? range.begin + index
                                                       : range.end - 1 - index);
  }

  Sections take(const Turn& turn) {
    const Range buckets = stage_.chunks[turn.chunk];
    for (Index i = 0; i < buckets.size(); ++i) {
      const int bucket = in_order(buckets, i, turn);
      const Range blocks = stage_.buckets[bucket].blocks;
      replicas_.before(bucket, turn);
      for (Index j = 0; j < blocks.size(); ++j) {
        const int block = in_order(blocks, j, turn);
        if (turn.pass == Pass::backward) fetch_checkpoint(block, turn);
        const Bytes spent = spent_checkpoint(block, turn);
        tape_.memory().free(MemoryKind::activations, spent);
        if (layout_.costs != nullptr) {
          repeat(stage_.blocks[block], turn);
        } else {
          co_yield write_out(block, turn);
        }
        tape_.memory().hold(MemoryKind::activations, spent);
        if (turn.pass == Pass::forward) store_checkpoint(block, turn);
      }
      replicas_.after(bucket, turn);
    }
    replicas_.end_turn(turn);
  }

  Sections write_out(int block, const Turn& turn) {
    const int kind = stage_.blocks[block];
    PackWork& work = (*layout_.work)[pack_of(turn)];
    const auto run =
        attention_.try_emplace({turn.micro_batch, block}, work.attention_of(kind)).first;
    co_yield tape_.run(work.block(kind, tape_.rank()).pass(turn.pass), run->second);
    if (!run->second.program) attention_.erase(run);
    co_yield Pause::section;
  }

  void repeat(int kind, const Turn& turn) {
    const BlockCosts& costs = *layout_.costs;
    const bool contended =
        costs.contends(kind) && Replicas::run_beside(job_, turn.pass, turn.micro_batch);
    const int group = tape_.rank() / degrees_.group_gpus();
    const BlockCost& cost = costs.of(pack_of(turn), kind, turn.pass, contended, group);
    TimeSpent time = cost.time;
    if (layout_.packs.size() > 1 && layout_.model.kinds[kind].parameters.experts > 0) {
      // The experts' all-to-alls wait for the slowest pack among their ranks.
      const Group experts = degrees_.expert_group(tape_.rank());
      Seconds slowest{};
      for (int other = degrees_.replica_of(experts.first);
           other <= degrees_.replica_of(experts.last()); ++other) {
        const int pack = layout_.pack_of(turn.micro_batch, other);
        slowest = std::max(slowest, costs.of(pack, kind, turn.pass, contended, group).time.total());
      }
      time[Spent::expert_parallel] += slowest - cost.time.total();
    }
    if (cost.replicas_delay > Seconds{}) replicas_.fall_behind(cost.replicas_delay);
    tape_.repeat(time, cost.demands, cost.tally);
  }

  [[nodiscard]] bool is_offloaded(int block) const {
    return job_.training.offloads.contains(Offload::checkpoints) &&
           layout_.model.kinds[stage_.blocks[block]].role == BlockRole::layer;
  }

  // A checkpoint leaves while the next layer runs, unless the framework waits for it.
  void store_checkpoint(int block, const Turn& turn) {
    if (!job_.training.offloads.contains(Offload::checkpoints)) return;
    settle_checkpoint();
    if (!is_offloaded(block)) return;
    leaving_ = hidden_bytes(job_, rows_of(turn));
    copying_ = tape_.copy_over_pcie(leaving_);
    if (job_.framework().waits_for_checkpoints) settle_checkpoint();
  }

  void settle_checkpoint() {
    tape_.wait(std::exchange(copying_, {}), Spent::offload);
    tape_.memory().free(MemoryKind::activations, std::exchange(leaving_, {}));
  }

  // Likewise, it comes back while the layer after it runs backward.
  void fetch_checkpoint(int block, const Turn& turn) {
    if (!is_offloaded(block)) return;
    const auto fetch = [&] {
      const Bytes size = hidden_bytes(job_, rows_of(turn));
      tape_.memory().hold(MemoryKind::activations, size);
      copying_ = tape_.copy_over_pcie(size);
    };
    if (!std::exchange(is_fetching_, false)) {
      settle_checkpoint();
      fetch();
    }
    settle_checkpoint();
    const Index first = stage_.buckets[stage_.chunks[turn.chunk].begin].blocks.begin;
    is_fetching_ =
        !job_.framework().waits_for_checkpoints && block > first && is_offloaded(block - 1);
    if (is_fetching_) fetch();
  }

  // A block counts its checkpoint to its end. But a fetched one goes as soon as an eager norm has
  // made its own copy.
  [[nodiscard]] Bytes spent_checkpoint(int block, const Turn& turn) const {
    const bool is_spent =
        turn.pass == Pass::backward && is_offloaded(block) && !job_.training.fuses(Fusible::norm);
    return is_spent ? hidden_bytes(job_, rows_of(turn)) : Bytes{};
  }

  const StepLayout& layout_;
  const StepJob& job_;
  const Degrees& degrees_;
  Tape& tape_;
  int stage_index_;
  int replica_;
  const Stage& stage_;
  Replicas replicas_;
  std::map<std::pair<int, int>, AttentionRun> attention_;  // By micro-batch and block.
  Ticket copying_;
  Bytes leaving_;
  bool is_fetching_ = false;
};

}  // namespace

Sections write_step(const StepLayout& layout, Tape& tape) {
  RankProgram program(layout, tape);
  co_yield program.write();
}

}  // namespace ringcast
