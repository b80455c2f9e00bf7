#pragma once

#include "sim/schedule/operation.hpp"

// Each operation's name and fields in a schedule file, listed once for the writer and the reader.
// `io(name, field)` is a field that must be there; `io.optional` is left out when it is zero.
namespace ringcast {

// In the order of Action's alternatives.
inline constexpr auto kOperationNames =
    name_list("allocate", "release", "bind", "wait", "attention", "attention_backward", "move",
              "fill", "permute", "merge", "exchange", "collective", "matmul");
static_assert(kOperationNames.size() == std::variant_size_v<Action>);

// Ends a step: the host issues what follows once something in the step has started.
inline constexpr std::string_view kStepMarker = "step";

void visit_fields(auto& io, Allocate& allocate) {
  io("buffer", allocate.buffer);
  io("bytes", allocate.size);
}
void visit_fields(auto& io, Release& release) { io("buffer", release.buffer); }
void visit_fields(auto& io, Bind& bind) {
  io("role", bind.role);
  io("view", bind.view);
  io.optional("first_head", bind.first_head);
}
void visit_fields(auto& /*io*/, Wait& /*wait*/) {}

void visit_fields(auto& io, AttentionCall& call) {
  io("q", call.q);
  io("k", call.kv.k);
  io("v", call.kv.v);
  io("queries", call.queries);
  io("keys", call.keys);
  io.optional("first_kv_head", call.first_kv_head);
}
void visit_fields(auto& io, Attention& attention) {
  visit_fields(io, attention.call);
  io("out", attention.result.out);
  io("lse", attention.result.lse);
}
void visit_fields(auto& io, AttentionBackward& attention) {
  visit_fields(io, attention.call);
  io("out", attention.final.out);
  io("lse", attention.final.lse);
  io("dout", attention.dout);
  io("dq", attention.dq);
  io("dk", attention.dkv.k);
  io("dv", attention.dkv.v);
}

void visit_fields(auto& io, Move& move) {
  io("from", move.from);
  io("to", move.to);
  io("tokens", move.tokens);
  io.optional("add", move.add);
}
void visit_fields(auto& io, Fill& fill) {
  io("view", fill.view);
  io.optional("minus_infinity", fill.minus_infinity);
}
void visit_fields(auto& io, Permute& permute) {
  io("whole", permute.whole);
  io("split", permute.split);
  io("groups", permute.groups);
  io.optional("join", permute.join);
}
void visit_fields(auto& io, Merge& merge) {
  io("out", merge.sum.out);
  io("lse", merge.sum.lse);
  io("part_out", merge.part.out);
  io("part_lse", merge.part.lse);
  io("tokens", merge.tokens);
}

void visit_fields(auto& io, Exchange& exchange) {
  io("communicator", exchange.communicator);
  io.messages("sends", exchange.sends);
  io.messages("receives", exchange.receives);
  io.optional("paired", exchange.paired);
  io.optional("native", exchange.native);
  io.optional("all_to_all", exchange.all_to_all);
}
void visit_fields(auto& io, Collective& collective) {
  io("kind", collective.kind);
  io("type", collective.type);
  io("communicator", collective.communicator);
  io("input", collective.input);
  io("output", collective.output);
}
void visit_fields(auto& io, Matmul& matmul) {
  io("rows", matmul.rows);
  io("inner", matmul.inner);
  io("columns", matmul.columns);
}

}  // namespace ringcast
