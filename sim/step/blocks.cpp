#include "sim/step/blocks.hpp"

#include <boost/range/adaptor/reversed.hpp>

#include "sim/step/modules.hpp"

namespace ringcast {
namespace {

Parameters parameters_of(const Weights& weights, const Degrees& degrees) {
  Parameters held;
  for (const Matrix& matrix : weights.matrices) {
    const Index all = matrix.inputs * matrix.outputs * matrix.copies;
    if (matrix.role == MatrixRole::experts && degrees.expert > 1) {
      held.experts += all / degrees.expert;
    } else {
      held.dense += matrix.role == MatrixRole::unsplit ? all : ceil_div(all, degrees.tensor);
    }
  }
  return held;
}

void write_layer(const Model& model, const Layer& layer, ModuleWriter& writer) {
  const auto close_block = [&] {
    if (model.normalizes_outputs) writer.norm();
    writer.residual();
  };
  writer.norm();
  for (const Matrix& matrix : layer.weights.matrices) {
    if (matrix.role == MatrixRole::unsplit && matrix.uses > 0) writer.unsplit(matrix);
  }
  if (layer.attention || layer.recurrence) {
    writer.mixer(layer);
    close_block();
    if (layer.feed_forwards.empty()) return;
    writer.norm();
  }
  for (const FeedForward& block : layer.feed_forwards) writer.feed_forward(block);
  close_block();
}

// What happens to one module between the passes.
struct Checkpointed {
  bool runs_again = false;
  Bytes kept;  // From the forward pass.
};

class BlockAssembler {
 public:
  BlockAssembler(const StepJob& job, const BlockKind& kind, ModuleWriter& writer)
      : job_(job),
        kind_(kind),
        modules_(writer.take()),
        residual_(writer.residual_bytes()),
        recompute_(kind.role == BlockRole::layer ? job.training.recompute : Recompute::none),
        keeps_input_(recompute_ != Recompute::none &&
                     (recompute_ != Recompute::selective ||
                      job.framework().selective == Selective::alternate_products)) {}

  Block assemble() && {
    // A fused norm saves its input, which is then the checkpoint itself.
    if (keeps_input_ && job_.training.fuses(Fusible::norm)) modules_.front().saved = {};
    choose_checkpoints();
    write_forward();
    if (job_.trains()) write_backward();
    if (job_.training.overlaps.contains(Overlap::expert) && job_.training.micro_batches > 1) {
      hide_all_to_alls(block_.forward);
      hide_all_to_alls(block_.backward);
    }
    return std::move(block_);
  }

 private:
  void choose_checkpoints() {
    int products = 0;
    for (std::size_t i = 0; i < modules_.size(); ++i) {
      const Module& module = modules_[i];
      Checkpointed& fate = fates_.emplace_back(Checkpointed{keeps_input_});
      if (!keeps_input_) {
        fate.kept = job_.trains() ? module.saved : Bytes{};
        // A product saves its input, unless the module that makes it runs again.
        if (i > 0 && fates_[i - 1].runs_again && module.kind == ModuleKind::product) fate.kept = {};
        fate.runs_again =
            recompute_ == Recompute::selective &&
            (module.kind == ModuleKind::norm || module.kind == ModuleKind::expert_activation);
      } else if (module.kind == ModuleKind::attention) {
        fate.runs_again = recompute_ == Recompute::full;
      } else if (module.kind == ModuleKind::product && recompute_ == Recompute::selective &&
                 products++ % 2 == 0) {
        fate = {false, module.output};
      }
    }
    if (!keeps_input_ || !job_.framework().stops_recompute_early) return;
    if (job_.training.is_compiled() && job_.framework().checkpoints_compiled_layers) return;
    // PyTorch stops once it has the last saved tensor, which is the input of the last module to
    // save.
    for (std::size_t i = modules_.size(); i-- > 0;) {
      fates_[i].runs_again = false;
      if (modules_[i].saved.value > 0) break;
    }
  }

  static void append(Instructions& pass, const Instructions& more) {
    pass.insert(pass.end(), more.begin(), more.end());
  }

  static void hold(Instructions& pass, Bytes size, MemoryKind kind = MemoryKind::activations) {
    if (size.value != 0) pass.emplace_back(Hold{kind, size});
  }

  static void free(Instructions& pass, Bytes size, MemoryKind kind = MemoryKind::activations) {
    hold(pass, Bytes{} - size, kind);
  }

  void write_forward() {
    Instructions& pass = block_.forward;
    hold(pass, residual_);
    for (std::size_t i = 0; i < modules_.size(); ++i) {
      const Module& module = modules_[i];
      append(pass, module.forward);
      pass.emplace_back(Touch{module.memory, module.saved + module.forward_scratch});
      hold(pass, fates_[i].kept, module.memory);
      if (module.kind != ModuleKind::attention) continue;
      if (!job_.trains() || fates_[i].runs_again) {
        pass.emplace_back(Attend::drop);
      } else if (keeps_input_) {
        pass.emplace_back(Attend::keep_output);
      }
      if (!job_.trains() && job_.model().causal) hold(pass, cache_bytes(), MemoryKind::kv_cache);
    }
    if (!keeps_input_) free(pass, residual_);
  }

