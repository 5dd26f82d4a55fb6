#include "gemm/epilogue.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>

namespace kiln::ops {
namespace {

// In which the sums are finished.
DType finishing_type(DType out) { return out == i32 || out == f64 ? out : f32; }

// `alpha` or `beta`, as the kernel takes it.
Arg factor(const Checks& check, const char* name, double value, DType out) {
  if (out != i32) return value;
  using Limits = std::numeric_limits<std::int32_t>;
  if (value != std::trunc(value) || value < Limits::min() || value > Limits::max()) {
    check.refuse(name, fmt::format("must be a whole number that fits i32, like 'out', but is {}", value),
                 "give 'out' a float type");
  }
  return static_cast<std::int32_t>(value);
}

}  // namespace

Ending::Ending(const Checks& check, const TensorView& out, const Factor& alpha, double beta, const Hook& hook,
               int most_values)
    : hooks{CheckedHook(check, "epilogue", hook, finishing_type(out.dtype()), 1, most_values,
                        {Takes::batch, Takes::row, Takes::column})},
      check_(check),
      out_(out),
      alpha_(alpha),
      beta_(beta) {
  if (const auto* tensor = std::get_if<TensorView>(&alpha)) {
    check.type("alpha", *tensor, {f32});
    if (tensor->size() != 1) check.refuse("alpha", fmt::format("must have one element, but is {}", tensor->str()));
  }
  if (is_gated() && beta != 0)
    check.refuse("beta", "must be 0 with an epilogue of two values", "let the epilogue read another tensor");
}

void Ending::fit(Sizes extents, const std::optional<TensorView>& bias, bool interleaved) {
  if (interleaved && !is_gated()) check_.refuse("interleaved", "needs an epilogue of two values");
  interleaved_ = interleaved;
  std::int64_t& columns = extents[extents.size() - 1];
  if (bias) {
    check_.shape("bias", *bias, {columns}, "(N)");
    finishing_type(out_.dtype()) == f32 ? check_.type("bias", *bias, {f32, f16, bf16})
                                        : check_.same_type("bias", *bias, "out", out_);
  }
  if (is_gated() && columns % 2 != 0)
    check_.refuse("epilogue", fmt::format("takes two values, but the product has {} columns", columns));
  if (is_gated()) columns /= 2;
  const bool batched = extents.size() == 3;
  check_.shape("out", out_, extents,
               is_gated() ? (batched ? "(batch, M, N / 2)" : "(M, N / 2)")
               : batched  ? "(batch, M, N)"
                          : "(M, N)");
  if (bias) bias_ = is_gated() ? by_partner(bias->broadcast(0)).indexed(1, 0) : *bias;
}

TensorView Ending::by_partner(const TensorView& columns) const {
  if (!is_gated()) return columns;
  const TensorView both = columns.broadcast(columns.rank() - 2, 2);
  Sizes extents = both.extents(), strides = both.strides();
  const int last = both.rank() - 1;
  extents[last] /= 2;
  strides[last - 2] = strides[last] * (interleaved_ ? 1 : extents[last]);
  strides[last] *= interleaved_ ? 2 : 1;
  return both.restrided(extents, strides);
}

Settings Ending::settings() const {
  const double* number = std::get_if<double>(&alpha_);
  return {{"out", out_.dtype()},
          {"scales", number == nullptr || *number != 1},
          {"alpha_tensor", number == nullptr},
          {"accumulates", beta_ != 0},
          {"has_bias", bias_.has_value()},
          {"bias", bias_ ? bias_->dtype() : f32}};
}

void Ending::add_arguments(std::vector<Arg>& arguments, const TensorView& out) const {
  arguments.reserve(arguments.size() + 4);
  arguments.emplace_back(out);
  if (bias_) arguments.emplace_back(*bias_);
  const double* number = std::get_if<double>(&alpha_);
  arguments.push_back(number != nullptr ? factor(check_, "alpha", *number, out.dtype())
                                        : std::get<TensorView>(alpha_).restrided({1}, {1}));
  arguments.push_back(factor(check_, "beta", beta_, out.dtype()));
}

Epilogue::Epilogue(const Params& p, const Hooks& hooks, const std::vector<Value>& extents)
    : scales_(p.get("scales", false)),
      accumulates_(p.get("accumulates", false)),
      has_bias_(p.get("has_bias", false)),
      type_(finishing_type(p.get("out", f16))) {
  out_ = (accumulates_ ? inout : output)("out", p.get("out", f16), extents);
  const DType bias = p.get("bias", f32);
  if (has_bias_)
    bias_ =
        input("bias", bias,
              hooks[0].count(Takes::value) == 2 ? std::vector<Value>{2, extents.back()} : std::vector{extents.back()});
  if (p.get("alpha_tensor", false)) {
    alpha_tensor_ = input("alpha", f32, {1});
  } else {
    alpha_ = scalar("alpha", type_);
  }
  beta_ = scalar("beta", type_);
  hook_ = TracedHook(hooks[0]);
}

void Epilogue::store(const Tiling& tiling, const Tile& sums, Value batch, Value row, Value column,
                     const std::function<Value(Value, Value, Value)>& scaled) const {
  const Tensor out = out_.rank() == 3 ? out_.slice(batch, all, all) : out_;
  const Value alpha = alpha_tensor_ ? Value((*alpha_tensor_)(0)) : alpha_;
  // Integers wrap, as their sums do.
  const auto term = [&](Value value) { return cast(type_ == i32 ? u32 : type_, value); };
  tiling.for_each_result(sums, [&](const std::vector<Value>& own, Value i, Value j) {
    Offer offer = {.batch = batch, .row = row + i, .column = column + j};
    for (const Value& sum : own) {
      Value result = term(scaled ? scaled(sum, i, j) : sum);
      if (scales_) result = term(alpha) * result;
      if (accumulates_) result = result + term(beta_) * term(out(offer.row, offer.column));
      if (has_bias_)
        result = result + term(own.size() == 2 ? bias_(static_cast<int>(offer.values.size()), offer.column)
                                               : bias_(offer.column));
      offer.values.push_back(cast(type_, result));
    }
    out(offer.row, offer.column) = hook_ ? hook_(offer) : offer.values[0];
  });
}

}  // namespace kiln::ops
