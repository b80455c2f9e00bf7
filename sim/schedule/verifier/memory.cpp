#include "sim/schedule/verifier/memory.hpp"

namespace ringcast::verifier {
namespace {

Pieces::const_iterator piece_at(const Pieces& pieces, Index byte) {
  return std::ranges::partition_point(pieces,
                                      [&](const Piece& piece) { return piece.bytes.end <= byte; });
}

// Rejoins what was cut, so that a row that came in two messages is whole again.
void append_piece(Pieces& pieces, Piece piece, Range within) {
  piece.bytes = piece.bytes.within(within);
  if (piece.bytes.empty()) return;
  if (!pieces.empty()) {
    Piece& last = pieces.back();
    if (last.origin == piece.origin && last.row == piece.row && last.token == piece.token &&
        last.stride == piece.stride && last.bytes.end == piece.bytes.begin) {
      last.bytes.end = piece.bytes.end;
      return;
    }
  }
  pieces.push_back(piece);
}

// Of two pieces that both hold the bytes of `a`.
RowId sum_of_pieces(const Piece& a, const Piece& b, DataType type, int batch, Values& values) {
  const Row& row = values[a.row];
  const Index row_bytes = Index{batch} * row.heads() * row.dim * size_of(type);
  if (row.type != type || values[b.row].type != type || a.origin % size_of(type) != 0) {
    return values.flawed(fmt::format("a sum of what is not {}", name_of(type)));
  }
  const Index rows_apart = (b.origin - a.origin) / row_bytes;
  const bool in_one_row =
      (a.bytes.begin - a.origin) / row_bytes == (a.bytes.end - 1 - a.origin) / row_bytes;
  const Index rows_in = (a.bytes.begin - a.origin) / row_bytes;
  if (rows_apart * row_bytes != b.origin - a.origin || (a.stride != b.stride && !in_one_row) ||
      a.token + rows_in * a.stride != b.token + (rows_in - rows_apart) * b.stride) {
    return values.flawed("the sum of the rows of different tokens");
  }
  return values.added(a.row, b.row);
}

}  // namespace

Stretches stretches_of(const Runs& runs, RowId row) {
  Stretches stretches;
  stretches.reserve(runs.size());
  for (const Run& run : runs) {
    if (run.count > 0) stretches.push_back({run, run.first, run.stride, row});
  }
  return stretches;
}

Stretch added(Stretch to, const Stretch& from, Place place, Values& values) {
  if (values.is_flawed(to.row)) return to;
  to.writer = values.is_flawed(from.row) ? from.writer : place;
  if (values.is_constant(to.row)) {
    to.token = from.token;
    to.stride = from.stride;
  } else if (!values.is_flawed(from.row) && !values.is_constant(from.row) &&
             to.departure_from(from.token, from.stride)) {
    to.row = values.flawed("the sum of the rows of different tokens");
  }
  to.row = values.added(to.row, from.row);
  return to;
}

Pieces added(const Pieces& first, const Pieces& second, DataType type, int batch, Place place,
             Values& values) {
  Pieces sum;
  auto other = second.begin();
  for (const Piece& piece : first) {
    for (Index begin = piece.bytes.begin; begin < piece.bytes.end;) {
      while (other->bytes.end <= begin) ++other;
      const Range bytes = piece.bytes.within(other->bytes);
      const bool keeps_own = values.is_flawed(piece.row) || values.is_zero(other->row);
      const bool takes_other = values.is_flawed(other->row) || values.is_zero(piece.row);
      Piece part = takes_other && !keeps_own ? *other : piece;
      part.bytes = bytes;
      // Adding zeros in the wrong type can still change the bits.
      const bool is_typed = values[part.row].type == type || values.is_zero(part.row);
      if (!values.is_flawed(part.row) && (!is_typed || (!keeps_own && !takes_other))) {
        part.row = sum_of_pieces(part, *other, type, batch, values);
        part.writer = place;
      }
      append_piece(sum, part, bytes);
      begin = bytes.end;
    }
  }
  return sum;
}

void Memory::allocate(const Allocate& allocate, Place place) {
  const RowId unwritten = values_.flawed("memory that nothing has written");
  buffers_[allocate.buffer] = {{{0, allocate.size.value}, 0, 0, 1, unwritten, place}};
}

Pieces Memory::read(Region region) const {
  Pieces found;
  if (region.size.value == 0) return found;
  const Pieces& pieces = buffers_.at(region.buffer);
  const Index begin = region.offset.value;
  for (auto piece = piece_at(pieces, begin);
       piece != pieces.end() && piece->bytes.begin < begin + region.size.value; ++piece) {
    append_piece(found, piece->shifted(-begin), {0, region.size.value});
  }
  return found;
}

void Memory::write(Region region, Pieces pieces, Place place) {
  for (Piece& piece : pieces) piece = piece.shifted(region.offset.value);
  overlay(region.buffer, std::move(pieces), place);
}

// As many of the rows in `bytes` as the piece holds, and at least one. Of `at`, sets the count.
Stretch Memory::rows_at(const Piece& piece, Range bytes, const View& view) const {
  const Index row_bytes = view.row_bytes().value;
  const Index count = (std::min(piece.bytes.end, bytes.end) - bytes.begin) / row_bytes;
  const Index skipped = bytes.begin == piece.origin ? 0 : (bytes.begin - piece.origin) / row_bytes;
  Stretch stretch{{.count = std::max<Index>(count, 1)},
                  piece.token + skipped * piece.stride,
                  piece.stride,
                  piece.row,
                  piece.writer};
  const Row& row = values_[piece.row];
  const bool has_shape = row.type == view.type && row.dim == view.dim && row.heads() == view.heads;
  if (!row.flaw.empty()) return stretch;
  if (count > 0 && values_.is_zero(piece.row)) {
    if (!has_shape) stretch.row = values_.filled(view, Cell::Kind::zero);
  } else if (count == 0 || !has_shape || piece.origin + skipped * row_bytes != bytes.begin) {
    stretch.row = values_.flawed(
        "bytes written with another shape, type or offset, which the verifier cannot follow");
  }
  return stretch;
}

Stretches Memory::read(const View& view, const Runs& runs) const {
  Stretches found;
  const Index row_bytes = view.row_bytes().value;
  if (view.bytes().value == 0) return found;
  found.reserve(runs.size());
  const Pieces& pieces = buffers_.at(view.buffer);
  auto piece = pieces.begin();
  for (Run run : runs) {
    while (run.count > 0) {
      const Index begin = view.offset.value + run.row * row_bytes;
      // Runs mostly follow each other, so the next pieces are tried before a search.
      for (int tried = 0; tried < 2 && piece->bytes.end <= begin; ++tried) ++piece;
      if (!piece->bytes.contains(begin)) piece = piece_at(pieces, begin);
      Stretch& stretch =
          found.emplace_back(rows_at(*piece, {begin, begin + run.count * row_bytes}, view));
      const Index count = stretch.at.count;
      stretch.at = {run.first, count, run.stride, run.row};
      run = {run.first + count * run.stride, run.count - count, run.stride, run.row + count};
    }
  }
  return found;
}

void Memory::write(const View& view, const Stretches& stretches, Place place) {
  const Index row_bytes = view.row_bytes().value;
  Pieces pieces;
  pieces.reserve(stretches.size());
  for (const auto& [at, token, stride, row, writer] : stretches) {
    const Index begin = view.offset.value + at.row * row_bytes;
    if (at.count * row_bytes == 0) continue;
    pieces.push_back({{begin, begin + at.count * row_bytes}, begin, token, stride, row, writer});
  }
  const auto start = [](const Piece& piece) { return piece.bytes.begin; };
  if (!std::ranges::is_sorted(pieces, {}, start)) std::ranges::sort(pieces, {}, start);
  overlay(view.buffer, std::move(pieces), place);
}

// A flaw keeps the place where it arose, which is the one to show.
void Memory::overlay(BufferId buffer, Pieces pieces, Place place) {
  if (pieces.empty()) return;
  Pieces& old = buffers_.at(buffer);
  Pieces merged;
  merged.reserve(old.size() + pieces.size() + 1);
  auto kept = old.cbegin();
  Index done = 0;
  const auto keep_until = [&](Index end) {
    for (; done < end; ++kept) {
      append_piece(merged, *kept, {done, end});
      if (kept->bytes.end >= end) break;
    }
  };
  for (Piece& piece : pieces) {
    if (piece.bytes.begin < done) throw InputError("writes a row of buffer {} twice", buffer);
    keep_until(piece.bytes.begin);
    if (!values_.is_flawed(piece.row)) piece.writer = place;
    append_piece(merged, piece, piece.bytes);
    done = piece.bytes.end;
  }
  keep_until(old.back().bytes.end);
  old = std::move(merged);
}

}  // namespace ringcast::verifier
