// Turns the command line's NAME=FILE.npy and NAME=NUMBER into the arguments of a launch.
#pragma once

#include <kiln/device.h>

#include <list>
#include <map>
#include <string>
#include <vector>

#include "runtime/launch/signature.h"
#include "tools/kilnc/npy.h"

namespace kiln::kilnc {

class Arguments {
 public:
  /// Whether each output must be bound to a file, for `save`.
  enum class Outputs : std::uint8_t { saved, dropped };

  /// Reads the inputs, sizes the outputs by the dims that those and `bindings` give, and fills them with poison.
  /// Throws `UsageError` for a missing or unknown name, and `Error` for wrong data.
  Arguments(const runtime::Signature& signature, const std::map<std::string, std::string>& bindings,
            const Device& device, Outputs outputs);

  const std::vector<Arg>& list() const { return list_; }
  /// The variant that these tensors need.
  const std::vector<OperandFacts>& facts() const { return facts_; }
  /// Writes every output and inout to its file, or none.
  void save() const;

 private:
  std::vector<Arg> list_;
  std::vector<OperandFacts> facts_;
  std::vector<Array> arrays_;
  std::list<std::string> tables_;
  std::vector<std::pair<std::string, Array>> results_;  // with their paths
};

}  // namespace kiln::kilnc
