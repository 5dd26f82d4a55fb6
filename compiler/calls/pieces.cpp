#include "compiler/calls/pieces.h"

#include <algorithm>
#include <utility>

namespace kiln::ops {
namespace {

using Pieces = std::vector<Piece>;

bool are_alike(const Pieces& one, const Pieces& other) {
  return std::ranges::equal(
      one, other, [](const Piece& a, const Piece& b) { return a.box == b.box && a.sample.form == b.sample.form; });
}

// The values of a size that have one remainder, counted from 0.
struct Series {
  std::int64_t value(std::int64_t step) const { return remainder + step * range.period; }
  std::int64_t last() const { return (range.last - remainder) / range.period; }

  Range range;
  std::int64_t remainder;
};

// The pieces of the later sizes, as lines along one series.
class Lines {
 public:
  Lines(Pieces start, std::int64_t first) : start_(std::move(start)), next_(start_), first_(first) {}

  void aim_at(Pieces next) { next_ = std::move(next); }
  const Pieces& start() const { return start_; }

  bool pass_through(const Pieces& other, std::int64_t step) const {
    if (!are_alike(start_, other)) return false;
    for (std::size_t piece = 0; piece < other.size(); ++piece) {
      for (std::size_t at = 0; at < other[piece].sample.numbers.size(); ++at) {
        if (other[piece].sample.numbers[at] != base(piece, at) + slope(piece, at) * step) return false;
      }
    }
    return true;
  }

  // This size comes before the later ones, so it takes the lowest bit of a factor's place.
  void append_to(Pieces& all, const Series& series, std::int64_t last) const {
    for (std::size_t piece = 0; piece < start_.size(); ++piece) {
      Piece made = {{series.value(first_), series.value(last)}, {start_[piece].sample.form}};
      made.box.insert(made.box.end(), start_[piece].box.begin(), start_[piece].box.end());
      for (std::size_t at = 0; at < start_[piece].sample.numbers.size(); ++at)
        made.sample.numbers.insert(made.sample.numbers.end(), {base(piece, at), slope(piece, at)});
      all.push_back(std::move(made));
    }
  }

 private:
  std::uint64_t slope(std::size_t piece, std::size_t at) const {
    return next_[piece].sample.numbers[at] - start_[piece].sample.numbers[at];
  }
  std::uint64_t base(std::size_t piece, std::size_t at) const {
    return start_[piece].sample.numbers[at] - slope(piece, at) * first_;
  }

  Pieces start_, next_;
  std::int64_t first_;
};

struct Fitter {
  Pieces fit() {
    if (sizes.size() == ranges.size()) return {{{}, function(sizes)}};
    const Range range = ranges[sizes.size()];
    Pieces all;
    for (std::int64_t remainder = 0; remainder < range.period && remainder <= range.last; ++remainder)
      fit_series({range, remainder}, all);
    return all;
  }

  void fit_series(const Series& series, Pieces& all) {
    for (std::int64_t first = 0, last = 0; first <= series.last(); first = last + 1) {
      Lines lines(at(series.value(first)), last = first);
      if (Pieces next = first < series.last() ? at(series.value(first + 1)) : Pieces();
          are_alike(lines.start(), next)) {
        lines.aim_at(std::move(next));
        last = reach(lines, first + 1, series);
      }
      lines.append_to(all, series, last);
    }
  }

  // The last step to which the lines hold, given that they hold at `good`.
  std::int64_t reach(const Lines& lines, std::int64_t good, const Series& series) {
    std::int64_t bad = series.last() + 1;
    for (std::int64_t leap = 1; good + 1 < bad;) {
      const std::int64_t step = bad <= series.last() ? good + (bad - good) / 2 : std::min(good + leap, series.last());
      (lines.pass_through(at(series.value(step)), step) ? good : bad) = step;
      if (series.value(good) >= series.range.tried) leap *= 2;
    }
    return good;
  }

  Pieces at(std::int64_t size) {
    sizes.push_back(size);
    Pieces later = fit();
    sizes.pop_back();
    return later;
  }

  const std::vector<Range>& ranges;
  const std::function<Sample(const std::vector<std::int64_t>&)>& function;
  std::vector<std::int64_t> sizes;  // those that are fixed so far
};

}  // namespace

std::vector<Piece> fit_pieces(const std::vector<Range>& ranges,
                              const std::function<Sample(const std::vector<std::int64_t>&)>& function) {
  return Fitter{ranges, function}.fit();
}

}  // namespace kiln::ops
