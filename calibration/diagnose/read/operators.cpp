#include "calibration/diagnose/read/operators.hpp"

#include <numeric>

#include "calibration/import/scan.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

constexpr Index kLongestSideOfAProduct = Index{1} << 24;
constexpr Index kMostProductsInACall = 1 << 16;
// No head is this large, so two such sides are queries and keys.
constexpr Index kLeastSideOfScores = 1024;

enum class Axes : std::uint8_t { tokens_first, heads_first, any_order };
constexpr int kAbsent = -1;

// The places of an attention operator's arguments. K and V follow Q.
struct AttentionOperator {
  std::string_view name;
  Pass pass;
  Axes axes;
  int q;
  int causal = kAbsent;
  int bias = kAbsent;
  int window = kAbsent;
};

// From the schemas of PyTorch 2.11, flash-attn 2.7 and TransformerEngine 2.19.
constexpr auto kAttentionOperators = [] {
  using enum Pass;
  using enum Axes;
  return std::to_array<AttentionOperator>({
      {"aten::_flash_attention_forward", forward, tokens_first, 0, 8, kAbsent, 11},
      {"aten::_flash_attention_backward", backward, tokens_first, 1, 11, kAbsent, 15},
      {"aten::_cudnn_attention_forward", forward, heads_first, 0, 10, 3},
      {"aten::_cudnn_attention_backward", backward, heads_first, 1, 14, 8},
      {"aten::_scaled_dot_product_cudnn_attention", forward, heads_first, 0, 6, 3},
      {"aten::_scaled_dot_product_cudnn_attention_backward", backward, heads_first, 1, 14, 8},
      {"aten::_efficient_attention_forward", forward, tokens_first, 0, 9, 3},
      {"aten::_efficient_attention_backward", backward, tokens_first, 1, 14, 4},
      {"flash_attn::_flash_attn_forward", forward, tokens_first, 0, 5, kAbsent, 6},
      {"flash_attn::_flash_attn_backward", backward, tokens_first, 1, 11, kAbsent, 12},
      {"flash_attn::_flash_attn_varlen_forward", forward, tokens_first, 0, 9, kAbsent, 10},
      {"flash_attn::_flash_attn_varlen_backward", backward, tokens_first, 1, 15, kAbsent, 16},
      {"flash_attn_3::_flash_attn_forward", forward, tokens_first, 0},
      {"flash_attn_3::_flash_attn_backward", backward, tokens_first, 1},
      {"FusedAttnFunc", forward, any_order, 9},
      {"triton_tem_fused_flex_attention_backward", backward, heads_first, 0},
      {"triton_tem_fused_flex_attention", forward, heads_first, 0},
  });
}();

// The place of the left operand, which the right one follows.
constexpr auto kProductOperators =
    std::to_array<std::pair<std::string_view, std::size_t>>({{"aten::mm", 0},
                                                             {"aten::bmm", 0},
                                                             {"aten::_scaled_mm", 0},
                                                             {"aten::addmm", 1},
                                                             {"aten::addmm_", 1},
                                                             {"aten::baddbmm", 1}});

DataType tensor_type(std::string_view name) {
  return contains(name, "BFloat16") ? DataType::bf16
         : contains(name, "Half")   ? DataType::fp16
         : contains(name, "Float8") ? DataType::fp8
                                    : DataType::fp32;
}

// From the names of c10::ScalarType.
Index element_bytes(std::string_view name) {
  if (has_word(name_list("Double", "Long", "ComplexFloat", "UInt64"), name)) return 8;
  if (has_word(name_list("Float", "Int", "UInt32"), name)) return 4;
  if (has_word(name_list("BFloat16", "Half", "Short", "UInt16"), name)) return 2;
  return 1;
}

bool is_within(Index count, Index most) { return count >= 1 && count <= most; }

bool is_plausible(const AttentionSize& size) {
  return is_within(size.batch, limits::kBatch) && is_within(size.heads, limits::kHeads) &&
         is_within(size.kv_heads, size.heads) && size.heads % size.kv_heads == 0 &&
         is_within(size.queries, limits::kTokens / size.batch) &&
         is_within(size.keys, limits::kTokens / size.batch) &&
         is_within(size.head_dim, limits::kHeadDim) && is_within(size.v_head_dim, limits::kHeadDim);
}

