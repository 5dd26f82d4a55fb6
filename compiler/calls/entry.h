// What stands behind a `Configuration`.
//
// An operator only describes its entries. To find the kernels behind one, it is called once on stand-ins for the
// sample, laid out as badly as the description allows. Each launch that it would make is fixed to the facts that it
// meets there.
#pragma once

#include <kiln/ops/catalogue.h>

#include <mutex>
#include <string>
#include <vector>

#include "compiler/calls/memo.h"
#include "runtime/support/fork_gate.h"

namespace kiln::ops::detail {

class Entry {
 public:
  Entry(const Device& device, std::string operator_name, Description description);

  const Device device;
  const std::string operator_name;
  const Description description;
  const std::string name;

  /// Throws an `Error` that names an operand which the description does not allow.
  void check(const Arguments& arguments) const;
  /// Every choice of the sample's call.
  const Params& choices();
  /// Throws `Error` if that kernel is not among the entry's.
  const Function& function_for(KernelMaker make, const Settings& settings, Args arguments);
  std::vector<Compiled> compile();

 private:
  struct Fixed {
    KernelMaker make;
    Settings settings;
    Kernel kernel;
    CompileOptions options;
    Function function;
  };

  void learn();
  const Function& record(KernelMaker make, const Settings& settings, Args arguments);

  bool is_recorder_ = false;
  runtime::Mutex learning_;
  Params choices_;
  std::vector<Fixed> kernels_;  // empty until they are learnt
};

}  // namespace kiln::ops::detail
