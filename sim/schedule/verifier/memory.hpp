// What the bytes of buffers hold. Transfers move bytes and know nothing of rows, so a buffer is
// kept as ranges of bytes, and a view finds whole rows in them only if it has their shape and
// offset.
#pragma once

#include "sim/schedule/verifier/values.hpp"

namespace ringcast::verifier {

// Bytes cut from a run of rows that all hold one symbol.
struct Piece {
  Range bytes;
  Index origin;  // The byte at which the row of `token` starts. It may lie before the piece.
  Index token;
  Index stride;  // In tokens, from one row to the next.
  RowId row;
  Place writer;

  [[nodiscard]] Piece shifted(Index by) const {
    return {{bytes.begin + by, bytes.end + by}, origin + by, token, stride, row, writer};
  }
};
using Pieces = std::vector<Piece>;

// Consecutive rows of a view that hold one symbol.
struct Stretch {
  Run at;       // The rows, and the tokens that the view's layout says they hold.
  Index token;  // What the first row does hold.
  Index stride;
  RowId row;
  Place writer;

  [[nodiscard]] Stretch part(Index skipped, Index count) const {
    return {{at.first + skipped * at.stride, count, at.stride, at.row + skipped},
            token + skipped * stride,
            stride,
            row,
            writer};
  }
  // The first row in which this holds another token than `first`, `first + step`, ...
  [[nodiscard]] std::optional<Index> departure_from(Index first, Index step) const {
    if (token != first) return 0;
    return at.count > 1 && stride != step ? std::optional<Index>(1) : std::nullopt;
  }
};
using Stretches = std::vector<Stretch>;

// Rows that hold the tokens that their layout says.
Stretches stretches_of(const Runs& runs, RowId row);

// Calls `visit` on equally long parts of two lists that have equally many rows.
template <class Visit>
void zip(const Stretches& first, const Stretches& second, Visit visit) {
  auto other = second.begin();
  Index used = 0;
  for (const Stretch& stretch : first) {
    for (Index done = 0; done < stretch.at.count;) {
      for (; used == other->at.count; used = 0) ++other;
      const Index count = std::min(stretch.at.count - done, other->at.count - used);
      visit(stretch.part(done, count), other->part(used, count));
      done += count;
      used += count;
    }
  }
}

// The rows of `to` after `from` is added to them by the operation at `place`.
Stretch added(Stretch to, const Stretch& from, Place place, Values& values);

// One rank's buffers. Every access must lie inside a live one.
class Memory {
 public:
  explicit Memory(Values& values) : values_(values) {}

  void allocate(const Allocate& allocate, Place place);
  void release(BufferId buffer) { buffers_.erase(buffer); }

  // The pieces count their bytes from the start of the region.
  [[nodiscard]] Pieces read(Region region) const;
  void write(Region region, Pieces pieces, Place place);

  // The rows of `runs`, in their order.
  [[nodiscard]] Stretches read(const View& view, const Runs& runs) const;
  void write(const View& view, const Stretches& stretches, Place place);

 private:
  [[nodiscard]] Stretch rows_at(const Piece& piece, Range bytes, const View& view) const;
  void overlay(BufferId buffer, Pieces pieces, Place place);

  Values& values_;
  std::map<BufferId, Pieces> buffers_;  // In order, and without gaps.
};

// As a collective adds two members' blocks, element by element.
Pieces added(const Pieces& first, const Pieces& second, DataType type, int batch, Place place,
             Values& values);

}  // namespace ringcast::verifier