// As [batch, tokens, heads, dim]. Packed documents have no batch.
std::array<Index, 4> in_usual_order(const std::vector<Index>& dims, Axes axes) {
  if (dims.size() == 3) return {1, dims[0], dims[1], dims[2]};
  if (dims.size() != 4) return {};
  if (axes == Axes::heads_first) return {dims[0], dims[2], dims[1], dims[3]};
  if (axes == Axes::any_order && dims[0] > dims[1]) return {dims[1], dims[0], dims[2], dims[3]};
  return {dims[0], dims[1], dims[2], dims[3]};
}

std::optional<Call> read_attention(const ProfilerEvent& event, const AttentionOperator& places) {
  const OperatorInput none;
  const auto input = [&](int place) -> const OperatorInput& {
    return place >= 0 && place < std::ssize(event.inputs) ? event.inputs[place] : none;
  };
  const auto q = in_usual_order(input(places.q).dims, places.axes);
  const auto k = in_usual_order(input(places.q + 1).dims, places.axes);
  const auto v = in_usual_order(input(places.q + 2).dims, places.axes);
  AttentionSize size{
      places.pass, q[0], q[1], k[1], q[2], k[2], q[3], v[3], tensor_type(input(places.q).type)};
  const std::string& causal = input(places.causal).value;
  if (!causal.empty())
    size.mask = causal == "False" || causal == "0" ? CallMask::full : CallMask::causal;
  if (size.mask != CallMask::causal && input(places.bias).dims.size() > 1)
    size.mask = CallMask::dense;
  if (const Index window = as_whole(input(places.window).value).value_or(0); window < size.keys)
    size.window = window;
  size.packed = input(places.q).dims.size() == 3;
  return is_plausible(size) ? std::optional<Call>(size) : std::nullopt;
}

std::optional<Call> read_product(const ProfilerEvent& event, std::size_t place) {
  if (event.inputs.size() < place + 2) return std::nullopt;
  const std::vector<Index>& left = event.inputs[place].dims;
  const std::vector<Index>& right = event.inputs[place + 1].dims;
  if (left.size() != right.size() || left.size() < 2 || left.size() > 3) return std::nullopt;
  const ProductSize size{left.size() == 3 ? left[0] : 1, left[left.size() - 2], left.back(),
                         right.back(), tensor_type(event.inputs[place].type)};
  const double elements = size.matmul().flops().value;
  const auto is_side = [](Index side) { return is_within(side, kLongestSideOfAProduct); };
  if (!is_within(size.groups, kMostProductsInACall) || !is_side(size.rows) ||
      !is_side(size.inner) || !is_side(size.columns) || elements > 0x1p58) {
    return std::nullopt;
  }
  return size;
}

// Of a text such as "[0, 1, 2]". A shortened list gives only its first numbers.
std::vector<Index> numbers_in(std::string_view list) {
  std::vector<Index> numbers;
  for (const std::string_view word : split(list, "[], ")) {
    const auto number = as_whole(word);
    if (!number) break;
    numbers.push_back(*number);
  }
  return numbers;
}

std::optional<CollectiveKind> collective_named(std::string name) {
  std::erase(name, '_');
  if (contains(name, "allgather")) return CollectiveKind::all_gather;
  if (contains(name, "reducescatter")) return CollectiveKind::reduce_scatter;
  if (contains(name, "allreduce") || contains(name, "barrier")) return CollectiveKind::all_reduce;
  if (contains(name, "alltoall")) return CollectiveKind::alltoall;
  if (name == "send" || name == "recv") return CollectiveKind::sendrecv;
  return std::nullopt;
}

