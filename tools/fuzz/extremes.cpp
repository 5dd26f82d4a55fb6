// The generator's values at the ends of their types' ranges, in forms that still have one right answer.
#include <climits>

#include "tools/fuzz/generator.h"

namespace kiln::fuzz {

// Near an end of i32: an argument, which the launch can see, or data, which it cannot.
Term Generator::far_integer() {
  const int far = choices_.pick({INT_MAX, INT_MIN, INT_MAX - 15, INT_MIN + 16, 1 << 30});
  if (!choices_.chance(50)) return script_.run_time(far);
  return apply("^", magnitude(element(i32)), far);
}

// A small integer, by way of indices that overflow i32.
Term Generator::overflowing_integer() {
  const Term large = script_.run_time(choices_.pick({INT_MAX, 1 << 20, 46341, -70000}));
  const Term product = (place_[2] + 1) * large,
             sum = choices_.chance(50) ? product * script_.run_time(50000) : product + large;
  return choices_.chance(50) ? sum % 5 : choose(apply("<", sum, 0), -1, apply("&", sum / large, 3));
}

// A few trips, after which the index would overflow.
void Generator::far_loop(const std::function<void(const Term&)>& trip) {
  const int sign = choices_.pick({1, -1});
  const Term begin = number(sign * choices_.pick({1, INT_MAX - 5, -INT_MAX}));
  const Term end = choices_.chance(50) ? number(sign * INT_MAX) : (INT_MAX - magnitude(element(i32))) * sign;
  const Term step = number(sign * choices_.pick({INT_MAX, 1 << 30}));
  script_.serial(begin, end, step, [&](const Term& index) { trip(script_.let(index % 5)); });
}

// In a row of huge scores each power is 0 or 1. In the others it is nearly a power of two, which is rounded.
void Generator::softmax() {
  const Shape shape{choices_.pick({64, 16, 5}), choices_.pick({64, 128, 40})};
  const Buffer score = script_.tile(false, f32, shape), peak = script_.tile(false, f32, {shape[0]});
  const Buffer power = choices_.chance(50) ? score : script_.tile(false, f32, shape);
  const double third = 1.0 / 3, huge = choices_.pick({1e10, -1e30, 7654321.0, 3e37});
  const Term factor = choices_.chance(50) ? real(third) : script_.let(as(f32, script_.run_time(1)) * real(third));
  const bool scales_first = choices_.chance(50), scales_peak = choices_.chance(50);
  each_element(shape, score.root, [&](const Terms& at) {
    const Term size = choose(apply("<", at[0] % 3, choices_.below(4)), real(huge), real(3));
    script_.store(score, at, element(f32) * size);
  });
  if (scales_first) each_element(shape, {}, [&](const Terms& at) { script_.store(score, at, score(at) * factor); });
  script_.along("reduce_max", score, peak, 1);
  if (!scales_first && scales_peak)
    each_element({shape[0]}, {}, [&](const Terms& at) { script_.store(peak, at, peak(at) * factor); });
  each_element(shape, {}, [&](const Terms& at) {
    const Term term = scales_first ? score(at) : score(at) * factor;
    const Term most = scales_first || scales_peak ? peak({at[0]}) : peak({at[0]}) * factor;
    script_.store(power, at, call("rint", call("exp2", term - most) * real(3.7)));
  });
  visible_.tiles.push_back(power);
}

// Each element gets one update, so even a sum that rounds has one right answer.
void Generator::any_bits_atomics() {
  const DType type = choices_.pick({f32, f32, f16, bf16, f64, i32, u16, u64});
  const int length = choices_.pick({128, 37, 512});
  const Shape extents{columns_ * rows_, length};
  const Global out = declare(Argument::Kind::inout, type, extents, Argument::Content::any_bits);
  const Global terms = declare(Argument::Kind::input, type, {length}, Argument::Content::any_bits);
  if (!choices_.chance(40)) {
    const char* kind = choices_.pick({"add", "add", "max", "min"});
    return each_element({length}, {},
                        [&](const Terms& at) { script_.update(kind, out, {place_[2], at[0]}, terms(at)); });
  }
  const Global olds = declare(Argument::Kind::inout, type, extents);
  each_element({length}, {}, [&](const Terms& at) {
    const Terms place{place_[2], at[0]};
    const Term desired = script_.let(terms(at));
    const Term hit = apply("==", at[0] % 2, 0), expected = choose(hit, out(place), desired);
    const Term old = script_.swap(out, place, expected, desired);
    script_.store(olds, place, old);
  });
}

}  // namespace kiln::fuzz