  void write_backward() {
    Instructions& pass = block_.backward;
    // The loss has no gradient coming in.
    const Bytes incoming = kind_.role == BlockRole::logits ? Bytes{} : residual_;
    hold(pass, incoming);
    for (std::size_t i = 0; i < modules_.size(); ++i) {
      const Module& module = modules_[i];
      if (fates_[i].runs_again) append(pass, module.forward);
      if (module.kind == ModuleKind::attention && keeps_input_ && !fates_[i].runs_again)
        pass.emplace_back(Attend::restore);
      hold(pass, module.saved - fates_[i].kept, module.memory);
    }
    Bytes gradients{job_.accumulates_in_product() ? 0 : 2 * kind_.parameters.total()};
    for (const Module& module : boost::adaptors::reverse(modules_)) {
      append(pass, module.backward);
      hold(pass, module.gradients, MemoryKind::gradients);
      gradients -= module.gradients;
      pass.emplace_back(Touch{module.memory, module.backward_scratch});
      free(pass, module.saved, module.memory);
    }
    free(pass, incoming + (keeps_input_ ? residual_ : Bytes{}));
    // Settles what no module made, and what one made but added to another's.
    hold(pass, gradients, MemoryKind::gradients);
  }

  // This rank's share of the keys and values that a layer leaves for decoding.
  [[nodiscard]] Bytes cache_bytes() const {
    const Job& job = job_.attention[kind_.attention].job;
    const LayerAttention& attention = *kind_.layer->attention;
    const Index keys = attention.reach == Reach::window || attention.reach == Reach::chunked
                           ? std::min(job.mask.kv_tokens, attention.span + 1)
                           : job.mask.kv_tokens;
    const Shape& shape = job.shape;
    const Index values = attention.latent ? attention.latent->rank + attention.latent->rope_dim
                                          : ceil_div(shape.kv_heads, job.split.tensor_parallel) *
                                                (shape.head_dim + shape.v_head_dim);
    return {2 * ceil_div(keys, job_.degrees.context) * shape.batch * values};
  }

  // The framework runs another micro-batch's kernels beside each all-to-all. That takes as long as
  // running this micro-batch's all-to-alls beside its own kernels.
  static void hide_all_to_alls(Instructions& pass) {
    const auto is_posted = [](const Instruction& each) {
      const auto* post = std::get_if<Post>(&each);
      return post != nullptr && post->peers == Peers::expert;
    };
    const auto waits = std::erase_if(pass, [](const Instruction& each) {
      const auto* await = std::get_if<Await>(&each);
      return await != nullptr && await->peers == Peers::expert;
    });
    std::stable_partition(pass.begin(), pass.end(), is_posted);
    if (waits > 0) pass.emplace_back(Await{Peers::expert});
  }

  const StepJob& job_;
  const BlockKind& kind_;
  std::vector<Module> modules_;
  Bytes residual_;
  Recompute recompute_;
  bool keeps_input_;  // Whether the layer is checkpointed, and so starts again from its input.
  std::vector<Checkpointed> fates_;
  Block block_;
};

}  // namespace

ModelBlocks::ModelBlocks(const StepJob& job) {
  const Model& model = job.model();
  const Index table = ceil_div(model.vocabulary, job.degrees.tensor) * model.hidden;
  const Index tables = model.vocabulary * model.hidden * (model.ties_embeddings ? 1 : 2);
  // On two stages, tied weights are held twice.
  const bool shares_table = model.ties_embeddings && job.degrees.pipeline == 1;
  const Index other = parameters_of(model.outer, job.degrees).dense - tables;
  kinds = {{BlockRole::embedding, {other + (shares_table ? 0 : table)}},
           {BlockRole::logits, {table}}};

  std::vector<int> attention_of(model.layers.size(), -1);
  for (int index = 0; index < std::ssize(job.attention); ++index) {
    for (const int layer : job.attention[index].layers) attention_of[layer] = index;
  }
  for (std::size_t index = 0; index < model.layers.size(); ++index) {
    const Layer& layer = model.layers[index];
    auto kind = std::ranges::find_if(kinds, [&](const BlockKind& known) {
      return known.layer != nullptr && known.attention == attention_of[index] &&
             *known.layer == layer;
    });
    if (kind == kinds.end()) {
      kind = kinds.insert(kind, {BlockRole::layer, parameters_of(layer.weights, job.degrees),
                                 &layer, attention_of[index]});
    }
    kind_of_layer.push_back(static_cast<int>(kind - kinds.begin()));
  }
}

Block write_block(const StepJob& job, const BlockKind& kind, Index rows) {
  ModuleWriter writer(job, rows);
  if (kind.role == BlockRole::layer) {
    write_layer(job.model(), *kind.layer, writer);
  } else if (job.model().vocabulary > 0 && kind.role == BlockRole::embedding) {
    writer.embedding();
  } else if (job.model().vocabulary > 0) {
    writer.norm();
    writer.logits_and_loss();
  }
  return BlockAssembler(job, kind, writer).assemble();
}

BlockKey block_key(const StepJob& job, const BlockKind& kind) {
  const Training& training = job.training;
  const bool is_layer = kind.role == BlockRole::layer;
  const bool routes = kind.parameters.experts > 0;
  return {
      job.degrees.tensor,
      job.degrees.context > 1 ? 1 : 0,
      routes ? job.degrees.expert : 1,
      routes ? static_cast<int>(training.dispatch) : 0,
      routes && training.overlaps.contains(Overlap::expert) && training.micro_batches > 1 ? 1 : 0,
      training.overlaps.contains(Overlap::tensor) ? 1 : 0,
      training.compile ? 1 : 0,
      job.accumulates_in_product() ? size_of(job.gradient_type()) : 0,
      is_layer                         ? static_cast<int>(training.recompute)
      : kind.role == BlockRole::logits ? training.loss_chunks
                                       : 0,
      !is_layer && job.model().ties_embeddings && job.degrees.pipeline == 1 ? 1 : 0};
}

Bytes hidden_bytes(const StepJob& job, Index rows) {
  return ModuleWriter(job, rows).residual_bytes();
}

}  // namespace ringcast