// PyTorch's ring passes its blocks on with an all-to-all in which one peer gets everything.
void read_splits(const CollectiveRecord& record, const ProcessGroup& group, int rank,
                 TransferSize& transfer) {
  const std::vector<Index> sent = numbers_in(record.sent_splits);
  const Index members = std::ssize(group.ranks);
  const Index own = std::ranges::find(group.ranks, rank) - group.ranks.begin();
  if (sent.empty() || own == members) return;
  const Index kept = own < std::ssize(sent) ? sent[own] : 0;
  const double rows = std::accumulate(sent.begin(), sent.end(), 0.0);
  if (kept == 0 && std::ranges::count(sent, 0) + 1 >= std::ssize(sent)) {
    // Where the list is shortened before the peer, it is taken to be the neighbour.
    const auto peer = [&](const std::vector<Index>& splits, Index step) {
      const Index place =
          std::ranges::find_if(splits, [](Index n) { return n > 0; }) - splits.begin();
      return group.ranks[(place < std::ssize(splits) ? place : own + step) % members];
    };
    transfer.kind = CollectiveKind::sendrecv;
    transfer.sends_to = {peer(sent, 1)};
    transfer.receives_from = {peer(numbers_in(record.received_splits), members - 1)};
    transfer.sent = transfer.size;
  } else if (std::ssize(sent) == members) {
    const double leaving = 1 - static_cast<double>(kept) / rows;
    transfer.sent = {std::llround(static_cast<double>(transfer.size.value) * leaving)};
  }
}

}  // namespace

std::optional<Call> read_operator(const ProfilerEvent& event) {
  if (event.inputs.size() < 2) return std::nullopt;
  for (const auto& [name, place] : kProductOperators) {
    if (event.name == name) return read_product(event, place);
  }
  for (const AttentionOperator& places : kAttentionOperators) {
    const bool is_generated = places.name.starts_with("triton");
    if (is_generated ? event.name.starts_with(places.name) : event.name == places.name)
      return read_attention(event, places);
  }
  return std::nullopt;
}

std::optional<AttentionSize> read_scores(const ProfilerEvent& event) {
  if (event.inputs.empty() || event.inputs.front().dims.size() != 4) return std::nullopt;
  const std::vector<Index>& dims = event.inputs.front().dims;
  const AttentionSize size{Pass::forward, dims[0], dims[2], dims[3], dims[1], dims[1], 1, 1};
  const bool are_scores = std::min(size.queries, size.keys) >= kLeastSideOfScores;
  return are_scores && is_plausible(size) ? std::optional(size) : std::nullopt;
}

ProcessGroup read_group(const CollectiveRecord& record, const ProfilerHeader& header) {
  ProcessGroup group{record.group_name, record.group_description};
  const Index size = record.group_size;
  for (const Index rank : numbers_in(record.group_ranks))
    group.ranks.push_back(static_cast<int>(std::min(rank, limits::kGpus)));
  if (!group.ranks.empty() && std::ssize(group.ranks) >= size) return group;
  for (const ProcessGroup& listed : header.groups) {
    if (listed.name == group.name && std::ssize(listed.ranks) == size) return listed;
  }
  // A shortened list goes on as it began. The group of all ranks may have no list.
  const Group start = size == header.world ? Group{} : as_strided(group.ranks).value_or(Group{-1});
  group.ranks.clear();
  if (start.first < 0 || size > (limits::kGpus - start.first) / start.stride + 1) return group;
  for (int index = 0; index < size; ++index) group.ranks.push_back(start.rank(index));
  return group;
}

TransferSize read_transfer(const CollectiveRecord& record, const ProcessGroup& group, int rank) {
  TransferSize transfer{collective_named(record.name)};
  const Index elements = transfer.kind == CollectiveKind::alltoall
                             ? record.elements_in
                             : std::max(record.elements_in, record.elements_out);
  transfer.size = {std::min(elements * element_bytes(record.type), limits::kTensorBytes)};
  const Index members =
      std::min(std::max(record.group_size, std::ssize(group.ranks)), limits::kGpus);
  // A broadcast or a reduce passes along a chain, in which all but one member sends.
  transfer.sent =
      sent_in(transfer.kind.value_or(CollectiveKind::all_gather), transfer.size, members);
  if (transfer.kind == CollectiveKind::alltoall) {
    read_splits(record, group, rank, transfer);
  } else if (transfer.kind == CollectiveKind::sendrecv) {
    const bool sends = record.name == "send";
    if (!sends) transfer.sent = {};
    if (record.peer && *record.peer < std::ssize(group.ranks))
      (sends ? transfer.sends_to : transfer.receives_from).assign(1, group.ranks[*record.peer]);
  }
  return transfer;
}

}  // namespace ringcast
