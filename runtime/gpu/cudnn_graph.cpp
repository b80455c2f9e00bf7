#include "runtime/gpu/cudnn_graph.hpp"

#include <cudnn_frontend.h>

#include <cmath>

namespace ringcast::runtime {
namespace {

namespace fe = cudnn_frontend;
using Node = std::shared_ptr<fe::graph::Tensor_attributes>;
using Sizes = std::vector<std::int64_t>;

std::int64_t uid_of(Port port) { return static_cast<std::int64_t>(port) + 1; }

void require_support(fe::error_t status) {
  if (status.is_bad()) throw UnsupportedGraph(status.get_message());
}

class GraphWriter {
 public:
  GraphWriter(fe::graph::Graph& graph, const GraphShape& shape) : graph_(graph), shape_(shape) {
    if (!shape.ragged) return;
    for (std::size_t i = 0; i < offsets_.size(); ++i) {
      const auto port = static_cast<Port>(static_cast<std::size_t>(Port::q_offsets) + i);
      offsets_.at(i) = list(port, shape.sequences + 1, fe::DataType_t::INT64);
    }
  }

  void forward() {
    auto attributes = masked(fe::graph::SDPA_attributes().set_generate_stats(true));
    auto [out, stats] = graph_.sdpa(input(Port::q), input(Port::k), input(Port::v), attributes);
    describe(out->set_output(true), Port::out, Port::out);
    describe(stats->set_output(true), Port::stats, Port::stats);
  }

  void backward() {
    auto attributes = masked(fe::graph::SDPA_backward_attributes());
    if (shape_.ragged) {
      attributes.set_max_total_seq_len_q(shape_.query_extent);
      attributes.set_max_total_seq_len_kv(shape_.key_extent);
    }
    auto [dq, dk, dv] =
        graph_.sdpa_backward(input(Port::q), input(Port::k), input(Port::v), input(Port::out),
                             input(Port::dout, Port::out), input(Port::stats), attributes);
    describe(dq->set_output(true), Port::dq, Port::q);
    describe(dk->set_output(true), Port::dk, Port::k);
    describe(dv->set_output(true), Port::dv, Port::v);
  }

 private:
  template <class Attributes>
  Attributes masked(Attributes attributes) {
    attributes.set_attn_scale(1 / std::sqrt(static_cast<float>(shape_.head_dim)));
    attributes.set_diagonal_alignment(shape_.from_end ? fe::DiagonalAlignment_t::BOTTOM_RIGHT
                                                      : fe::DiagonalAlignment_t::TOP_LEFT);
    // cuDNN's left bound counts the diagonal itself.
    if (shape_.before) attributes.set_diagonal_band_left_bound(*shape_.before + 1);
    if (shape_.after) attributes.set_diagonal_band_right_bound(*shape_.after);
    if (shape_.ragged) {
      attributes.set_padding_mask(true)
          .set_seq_len_q(list(Port::query_lengths, shape_.sequences, fe::DataType_t::INT32))
          .set_seq_len_kv(list(Port::key_lengths, shape_.sequences, fe::DataType_t::INT32));
    }
    return attributes;
  }

  Node list(Port port, std::int64_t length, fe::DataType_t type) {
    return graph_.tensor(fe::graph::Tensor_attributes()
                             .set_uid(uid_of(port))
                             .set_dim({length, 1, 1, 1})
                             .set_stride({1, 1, 1, 1})
                             .set_data_type(type));
  }

  Node input(Port port) { return input(port, port); }
  Node input(Port port, Port like) {
    fe::graph::Tensor_attributes tensor;
    describe(tensor, port, like);
    return graph_.tensor(tensor);
  }

  void describe(fe::graph::Tensor_attributes& tensor, Port port, Port like) const {
    const GraphShape& s = shape_;
    const auto index = static_cast<std::size_t>(like);
    tensor.set_uid(uid_of(port));
    if (s.ragged) tensor.set_ragged_offset(offsets_.at(index));
    if (like == Port::stats) {
      const std::int64_t sequence = s.heads * s.queries;
      tensor.set_data_type(fe::DataType_t::FLOAT)
          .set_dim({s.sequences, s.heads, s.queries, 1})
          .set_stride(s.ragged ? Sizes{sequence, 1, s.heads, 1} : Sizes{sequence, s.queries, 1, 1});
      return;
    }
    const bool of_keys = like == Port::k || like == Port::v;
    const std::int64_t rows = of_keys ? s.keys : s.queries;
    const std::int64_t dim = like == Port::q || like == Port::k ? s.head_dim : s.v_head_dim;
    const std::int64_t pitch = s.pitch.at(index);
    const std::int64_t row = pitch * s.batch;
    tensor.set_dim({s.sequences, of_keys ? s.kv_heads : s.heads, rows, dim})
        .set_stride({s.ragged || s.batch == 1 ? row * rows : pitch, dim, row, 1});
  }

  fe::graph::Graph& graph_;
  const GraphShape& shape_;
  std::array<Node, 5> offsets_;
};

}  // namespace

struct CudnnGraph::Built {
  fe::graph::Graph graph;
};

CudnnGraph::CudnnGraph(cudnnHandle_t handle, const GraphShape& shape)
    : built_(std::make_shared<Built>()) {
  fe::graph::Graph& graph = built_->graph;
  graph.set_io_data_type(shape.fp16 ? fe::DataType_t::HALF : fe::DataType_t::BFLOAT16)
      .set_intermediate_data_type(fe::DataType_t::FLOAT)
      .set_compute_data_type(fe::DataType_t::FLOAT);
  GraphWriter writer(graph, shape);
  if (shape.backward) {
    writer.backward();
  } else {
    writer.forward();
  }
  require_support(graph.validate());
  require_support(graph.build_operation_graph(handle));
  require_support(graph.create_execution_plans({fe::HeurMode_t::A}));
  require_support(graph.check_support(handle));
  require_support(graph.build_plans(handle));
  require_support(graph.get_workspace_size(workspace_bytes_));
}

void CudnnGraph::execute(cudnnHandle_t handle, const Pointers& pointers, void* workspace) const {
  std::unordered_map<std::int64_t, void*> arguments;
  for (std::size_t i = 0; i < pointers.size(); ++i) {
    if (pointers.at(i) != nullptr) arguments[uid_of(static_cast<Port>(i))] = pointers.at(i);
  }
  fe::error_t status = built_->graph.execute(handle, arguments, workspace);
  if (status.is_bad()) throw std::runtime_error("cuDNN attention: " + status.get_message());
}

}  // namespace ringcast::runtime
