#include "compiler/passes/collectives/sort_key.h"

namespace kiln::compiler {

using namespace mlir;

SortKey::SortKey(Builder& builder, DType type, bool descending, int64_t extent)
    : builder_(builder),
      type_(type),
      coded_(type == boolean ? u8
             : type == e8m0  ? f32
                             : type),
      rank_(bit_width(coded_) == 64 ? u64 : u32),
      descending_(descending),
      has_places_(extent > 1),
      first_word_(bit_width(coded_) + llvm::Log2_64_Ceil(extent) <= 32 ? u32 : u64) {
  if (has_places_ && rank_ == u32) shift_ = first_word_ == u64 ? 32 : 32 - bit_width(coded_);
}

SmallVector<DType, 2> SortKey::words() const {
  if (has_places_ && shift_ == 0) return {first_word_, u32};
  return {first_word_};
}

SmallVector<Value, 2> SortKey::encode(Value element, Value place) const {
  const int width = bit_width(coded_);
  const Value coded = builder_.convert(element, type_, coded_);
  Value bits = is_float(coded_) ? builder_.fold<arith::BitcastOp>(builder_.getIntegerType(width), coded) : coded;
  if (width < bit_width(rank_)) bits = builder_.fold<arith::ExtUIOp>(builder_.getI32Type(), bits);
  Int rank = reordered(builder_(bits), /*back=*/false);
  if (is_float(coded_)) {
    // All ones are a NaN in either direction.
    const Value real = builder_.convert(coded, coded_, coded_ == f64 ? f64 : f32);
    const Value is_nan = builder_.make<arith::CmpFOp>(arith::CmpFPredicate::UNE, real, real);
    rank = select(builder_(is_nan), number(llvm::maxUIntN(width), rank_), rank);
  }
  if (!has_places_) return {rank};
  if (shift_ == 0) return {rank, place};
  const Int high = builder_(builder_.convert(rank, rank_, first_word_)) << shift_;
  return {high | builder_.convert(place, u32, first_word_)};
}

Value SortKey::element_of(Value first_word) const {
  const int width = bit_width(coded_);
  const Value high = builder_.fold<arith::ShRUIOp>(first_word, number(shift_, first_word_));
  Value bits = reordered(builder_(builder_.convert(high, first_word_, rank_)), /*back=*/true);
  if (width < bit_width(rank_)) bits = builder_.fold<arith::TruncIOp>(builder_.getIntegerType(width), bits);
  if (is_float(coded_)) bits = builder_.fold<arith::BitcastOp>(tile::scalar_type(builder_.getContext(), coded_), bits);
  return builder_.convert(bits, coded_, type_);
}

Value SortKey::place_of(Value last_word) const {
  if (!has_places_) return builder_.number(0);
  const Int low = builder_(last_word).narrow();
  return shift_ % 32 == 0 ? low : low & number(llvm::maxUIntN(shift_), u32);
}

Int SortKey::reordered(Int bits, bool back) const {
  const int width = bit_width(coded_);
  const Int ones = number(llvm::maxUIntN(width), rank_), sign = number(uint64_t{1} << (width - 1), rank_);
  if (descending_ && back) bits = bits ^ ones;
  if (is_signed_integer(coded_)) bits = bits ^ sign;
  if (is_float(coded_)) {
    const Int lacks_sign = equal(bits & sign, 0);
    bits = bits ^ (back ? select(lacks_sign, ones, sign) : select(lacks_sign, sign, ones));
  }
  return descending_ && !back ? bits ^ ones : bits;
}

Int SortKey::number(uint64_t bits, DType type) const {
  return builder_.number(static_cast<int64_t>(bits), builder_.getIntegerType(bit_width(type)));
}

}  // namespace kiln::compiler
