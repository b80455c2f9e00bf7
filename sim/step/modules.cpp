#include "sim/step/modules.hpp"

#include <numeric>

namespace ringcast {
namespace {

// While a compiled layer's attention runs backward, traces show this many more tensors of the
// residual's size: a second gradient, and buffers that are kept to be used again.
constexpr int kCompiledSpares = 4;

}  // namespace

Streaming ModuleWriter::stream_over(Index values, StreamingPerValue each) {
  return {each.kind, {values * each.read}, {values * each.written}, each.launches, each.efficiency};
}

Streaming ModuleWriter::addition(Index values) {
  return stream_over(values, {ElementwiseKind::plain, 4, 2});
}

void ModuleWriter::post_and_await(Post transfer, Instructions& pass) {
  pass.emplace_back(transfer);
  pass.emplace_back(Await{transfer.peers});
}

ModuleWriter::ModuleWriter(const StepJob& job, Index rows)
    : job_(job),
      training_(job.training),
      tensor_(job.degrees.tensor),
      sequence_parallel_(job.framework().sequence_parallel),
      rows_(std::max<Index>(rows, 1)),
      own_rows_(sequence_parallel_ ? split(rows_) : rows_) {}

bool ModuleWriter::is_fp8(const Linear& linear) const {
  return linear.may_be_fp8 && training_.precision == Precision::fp8;
}

bool ModuleWriter::hides_tensor_transfers() const {
  return tensor_ > 1 && rows_ >= tensor_ && training_.overlaps.contains(Overlap::tensor);
}

Product ModuleWriter::product(const Linear& linear, Index rows, Index inner, Index columns) const {
  return {{.rows = rows,
           .inner = inner,
           .columns = columns,
           .type = is_fp8(linear) ? DataType::fp8 : DataType::bf16,
           .groups = linear.experts},
          linear.experts > 1};
}

Product ModuleWriter::weight_gradient(const Linear& linear) const {
  Product gradient = product(linear, linear.outputs, linear.rows, linear.inputs);
  if (job_.accumulates_in_product()) {
    gradient.matmul.product_type = job_.gradient_type();
    gradient.matmul.accumulates = true;
  }
  return gradient;
}

Post ModuleWriter::gather(Index width, bool fp8) const {
  // TransformerEngine casts its own tokens first, and gathers them in fp8.
  const Index value = fp8 && job_.framework().regathers_inputs ? 1 : 2;
  return {Peers::tensor, CollectiveKind::all_gather, {split(rows_) * tensor_ * width * value}};
}

Post ModuleWriter::sum(Index width) const {
  return {Peers::tensor,
          sequence_parallel_ ? CollectiveKind::reduce_scatter : CollectiveKind::all_reduce,
          {split(rows_) * tensor_ * width * 2}};
}

Module& ModuleWriter::add(const FusibleKernels& kernels, Index values, ModuleKind kind) {
  Module& module =
      modules_.emplace_back(Module{.kind = kind,
                                   .saved = {values * kernels.saved},
                                   .forward_scratch = {values * kernels.forward_scratch},
                                   .backward_scratch = {values * kernels.backward_scratch}});
  for (const StreamingPerValue each : kernels.forward)
    module.forward.emplace_back(stream_over(values, each));
  for (const StreamingPerValue each : kernels.backward)
    module.backward.emplace_back(stream_over(values, each));
  return module;
}

// The module without its products or its saved input, which depend on how it is split.
Module& ModuleWriter::add_linear(const Linear& linear) {
  const Index rows = linear.rows * linear.experts;
  const Index weights = linear.inputs * linear.outputs * linear.experts;
  const Bytes both_sides{2 * rows * (linear.inputs + linear.outputs)};
  Module& module =
      modules_.emplace_back(Module{.kind = ModuleKind::product,
                                   .forward_scratch = both_sides,
                                   .backward_scratch = both_sides,
                                   .output = {2 * rows * linear.outputs},
                                   .gradients = {job_.accumulates_in_product() ? 0 : 2 * weights}});
  // Resident weights are cast once for the whole step.
  if (job_.framework().weights == WeightStorage::fsdp2) quantize(linear, weights, module.forward);
  return module;
}

// One kernel finds the largest value, and another casts and transposes.
void ModuleWriter::quantize(const Linear& linear, Index values, Instructions& pass) const {
  if (!is_fp8(linear)) return;
  pass.emplace_back(stream_over(values, {ElementwiseKind::quantize, 4, job_.trains() ? 2 : 1, 2}));
}

// One product for each rank's tokens.
Instructions ModuleWriter::pieces_of(Product whole) const {
  const Index rows = whole.matmul.rows;
  Instructions pieces;
  for (int piece = 0; piece < tensor_; ++piece) {
    whole.matmul.rows = (piece + 1) * rows / tensor_ - piece * rows / tensor_;
    pieces.emplace_back(whole);
  }
  return pieces;
}

void ModuleWriter::gather_and_multiply(Post transfer, Product whole, Instructions& pass) const {
  const bool gathers = tensor_ > 1 && sequence_parallel_;
  Instructions products =
      gathers && hides_tensor_transfers() ? pieces_of(whole) : Instructions{whole};
  if (gathers) {
    pass.emplace_back(transfer);
    products.insert(products.end() - 1, Await{Peers::tensor});
  }
  pass.insert(pass.end(), products.begin(), products.end());
}

void ModuleWriter::multiply_and_sum(Product whole, Post transfer, Instructions& pass) const {
  Instructions products = hides_tensor_transfers() ? pieces_of(whole) : Instructions{whole};
  if (tensor_ > 1) {
    products.insert(products.begin() + 1, transfer);
    products.emplace_back(Await{Peers::tensor});
  }
  // The pieces arrive apart, and one kernel adds them up.
  if (hides_tensor_transfers())
    products.emplace_back(
        Streaming{ElementwiseKind::reduction, transfer.size, transfer.size / tensor_});
  pass.insert(pass.end(), products.begin(), products.end());
}

void ModuleWriter::local_linear(const Linear& linear, bool saves_input) {
  Module& module = add_linear(linear);
  const Index rows = linear.rows * linear.experts;
  if (saves_input) {
    module.saved = {rows * linear.inputs * (is_fp8(linear) ? 1 : 2)};
    quantize(linear, rows * linear.inputs, module.forward);
  }
  module.forward.emplace_back(product(linear, linear.rows, linear.inputs, linear.outputs));
  quantize(linear, rows * linear.outputs, module.backward);
  module.backward.emplace_back(product(linear, linear.rows, linear.outputs, linear.inputs));
  // Another matrix has the same input, so their gradients for it are added.
  if (!saves_input) module.backward.emplace_back(addition(rows * linear.inputs));
  module.backward.emplace_back(weight_gradient(linear));
}

void ModuleWriter::column_linear(const Linear& linear) {
  Module& module = add_linear(linear);
  const bool regathers = tensor_ > 1 && sequence_parallel_ && job_.framework().regathers_inputs;
  const Index values = (regathers ? own_rows_ : rows_) * linear.inputs;
  module.saved = {values * (is_fp8(linear) ? 1 : 2)};
  const Post gathering = gather(linear.inputs, is_fp8(linear));
  quantize(linear, values, module.forward);
  gather_and_multiply(gathering, product(linear, rows_, linear.inputs, linear.outputs),
                      module.forward);

  Instructions& pass = module.backward;
  quantize(linear, rows_ * linear.outputs, pass);
  if (regathers) pass.emplace_back(gathering);
  pass.emplace_back(product(linear, rows_, linear.outputs, linear.inputs));
  if (regathers) pass.emplace_back(Await{Peers::tensor});
  // The input's gradient can be summed while the weight's is computed.
  if (regathers || hides_tensor_transfers()) {
    pass.insert(pass.end(), {sum(linear.inputs), weight_gradient(linear), Await{Peers::tensor}});
  } else {
    pass.emplace_back(weight_gradient(linear));
    if (tensor_ > 1) post_and_await(sum(linear.inputs), pass);
  }
}

void ModuleWriter::column_linears(Index inputs, std::vector<Index> outputs) {
  for (Index& width : outputs) width = split(width);
  if (job_.framework().fuses_projections || hides_tensor_transfers())
    outputs = {std::reduce(outputs.begin(), outputs.end())};
  column_linear({rows_, inputs, outputs.front()});
  for (const Index width : std::span(outputs).subspan(1))
    local_linear({rows_, inputs, width}, false);
}

void ModuleWriter::row_linear(const Linear& linear, bool saves_input) {
  Module& module = add_linear(linear);
  const Index values = rows_ * linear.inputs;
  module.saved = {is_fp8(linear) ? values : saves_input ? 2 * values : 0};
  module.output = {2 * own_rows_ * linear.outputs};
  // The gradient of its output is that of the residual, which the block counts.
  if (!job_.model().normalizes_outputs) module.backward_scratch -= module.output;
  quantize(linear, values, module.forward);
  multiply_and_sum(product(linear, rows_, linear.inputs, linear.outputs), sum(linear.outputs),
                   module.forward);
  const Index cast_rows = job_.framework().regathers_inputs ? own_rows_ : rows_;
  quantize(linear, cast_rows * linear.outputs, module.backward);
  gather_and_multiply(gather(linear.outputs, is_fp8(linear)),
                      product(linear, rows_, linear.outputs, linear.inputs), module.backward);
  module.backward.emplace_back(weight_gradient(linear));
}

void ModuleWriter::norm_of(Index values) {
  add(norm_kernels(training_.fuses(Fusible::norm), job_.model().scales_norms_in_fp32), values,
      ModuleKind::norm);
}

void ModuleWriter::residual() {
  const Streaming adding = addition(own_rows_ * job_.model().hidden);
  // Compilation fuses the addition into the next norm, which then reads and writes one more tensor.
  const bool is_fused = training_.is_compiled();
  const Streaming kernel =
      is_fused ? Streaming{adding.kind, adding.written, adding.written} : adding;
  modules_.push_back({.forward = {kernel}, .backward = {kernel}});
}

void ModuleWriter::unsplit(const Matrix& matrix) {
  local_linear({split(rows_) * matrix.uses, matrix.inputs, matrix.outputs, 1, false}, true);
}

void ModuleWriter::mixer(const Layer& layer) {
  std::map<Index, std::vector<Index>> outputs_by_input;
  for (const Matrix& matrix : layer.weights.matrices) {
    if (matrix.role == MatrixRole::into_mixer)
      outputs_by_input[matrix.inputs].push_back(matrix.outputs);
  }
  for (const auto& [inputs, outputs] : outputs_by_input) column_linears(inputs, outputs);
  if (layer.recurrence) {
    add(activation_kernels(true, false), rows_ * split(layer.recurrence->values),
        ModuleKind::other);
  }
  if (layer.attention) {
    const Shape& shape = layer.attention->shape;
    const Index values = rows_ * (split(shape.heads) + split(shape.kv_heads)) * shape.head_dim;
    if (job_.model().normalizes_heads) norm_of(values);
    add(rotary_kernels(training_.fuses(Fusible::rotary)), values, ModuleKind::other);
    const Bytes held = residual_bytes() * (training_.is_compiled() ? kCompiledSpares : 0);
    modules_.push_back({ModuleKind::attention,
                        {Attend::forward},
                        {Hold{MemoryKind::activations, held}, Attend::backward,
                         Hold{MemoryKind::activations, Bytes{} - held}}});
  }
  // Attention saves its own output, so the next product saves only a copy of that. The output lies
  // with its heads first if it was merged, or if the queries were joined from two parts.
  const bool copies = layer.attention && job_.framework().heads_first &&
                      (job_.degrees.context > 1 || layer.attention->latent);
  for (const Matrix& matrix : layer.weights.matrices) {
    if (matrix.role != MatrixRole::out_of_mixer) continue;
    const Index inputs = split(matrix.inputs);
    if (copies)
      modules_.push_back(
          {.forward = {stream_over(rows_ * inputs, {ElementwiseKind::strided, 2, 2})}});
    row_linear({rows_, inputs, matrix.outputs}, copies);
  }
}

FusibleKernels ModuleWriter::activation_of(const FeedForward& block) const {
  FusibleKernels kernels = activation_kernels(training_.fuses(Fusible::activation), block.gated);
  // A compiled layer writes one of the gradients over a tensor that it no longer needs.
  if (training_.is_compiled()) kernels.backward_scratch -= 2;
  return kernels;
}

void ModuleWriter::feed_forward(const FeedForward& block) {
  if (block.experts > 1) return experts(block);
  column_linears(block.inputs, std::vector<Index>(block.gated ? 2 : 1, block.width));
  add(activation_of(block), rows_ * split(block.width), ModuleKind::other);
  row_linear({rows_, split(block.width), block.inputs}, true);
}

void ModuleWriter::embedding() {
  const Model& model = job_.model();
  const Bytes rows{2 * rows_ * model.hidden};
  const Index weights = split(model.vocabulary) * model.hidden;
  Module& module = modules_.emplace_back(Module{
      .forward = {Streaming{ElementwiseKind::routing, rows, rows}}, .forward_scratch = rows});
  if (tensor_ > 1) post_and_await(sum(model.hidden), module.forward);
  if (tensor_ > 1 && sequence_parallel_)
    post_and_await(gather(model.hidden, false), module.backward);
  // The gradient is a whole table of zeros, into which the tokens' rows are summed in fp32.
  module.backward.emplace_back(stream_over(weights, {ElementwiseKind::plain, 0, 2}));
  module.backward.emplace_back(Streaming{ElementwiseKind::routing, rows * 3, rows * 3, 20});
  module.gradients = {2 * weights};
  module.backward_scratch = rows * 3;
  if (job_.accumulates_in_product()) {
    const int sum_bytes = size_of(job_.gradient_type());
    module.backward.emplace_back(
        stream_over(weights, {ElementwiseKind::plain, 2 + sum_bytes, sum_bytes}));
  } else if (model.ties_embeddings && job_.degrees.pipeline == 1) {
    module.backward.emplace_back(addition(weights));
    module.backward_scratch = std::max(module.backward_scratch, module.gradients);
  }
}

void ModuleWriter::logits_and_loss() {
  const Model& model = job_.model();
  const Framework& framework = job_.framework();
  const Index vocabulary = split(model.vocabulary);
  if (!job_.trains()) {
    // A prefill needs only the last token's logits.
    return local_linear({job_.main().shape.batch, model.hidden, vocabulary, 1, false}, true);
  }
  const FusibleKernels loss =
      loss_kernels(training_.fuses(Fusible::loss), framework.splits_vocabulary);
  const Index chunks = std::min<Index>(training_.loss_chunks, rows_);
  const Linear linear{rows_, model.hidden, vocabulary, 1, false};
  column_linear(linear);
  modules_.back().memory = MemoryKind::logits;
  if (chunks > 1) return chunked_loss(linear, loss, chunks);
  Module& module = add(loss, rows_ * vocabulary, ModuleKind::other);
  module.memory = MemoryKind::logits;
  // The largest logit, the target's logit and the sum of exponentials.
  for (int sums = 0; sums < 3 && tensor_ > 1; ++sums)
    post_and_await({Peers::tensor, CollectiveKind::all_reduce, {4 * rows_}}, module.forward);
}

// Each chunk's logits are made, turned into their gradient and used before the next chunk's. So
// only one chunk's exist at a time, and the weight's gradient is summed over the chunks.
void ModuleWriter::chunked_loss(const Linear& linear, const FusibleKernels& loss, Index chunks) {
  Module& module = modules_.back();
  const auto is_product = [](const Instruction& each) {
    return std::holds_alternative<Product>(each);
  };
  std::erase_if(module.forward, is_product);
  std::erase_if(module.backward, is_product);
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    Linear piece = linear;
    piece.rows = (chunk + 1) * rows_ / chunks - chunk * rows_ / chunks;
    module.forward.emplace_back(product(piece, piece.rows, piece.inputs, piece.outputs));
    for (const auto& pass : {loss.forward, loss.backward}) {
      for (const StreamingPerValue each : pass)
        module.forward.emplace_back(stream_over(piece.rows * piece.outputs, each));
    }
    module.forward.emplace_back(product(piece, piece.rows, piece.outputs, piece.inputs));
    module.forward.emplace_back(weight_gradient(piece));
    if (chunk > 0 && !job_.accumulates_in_product())
      module.forward.emplace_back(addition(piece.inputs * piece.outputs));
  }
  const bool is_in_place = job_.framework().chunks_loss_in_place;
  const Index rows = ceil_div(rows_, chunks);
  const Bytes hidden{2 * rows_ * linear.inputs};
  const Bytes in_products = Bytes{2 * rows * (linear.outputs + linear.inputs)} + module.gradients;
  const Bytes in_loss{rows * linear.outputs *
                      (loss.saved + std::max(loss.forward_scratch, loss.backward_scratch))};
  // The norm is done with the block's input, which the block counts until its forward pass ends.
  module.forward_scratch =
      (is_in_place && training_.is_compiled() ? in_products : std::max(in_products, in_loss)) +
      module.gradients + (is_in_place ? Bytes{} : hidden) - residual_bytes();
  module.backward_scratch = hidden;
}

}  // namespace ringcast
